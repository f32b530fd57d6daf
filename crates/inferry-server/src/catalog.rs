//! The models by name.

use std::sync::Arc;

use tokio::sync::Semaphore;

use crate::generation::LanguageModel;
use crate::metrics::Metrics;
use crate::refusal::{Cause, Result, bad_request};
use crate::statistics::{Statistics, unix_time};
use crate::tensors::TensorModel;
use crate::texts::TextModel;
use crate::{Deployment, Error, Limits};

/// The protocol's models have versions. Here each has only this one.
pub(crate) const VERSION: &str = "1";

pub(crate) struct Catalog(Vec<Served>);

pub(crate) struct Served {
    pub(crate) name: String,
    pub(crate) texts: Option<TextModel>,
    pub(crate) language: Option<Arc<LanguageModel>>,
    tensors: Option<TensorModel>,
    pub(crate) statistics: Arc<Statistics>,
    pub(crate) memory_limit: usize,
    /// In seconds since 1970.
    pub(crate) loaded_at: u64,
    /// A permit for each request that may be accepted.
    pub(crate) places: Arc<Semaphore>,
    pub(crate) capacity: usize,
}

impl Catalog {
    pub(crate) fn load(
        deployments: &[Deployment],
        limits: Limits,
        metrics: &Metrics,
    ) -> std::result::Result<Catalog, Error> {
        let mut models: Vec<Served> = Vec::new();
        for deployment in deployments {
            let name = &deployment.name;
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
            let is_part =
                |part: &str| part.chars().all(is_plain) && !part.trim_matches('.').is_empty();
            let served = if !name.split('/').all(is_part) {
                Err(bad_request!(
                    "a name has only letters, digits, '-', '_' and '.', with '/' between parts"
                ))
            } else if models.iter().any(|model| model.name == *name) {
                Err(bad_request!("two models have this name"))
            } else {
                Served::load(deployment, limits, metrics)
            };
            models.push(served.map_err(|why| Error::Model {
                name: name.clone(),
                reason: why.message,
                setting: why.setting,
            })?);
        }
        Ok(Catalog(models))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Served> {
        self.0.iter()
    }

    /// An empty `version` is the newest.
    pub(crate) fn get(&self, name: &str, version: &str) -> Result<&Served> {
        let Some(model) = self.iter().find(|model| model.name == name) else {
            let names: Vec<_> = self.iter().map(|model| &model.name).collect();
            let message = format_args!("unknown model {name:?}; the models are {names:?}");
            return Err(Cause::NotFound.because(message));
        };
        if !version.is_empty() && version != VERSION {
            let message = format_args!("{name:?} has no version {version:?}, only {VERSION}");
            return Err(Cause::NotFound.because(message));
        }
        Ok(model)
    }

    /// The model of a `kind`, which is one for which `fits` gives something. The name counts only where
    /// there are several, because many clients send one of their own.
    pub(crate) fn of_kind<'a, T: ?Sized>(
        &'a self,
        name: Option<&str>,
        kind: &str,
        fits: impl Fn(&'a Served) -> Option<&'a T>,
    ) -> Result<(&'a Served, &'a T)> {
        let fitting = |model: &'a Served| Some((model, fits(model)?));
        match (&self.iter().filter_map(fitting).collect::<Vec<_>>()[..], name) {
            ([only], _) => Ok(*only),
            ([], _) => Err(Cause::NotFound.because(format_args!("none of the models is {kind}"))),
            (_, Some(name)) => {
                fitting(self.get(name, "")?).ok_or_else(|| bad_request!("{name:?} is not {kind}"))
            }
            (several, None) => {
                let names: Vec<_> = several.iter().map(|(model, _)| &model.name).collect();
                Err(bad_request!("name one of {names:?} as \"model\""))
            }
        }
    }
}

impl Served {
    fn load(deployment: &Deployment, limits: Limits, metrics: &Metrics) -> Result<Served> {
        let Deployment { name, pooling, padding, .. } = deployment;
        let statistics = Arc::new(Statistics::new(metrics.batch_size(name)));
        let (mut texts, mut language) = (None, None);
        let model = match deployment.text_source() {
            Some(source) if pooling.is_none() && source.is_generator()? => {
                if !padding.is_empty() {
                    return Err(bad_request!("a language model takes no tensors to pad"));
                }
                let loaded = LanguageModel::load(&source, deployment, limits, statistics.clone())?;
                language.insert(Arc::new(loaded)).generator.model().clone()
            }
            Some(source) => {
                let loaded = TextModel::load(&source, deployment, limits, statistics.clone())?;
                // The pipeline skips the padding, whose outputs callers with tensors may read.
                texts.insert(loaded).model().unmasked()
            }
            None if pooling.is_some() || deployment.max_tokens.is_some() => {
                return Err(bad_request!(
                    "only a folder with tokenizer.json has pooling or a token limit"
                ));
            }
            None => deployment.model.load(&deployment.path)?,
        };
        let memory_limit = model.memory().limit();
        let tensors = language
            .is_none()
            .then(|| TensorModel::new(model, padding, limits, statistics.clone()));
        let capacity = limits.max_queue.clamp(1, Semaphore::MAX_PERMITS);
        tracing::info!(model = name, "loaded");
        Ok(Served {
            name: name.clone(),
            texts,
            language,
            tensors: tensors.transpose()?,
            statistics,
            memory_limit,
            loaded_at: unix_time().as_secs(),
            places: Arc::new(Semaphore::new(capacity)),
            capacity,
        })
    }

    pub(crate) fn tensors(&self) -> Result<&TensorModel> {
        self.tensors.as_ref().ok_or_else(|| {
            bad_request!(
                "{:?} is a language model; call /v1/chat/completions or /v1/completions",
                self.name
            )
        })
    }

    pub(crate) fn queue_depth(&self) -> usize {
        self.capacity - self.places.available_permits()
    }
}
