//! From texts to labels.

use inferry_source::{Config, Problem};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::activation::Activation;
use crate::encoder::{Encoder, refuse_nothing};
use crate::graph::Head;
use crate::{Answer, Builder, Result, RunOptions, Source, Tokenizer, error};

/// Labels texts as transformers' text classification pipeline does. Threads can share one.
///
/// ```no_run
/// use inferry_pipeline::{Classifier, Source};
///
/// let classifier = Classifier::load(&Source::folder("models/sentiment"))?;
/// let answers = classifier.classify(&["A smooth crossing."])?;
/// println!("{}", answers[0].value.label);
/// # Ok::<(), inferry_pipeline::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Classifier {
    encoder: Encoder,
    labels: Arc<[String]>,
    /// What makes each score by itself. With none, a softmax makes them together.
    activation: Option<Activation>,
}

/// The scores of one text.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Classification {
    /// The label with the highest score.
    pub label: String,
    /// That label's score.
    pub score: f32,
    /// A score for each of [`Classifier::labels`]: probabilities, or a regression's own values.
    pub scores: Vec<f32>,
}

impl Builder<Classifier> {
    /// Loads the model.
    pub fn load(&self, source: &Source) -> Result<Classifier> {
        source.load(|source| self.load_with(source, Config::read(source, "")?))
    }

    /// Loads the model with its sentence-transformers settings too, if it has any, so that it reads
    /// texts as a [`Reranker`](crate::Reranker) does.
    pub fn load_cross_encoder(&self, source: &Source) -> Result<Classifier> {
        source.load(|source| self.load_with(source, Config::read_cross_encoder(source)?))
    }

    fn load_with(&self, source: &Source, config: Config) -> Result<Classifier> {
        let encoder = Encoder::load(source, &config, |_| Ok(Head::Logits), &self.options)?;
        encoder.graph.memory().check(encoder.width, size_of::<String>())?;
        let labels = labels(config.model.id2label, encoder.width)?;
        let activation = match (config.model.problem_type, labels.len()) {
            (Some(Problem::Regression), _) => Some(Activation::Identity),
            (Some(Problem::MultiLabelClassification), _) | (_, 1) => Some(Activation::Sigmoid),
            _ => None,
        };
        Ok(Classifier { encoder, labels: labels.into(), activation })
    }
}

impl Classifier {
    /// Loads a model with the settings that its files state.
    pub fn load(source: &Source) -> Result<Classifier> {
        Classifier::builder().load(source)
    }

    /// A way to supply or replace settings.
    pub fn builder() -> Builder<Classifier> {
        Builder::new()
    }

    /// The same model, with a deadline, a way to cancel, or a profile for all that it runs.
    #[must_use]
    pub fn with_options(&self, options: RunOptions) -> Classifier {
        Classifier { encoder: self.encoder.with_options(options), ..self.clone() }
    }

    /// The tokenizer, with the model's settings.
    pub fn tokenizer(&self) -> &Tokenizer {
        &self.encoder.tokenizer
    }

    /// The transformer's graph.
    pub fn model(&self) -> &inferry_model::Model {
        &self.encoder.graph.model
    }

    /// The labels, in the order of the scores. A model that names none has `LABEL_0` and so on.
    pub fn labels(&self) -> &[String] {
        &self.labels
    }

    /// The most tokens of a text that count, special ones included.
    pub fn max_tokens(&self) -> usize {
        self.encoder.max_tokens
    }

    /// The scores of each text. They do not depend on the other texts.
    pub fn classify(&self, texts: &[impl AsRef<str>]) -> Result<Vec<Answer<Classification>>> {
        self.stream(texts).collect()
    }

    /// The scores of each text, in order, holding one [window](Builder::window) of them at a time.
    /// An error ends the stream.
    pub fn stream(
        &self,
        texts: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> impl Iterator<Item = Result<Answer<Classification>>> {
        let texts = texts.into_iter().map(|text| self.encoder.encode(text.as_ref(), None));
        self.encoder.stream(texts, |logits| self.classification(logits), refuse_nothing)
    }

    /// The model's own values for each text or pair of texts, before any softmax or sigmoid.
    pub fn logits<'a>(
        &self,
        texts: impl IntoIterator<Item = (&'a str, Option<&'a str>)>,
    ) -> impl Iterator<Item = Result<Answer<Vec<f32>>>> {
        let texts = texts.into_iter().map(|(first, second)| self.encoder.encode(first, second));
        self.encoder.stream(texts, <[f32]>::to_vec, refuse_nothing)
    }

    /// What one text's [`logits`](Self::logits) mean. Panics unless there is one for each label.
    pub fn classification(&self, logits: &[f32]) -> Classification {
        assert_eq!(logits.len(), self.labels.len(), "there is a logit for each label");
        let scores = match self.activation {
            Some(activation) => logits.iter().map(|&logit| activation.apply(logit)).collect(),
            None => softmax(logits),
        };
        let best =
            (0..scores.len()).fold(0, |best, i| if scores[i] > scores[best] { i } else { best });
        Classification { label: self.labels[best].clone(), score: scores[best], scores }
    }
}

fn labels(id2label: Option<BTreeMap<usize, String>>, count: usize) -> Result<Vec<String>> {
    let Some(stated) = id2label else {
        return Ok((0..count).map(|id| format!("LABEL_{id}")).collect());
    };
    if !stated.keys().copied().eq(0..count) {
        return Err(error::invalid(format!(
            "id2label in config.json has the ids {:?}, but the graph gives {count} scores",
            stated.keys()
        )));
    }
    let mut seen = BTreeSet::new();
    if let Some(label) = stated.values().find(|label| !seen.insert(*label)) {
        return Err(error::invalid(format!(
            "id2label in config.json has {label:?} twice; each score needs a name of its own"
        )));
    }
    Ok(stated.into_values().collect())
}

fn softmax(logits: &[f32]) -> Vec<f32> {
    let largest = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let weights = logits.iter().map(|logit| (logit - largest).exp());
    let total: f32 = weights.clone().sum();
    weights.map(|weight| weight / total).collect()
}
