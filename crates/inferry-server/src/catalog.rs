//! The models by name.

use std::sync::{Arc, LazyLock};

use inferry::pipeline::Source;
use tokio::sync::Semaphore;

use crate::call::offload;
use crate::metrics::Metrics;
use crate::refusal::{Cause, Result, bad_request};
use crate::tensors::TensorModel;
use crate::texts::TextModel;
use crate::{Deployment, Error, Limits};

/// A deployment has no other.
pub(crate) const VERSION: &str = "1";

type Lazy<T> = LazyLock<T, Box<dyn FnOnce() -> T + Send>>;

pub(crate) struct Catalog(Vec<Served>);

pub(crate) struct Served {
    pub(crate) name: String,
    pub(crate) texts: Option<TextModel>,
    /// A pipeline's graph skips the padding, whose outputs callers with tensors may read. They get
    /// a second copy, which is loaded only if they come.
    tensors: Arc<Lazy<Result<TensorModel>>>,
    /// A permit for each request that may be accepted.
    pub(crate) places: Arc<Semaphore>,
    capacity: usize,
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
            let served = if !name.chars().all(is_plain) || name.trim_matches('.').is_empty() {
                Err(bad_request!("a name has only letters, digits, '-', '_' and '.'"))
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

    /// The pipeline of this name, or without one the only one for which `fits` gives something.
    pub(crate) fn pipeline<'a, T>(
        &'a self,
        name: Option<&str>,
        kind: &str,
        fits: impl Fn(&'a TextModel) -> Option<&'a T>,
    ) -> Result<(&'a Served, &'a T)> {
        let fitting = |model: &'a Served| Some((model, fits(model.texts.as_ref()?)?));
        if let Some(name) = name {
            return fitting(self.get(name, "")?)
                .ok_or_else(|| bad_request!("{name:?} is not {kind}"));
        }
        match self.iter().filter_map(fitting).collect::<Vec<_>>()[..] {
            [only] => Ok(only),
            [] => Err(Cause::NotFound.because(format_args!("none of the models is {kind}"))),
            ref several => {
                let names: Vec<_> = several.iter().map(|(model, _)| &model.name).collect();
                Err(bad_request!("name one of {names:?} in the field \"model\""))
            }
        }
    }
}

impl Served {
    fn load(deployment: &Deployment, limits: Limits, metrics: &Metrics) -> Result<Served> {
        let Deployment { name, path, .. } = deployment;
        let sizes = metrics.batch_size(name);
        let has = |file| path.join(file).is_file();
        let has_vocabulary = has("vocab.txt") || has("vocab.json");
        let (texts, graph) = if (has("tokenizer.json")
            || has("modules.json")
            || (has("config.json") && has_vocabulary))
            && !has("saved_model.pb")
        {
            let source = Source::folder(path);
            (
                Some(TextModel::load(&source, deployment, limits, sizes.clone())?),
                source.graph_file()?,
            )
        } else if deployment.pooling.is_some() || deployment.max_tokens.is_some() {
            return Err(bad_request!(
                "only a folder with tokenizer.json has pooling or a token limit"
            ));
        } else {
            (None, path.clone())
        };
        let Deployment { model, padding, .. } = deployment.clone();
        let load = move || TensorModel::new(model.load(graph)?, &padding, limits, sizes);
        let tensors: Arc<Lazy<_>> = Arc::new(LazyLock::new(Box::new(load)));
        if texts.is_none() || !deployment.padding.is_empty() {
            LazyLock::force(&tensors).as_ref().map_err(Clone::clone)?;
        }
        let capacity = limits.max_queue.clamp(1, Semaphore::MAX_PERMITS);
        let places = Arc::new(Semaphore::new(capacity));
        Ok(Served { name: name.clone(), texts, tensors, places, capacity })
    }

    pub(crate) async fn tensors(&self) -> Result<&TensorModel> {
        if LazyLock::get(&self.tensors).is_none() {
            let tensors = self.tensors.clone();
            offload(usize::MAX, move || Ok(LazyLock::force(&tensors).is_ok())).await?;
        }
        LazyLock::force(&self.tensors).as_ref().map_err(|refusal| Cause::Internal.because(refusal))
    }

    pub(crate) fn queue_depth(&self) -> usize {
        self.capacity - self.places.available_permits()
    }
}
