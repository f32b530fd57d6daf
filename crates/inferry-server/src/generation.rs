//! A language model, and the thread that computes the steps of all its requests.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};

use inferry::generate::{Generator, Progress, Prompt, Settings, Source, Stream};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::refusal::{Cause, Result};
use crate::statistics::Statistics;
use crate::{Deployment, Limits};

/// The progress of a request's prompts, each with its index. Dropping it frees their caches after the
/// step that is under way. It holds no more than their token limits allow.
pub(crate) type Generation = UnboundedReceiver<(usize, Progress)>;

pub(crate) struct LanguageModel {
    pub(crate) generator: Generator,
    /// What each token adds to a text.
    token_bytes: Vec<Vec<u8>>,
    arrivals: mpsc::Sender<Running>,
}

struct Running {
    stream: Stream,
    index: usize,
    caller: UnboundedSender<(usize, Progress)>,
}

impl LanguageModel {
    pub(crate) fn load(
        source: &Source,
        deployment: &Deployment,
        limits: Limits,
        statistics: Arc<Statistics>,
    ) -> Result<LanguageModel> {
        let builder = Generator::builder().model(deployment.model.clone());
        let generator = builder
            .context_length(deployment.max_tokens)
            .max_batch(limits.max_batch)
            .load(source)?;
        let ((arrivals, arrived), shared) = (mpsc::channel(), generator.clone());
        let thread = std::thread::Builder::new().name("inferry-decoder".into());
        thread.spawn(move || decode(&shared, &arrived, &statistics, limits.max_batch))?;
        let tokenizer = generator.tokenizer();
        let token_bytes = tokenizer.token_bytes(tokenizer.vocabulary_size());
        Ok(LanguageModel { generator, token_bytes, arrivals })
    }

    /// Renders and tokenises the prompts on this thread, and starts them.
    pub(crate) fn start(&self, prompts: Vec<Prompt>, settings: &Settings) -> Result<Generation> {
        let (caller, generation) = unbounded_channel();
        for (index, prompt) in prompts.into_iter().enumerate() {
            let stream = self.generator.stream(prompt, settings)?;
            let sent = self.arrivals.send(Running { stream, index, caller: caller.clone() });
            sent.map_err(|_| Cause::Internal.because("the model has stopped"))?;
        }
        Ok(generation)
    }

    /// The bytes that a token adds to a text, or else a special token's name.
    pub(crate) fn spell(&self, token: u32) -> Vec<u8> {
        let bytes = self.token_bytes.get(token as usize).filter(|bytes| !bytes.is_empty());
        bytes.cloned().unwrap_or_else(|| {
            self.generator.tokenizer().id_to_token(token).unwrap_or_default().into()
        })
    }
}

/// Ends when the model is dropped and its last request has ended.
fn decode(
    generator: &Generator,
    arrived: &mpsc::Receiver<Running>,
    statistics: &Statistics,
    max_batch: usize,
) {
    while let Ok(first) = arrived.recv() {
        let mut running = vec![first];
        loop {
            running.extend(arrived.try_iter());
            running.retain_mut(Running::forward);
            if running.is_empty() {
                break;
            }
            statistics.record_run(running.len().min(max_batch));
            // A panic ends the requests that it met, as their streams then tell.
            if catch_unwind(AssertUnwindSafe(|| generator.step())).is_err() {
                tracing::error!("a step of a language model failed");
            }
        }
    }
}

impl Running {
    /// Passes on what is new, and tells whether there is more to compute.
    fn forward(&mut self) -> bool {
        while let Some(progress) = self.stream.poll() {
            let has_ended = matches!(progress, Progress::End(_));
            if self.caller.send((self.index, progress)).is_err() || has_ended {
                return false;
            }
        }
        !self.caller.is_closed()
    }
}
