//! An answer, as its caller gets it.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::Duration;

use inferry_ir::ErrorKind;

use crate::scheduler::Scheduler;
use crate::{Error, Result};

/// A whole answer.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Completion {
    /// Its text, without special tokens or a stop string.
    pub text: String,
    /// The ids of the prompt's tokens.
    pub prompt_tokens: Vec<u32>,
    /// How many of those were found in the cache of an earlier request.
    pub reused_tokens: usize,
    /// The ids of its own tokens, any end token included.
    pub tokens: Vec<u32>,
    /// Why it ended.
    pub finish_reason: FinishReason,
    /// If asked for, the model's own log-probability of each token, before any penalty or temperature.
    pub logprobs: Vec<f32>,
    /// Likewise for each token of the prompt but the first.
    pub prompt_logprobs: Vec<f32>,
    /// From the start of reading the prompt to the first token.
    pub prompt_time: Duration,
    /// From there to the last.
    pub generate_time: Duration,
}

/// One token of an answer.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Token {
    /// Its id.
    pub id: u32,
    /// The text that it completes. It is empty within a character, or within what may become a stop string.
    pub text: String,
    /// With [`Settings::logprobs`](crate::Settings::logprobs), its log-probability.
    pub logprob: Option<f32>,
    /// The likeliest tokens at its place, with their log-probabilities.
    pub likeliest: Vec<(u32, f32)>,
}

/// What [`Stream::poll`] gives.
#[derive(Debug)]
pub enum Progress {
    /// The next token.
    Token(Token),
    /// The whole answer. Nothing follows it.
    End(Result<Completion>),
}

/// Why an answer ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum FinishReason {
    /// With an end token, a stop string, or the end of its schema.
    #[default]
    Stop,
    /// At a limit on its tokens, or at the end of the model's context.
    Length,
}

impl fmt::Display for FinishReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == FinishReason::Stop { "stop" } else { "length" })
    }
}

/// The pieces of an answer's text. None is empty, and none splits a character.
///
/// Whichever thread waits for a piece computes a step for all the requests of its generator. So
/// streams that are open at once decode together, even on one thread. Dropping one cancels it.
pub struct Stream {
    scheduler: Arc<Scheduler>,
    events: Receiver<Progress>,
    canceller: Canceller,
    outcome: Option<Result<Completion>>,
}

/// Cancels a [`Stream`] from any thread.
#[derive(Clone, Debug, Default)]
pub struct Canceller(Arc<AtomicBool>);

impl Canceller {
    /// The stream ends with an error after the step that is under way.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

impl Stream {
    pub(crate) fn new(
        scheduler: Arc<Scheduler>,
        events: Receiver<Progress>,
        canceller: Canceller,
    ) -> Stream {
        Stream { scheduler, events, canceller, outcome: None }
    }

    /// A handle that cancels it.
    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    /// What has been written and not yet read, without waiting or computing. One thread can thus
    /// serve many streams: it calls [`Generator::step`](crate::Generator::step), and polls each.
    pub fn poll(&mut self) -> Option<Progress> {
        if self.outcome.is_some() {
            return None;
        }
        let progress = match self.events.try_recv() {
            Err(TryRecvError::Empty) => return None,
            received => received.unwrap_or_else(|_| Progress::End(Err(cancelled()))),
        };
        if let Progress::End(outcome) = &progress {
            self.outcome = Some(outcome.clone());
        }
        Some(progress)
    }

    /// Waits for the end, and gives the whole answer, with the pieces that were already read.
    pub fn finish(mut self) -> Result<Completion> {
        self.by_ref().for_each(drop);
        self.outcome.take().expect("a stream ends with its outcome")
    }
}

impl Iterator for Stream {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Result<String>> {
        if self.outcome.is_some() {
            return None;
        }
        let outcome = loop {
            match self.scheduler.next_event(&self.events) {
                Some(Progress::Token(token)) if token.text.is_empty() => {}
                Some(Progress::Token(token)) => return Some(Ok(token.text)),
                Some(Progress::End(outcome)) => break outcome,
                None => break Err(cancelled()),
            }
        };
        self.outcome.insert(outcome).as_ref().err().cloned().map(Err)
    }
}

fn cancelled() -> Error {
    Error::new(ErrorKind::Cancelled, "the request was cancelled")
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.canceller.cancel();
        self.scheduler.drop_cancelled();
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").field("outcome", &self.outcome).finish_non_exhaustive()
    }
}
