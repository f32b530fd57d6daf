//! Text pipelines behind a queue that merges the texts of concurrent requests.

use std::sync::Arc;

use inferry::batch::{Batcher, BatcherBuilder};
use inferry::ndarray::Array1;
use inferry::pipeline::{self, Answer, Builder, Classifier, Embedder, Source};
use prometheus::Histogram;

use crate::refusal::{Cause, Refusal, Result, bad_request};
use crate::{Deployment, Limits};

/// As in OpenAI's API.
const MOST_TEXTS: usize = 2048;

/// Tokenising a longer one would hold up the other requests, and only its start is read anyway.
const LONGEST_TEXT: usize = 1 << 20;

/// A text takes one more place in a batch for each so many bytes, which bounds the batch's time.
const BYTES_A_PLACE: usize = 1024;

pub(crate) enum TextModel {
    Embedder(Queue<Array1<f32>>),
    Classifier(Scorer),
}

pub(crate) struct Scorer {
    pub(crate) classifier: Arc<Classifier>,
    pub(crate) logits: Queue<Vec<f32>>,
    /// Goes before the query when it reranks.
    pub(crate) prompt: String,
}

/// A text, or a pair whose first is often the same for a whole request.
pub(crate) struct Text {
    pub(crate) first: Arc<str>,
    pub(crate) second: Option<String>,
}

pub(crate) struct Queue<T> {
    batcher: Batcher<Vec<Text>, Vec<Answer<T>>, Refusal>,
    max_batch: usize,
}

impl TextModel {
    pub(crate) fn load(
        source: &Source,
        deployment: &Deployment,
        limits: Limits,
        sizes: Histogram,
    ) -> Result<TextModel> {
        fn configure<P>(builder: Builder<P>, deployment: &Deployment) -> Builder<P> {
            builder.model(deployment.model.clone()).max_tokens(deployment.max_tokens)
        }
        if !source.is_classifier()? {
            let builder = configure(Embedder::builder(), deployment).pooling(deployment.pooling);
            let embedder = builder.load(source)?;
            let embed = move |texts: &[&Text]| {
                embedder.stream(texts.iter().map(|text| &text.first)).collect()
            };
            return Ok(TextModel::Embedder(Queue::spawn(limits, sizes, embed)?));
        }
        if deployment.pooling.is_some() {
            return Err(bad_request!("a classifier has no pooling to choose"));
        }
        let classifier =
            Arc::new(configure(Classifier::builder(), deployment).load_cross_encoder(source)?);
        let shared = classifier.clone();
        let logits = Queue::spawn(limits, sizes, move |texts| {
            shared.logits(texts.iter().map(|text| (&*text.first, text.second.as_deref()))).collect()
        })?;
        Ok(TextModel::Classifier(Scorer { classifier, logits, prompt: source.default_prompt()? }))
    }

    pub(crate) fn embedder(&self) -> Option<&Queue<Array1<f32>>> {
        if let TextModel::Embedder(queue) = self { Some(queue) } else { None }
    }

    pub(crate) fn scorer(&self) -> Option<&Scorer> {
        if let TextModel::Classifier(scorer) = self { Some(scorer) } else { None }
    }
}

impl Text {
    pub(crate) fn single(text: String) -> Text {
        Text { first: text.into(), second: None }
    }

    fn bytes(&self) -> usize {
        self.first.len() + self.second.as_ref().map_or(0, String::len)
    }

    fn places(&self) -> usize {
        1 + self.bytes() / BYTES_A_PLACE
    }
}

pub(crate) fn check_count(texts: usize) -> Result<()> {
    match texts {
        0 => Err(bad_request!("the request has no texts")),
        1..=MOST_TEXTS => Ok(()),
        _ => Err(Cause::TooLarge
            .because(format_args!("the request has {texts} texts; the limit is {MOST_TEXTS}"))),
    }
}

impl<T: Send + 'static> Queue<T> {
    fn spawn(
        limits: Limits,
        sizes: Histogram,
        run: impl Fn(&[&Text]) -> std::result::Result<Vec<Answer<T>>, pipeline::Error> + Send + 'static,
    ) -> Result<Queue<T>> {
        let max_batch = limits.max_batch;
        let builder = BatcherBuilder::default().max_batch(max_batch).token_budget(max_batch);
        let batcher = builder.queue_capacity(usize::MAX).spawn(move |parts: &[Vec<Text>]| {
            let texts: Vec<&Text> = parts.iter().flatten().collect();
            sizes.observe(texts.len() as f64);
            let mut answers = run(&texts)?.into_iter();
            Ok(parts.iter().map(|part| answers.by_ref().take(part.len()).collect()).collect())
        })?;
        Ok(Queue { batcher, max_batch })
    }

    /// A long list queues a batch at a time, so that other requests get their turns in between.
    pub(crate) async fn answer(&self, texts: Vec<Text>) -> Result<Vec<Answer<T>>> {
        if let Some(index) = texts.iter().position(|text| text.bytes() > LONGEST_TEXT) {
            let message = format_args!("text {index} is longer than {LONGEST_TEXT} bytes");
            return Err(Cause::TooLarge.because(message));
        }
        let mut answers = Vec::with_capacity(texts.len());
        let mut texts = texts.into_iter().peekable();
        while let Some(first) = texts.next() {
            let (mut places, mut part) = (first.places(), vec![first]);
            while let Some(next) = texts.next_if(|next| places + next.places() <= self.max_batch) {
                places += next.places();
                part.push(next);
            }
            answers.extend(self.batcher.submit_sized(part, places)?.await?);
        }
        Ok(answers)
    }
}
