//! Text pipelines behind a queue that merges the texts of concurrent requests.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use inferry::batch::{Batcher, BatcherBuilder};
use inferry::ndarray::Array1;
use inferry::pipeline::{self, Answer, Builder, Classifier, Embedder, Source, Tokenizer};
use inferry::{Model, RunOptions};

use crate::refusal::{Cause, Refusal, Result, bad_request};
use crate::statistics::Statistics;
use crate::{Deployment, Limits};

/// As in OpenAI's API.
pub(crate) const MOST_TEXTS: usize = 2048;

/// Tokenising a longer one would hold up the other requests, and only its start is read anyway.
const LONGEST_TEXT: usize = 1 << 20;

/// A text takes one more place in a batch for each so many bytes, which bounds the batch's time.
const BYTES_A_PLACE: usize = 1024;

/// Batches that run at once. With two, no thread idles while one's callers read their answers.
const MOST_BATCHES: usize = 2;

pub(crate) enum TextModel {
    Embedder(Vectorizer),
    Classifier(Scorer),
}

pub(crate) struct Vectorizer {
    pub(crate) embedder: Embedder,
    pub(crate) vectors: Queue<Array1<f32>>,
}

pub(crate) struct Scorer {
    pub(crate) classifier: Classifier,
    pub(crate) logits: Queue<Vec<f32>>,
    /// Goes before the query when it reranks.
    pub(crate) prompt: String,
}

/// A text, or a pair whose first is often the same for a whole request.
pub(crate) struct Text {
    pub(crate) first: Arc<str>,
    pub(crate) second: Option<String>,
    /// One of an embedder's prompts, in the place of its default.
    pub(crate) prompt_name: Option<Arc<str>>,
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
        statistics: Arc<Statistics>,
    ) -> Result<TextModel> {
        fn configure<P>(builder: Builder<P>, deployment: &Deployment) -> Builder<P> {
            builder
                .model(deployment.model.clone().keep_unmasked())
                .max_tokens(deployment.max_tokens)
        }
        if !source.is_classifier()? {
            let builder = configure(Embedder::builder(), deployment).pooling(deployment.pooling);
            let embedder = builder.load(source)?;
            let shared = embedder.clone();
            let vectors = Queue::spawn(
                limits,
                shared.model().threads(),
                statistics,
                move |texts, options| embed(&shared.with_options(options), texts),
            )?;
            return Ok(TextModel::Embedder(Vectorizer { embedder, vectors }));
        }
        if deployment.pooling.is_some() {
            return Err(bad_request!("a classifier has no pooling to choose"));
        }
        let classifier = configure(Classifier::builder(), deployment).load_cross_encoder(source)?;
        let shared = classifier.clone();
        let logits =
            Queue::spawn(limits, shared.model().threads(), statistics, move |texts, options| {
                let pairs = texts.iter().map(|text| (&*text.first, text.second.as_deref()));
                shared.with_options(options).logits(pairs).collect()
            })?;
        Ok(TextModel::Classifier(Scorer { classifier, logits, prompt: source.default_prompt()? }))
    }

    pub(crate) fn embedder(&self) -> Option<&Vectorizer> {
        if let TextModel::Embedder(vectorizer) = self { Some(vectorizer) } else { None }
    }

    pub(crate) fn scorer(&self) -> Option<&Scorer> {
        if let TextModel::Classifier(scorer) = self { Some(scorer) } else { None }
    }

    pub(crate) fn model(&self) -> &Model {
        match self {
            TextModel::Embedder(it) => it.embedder.model(),
            TextModel::Classifier(it) => it.classifier.model(),
        }
    }

    pub(crate) fn tokenizer(&self) -> &Tokenizer {
        match self {
            TextModel::Embedder(it) => it.embedder.tokenizer(),
            TextModel::Classifier(it) => it.classifier.tokenizer(),
        }
    }

    pub(crate) fn max_tokens(&self) -> usize {
        match self {
            TextModel::Embedder(it) => it.embedder.max_tokens(),
            TextModel::Classifier(it) => it.classifier.max_tokens(),
        }
    }
}

type Answers<T> = std::result::Result<Vec<Answer<T>>, pipeline::Error>;

fn embed(embedder: &Embedder, texts: &[&Text]) -> Answers<Array1<f32>> {
    let mut answers = Vec::with_capacity(texts.len());
    for texts in texts.chunk_by(|a, b| a.prompt_name == b.prompt_name) {
        let name = texts[0].prompt_name.as_ref();
        let prompted = name.map(|name| embedder.with_prompt_name(name)).transpose()?;
        for answer in
            prompted.as_ref().unwrap_or(embedder).stream(texts.iter().map(|text| &text.first))
        {
            answers.push(answer?);
        }
    }
    Ok(answers)
}

impl Text {
    pub(crate) fn single(text: String) -> Text {
        Text::pair(text.into(), None)
    }

    pub(crate) fn pair(first: Arc<str>, second: Option<String>) -> Text {
        Text { first, second, prompt_name: None }
    }

    fn bytes(&self) -> usize {
        self.first.len() + self.second.as_ref().map_or(0, String::len)
    }

    fn places(&self) -> usize {
        1 + self.bytes() / BYTES_A_PLACE
    }
}

pub(crate) fn check_lengths(texts: &[Text]) -> Result<()> {
    let Some(index) = texts.iter().position(|text| text.bytes() > LONGEST_TEXT) else {
        return Ok(());
    };
    Err(Cause::TooLarge.because(format_args!("text {index} is longer than {LONGEST_TEXT} bytes")))
}

impl<T: Send + 'static> Queue<T> {
    fn spawn(
        limits: Limits,
        threads: usize,
        statistics: Arc<Statistics>,
        run: impl Fn(&[&Text], RunOptions) -> Answers<T> + Clone + Send + 'static,
    ) -> Result<Queue<T>> {
        let max_batch = limits.max_batch;
        let builder = BatcherBuilder::default().max_batch(max_batch).token_budget(max_batch);
        let handler = move |parts: &[Vec<Text>], is_abandoned: &Arc<AtomicBool>| {
            let texts: Vec<&Text> = parts.iter().flatten().collect();
            statistics.record_run(texts.len());
            let options = RunOptions::default().with_cancel(is_abandoned.clone());
            let mut answers = run(&texts, options)?.into_iter();
            Ok(parts.iter().map(|part| answers.by_ref().take(part.len()).collect()).collect())
        };
        let batcher =
            builder
                .queue_capacity(usize::MAX)
                .spawn_workers(vec![handler; threads.min(MOST_BATCHES)])?;
        Ok(Queue { batcher, max_batch })
    }

    /// A long list queues a batch at a time, so that other requests get their turns in between.
    pub(crate) async fn answer(&self, texts: Vec<Text>) -> Result<Vec<Answer<T>>> {
        check_lengths(&texts)?;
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
