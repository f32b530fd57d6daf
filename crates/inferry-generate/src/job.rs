//! One request, from its prompt to its last token.

use std::sync::mpsc::Sender;
use std::time::Instant;

use inferry_model::Cache;
use inferry_source::{Detokenizer, Tokenizer};

use crate::sampler::{Sampler, likeliest, logprob};
use crate::schema::Constraint;
use crate::stop::Stopper;
use crate::{Canceller, Completion, FinishReason, Progress, Result, Settings, Token};

pub(crate) struct Job {
    /// The prompt's, and those written so far.
    pub(crate) tokens: Vec<u32>,
    /// Holds the first of them, and never the last.
    pub(crate) cache: Cache,
    pub(crate) canceller: Canceller,
    pub(crate) completion: Completion,
    pub(crate) started: Option<Instant>,
    /// The most that `tokens` may come to.
    limit: usize,
    settings: Settings,
    sampler: Sampler,
    constraint: Option<Constraint>,
    detokenizer: Detokenizer,
    stopper: Stopper,
    events: Sender<Progress>,
    has_ended: bool,
}

impl Job {
    pub(crate) fn new(
        prompt: Vec<u32>,
        limit: usize,
        settings: &Settings,
        constraint: Option<Constraint>,
        events: Sender<Progress>,
    ) -> Job {
        Job {
            cache: Cache::default(),
            canceller: Canceller::default(),
            completion: Completion { prompt_tokens: prompt.clone(), ..Completion::default() },
            started: None,
            limit,
            settings: settings.clone(),
            sampler: Sampler::new(settings, &prompt),
            constraint,
            detokenizer: Detokenizer::default(),
            stopper: Stopper::new(settings.stop.clone()),
            events,
            has_ended: false,
            tokens: prompt,
        }
    }

    /// How many tokens its cache lacks.
    pub(crate) fn unread(&self) -> usize {
        self.tokens.len() - self.cache.len()
    }

    /// The first position whose logits it still needs.
    pub(crate) fn first_wanted(&self) -> usize {
        match self.settings.prompt_logprobs && self.completion.tokens.is_empty() {
            true => self.completion.prompt_logprobs.len(),
            false => self.tokens.len() - 1,
        }
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Takes the logits at [`first_wanted`](Self::first_wanted).
    pub(crate) fn take_logits(&mut self, logits: &[f32], tokenizer: &Tokenizer) {
        if let Some(&known) = self.tokens.get(self.first_wanted() + 1) {
            return self.completion.prompt_logprobs.push(logprob(logits, known));
        }
        match self.write_token(logits, tokenizer) {
            Ok(None) => {}
            Ok(Some(finish_reason)) => {
                let completion = std::mem::take(&mut self.completion);
                self.end(Ok(Completion { finish_reason, ..completion }));
            }
            Err(error) => self.end(Err(error)),
        }
    }

    pub(crate) fn end(&mut self, outcome: Result<Completion>) {
        self.has_ended = true;
        // A stream that is gone wants nothing.
        self.events.send(Progress::End(outcome)).ok();
    }

    /// Also says why the answer ends, if it does.
    fn write_token(
        &mut self,
        logits: &[f32],
        tokenizer: &Tokenizer,
    ) -> Result<Option<FinishReason>> {
        let mut adjusted = logits.to_vec();
        if let Some(constraint) = &mut self.constraint {
            constraint.mask(&mut adjusted, &self.settings.end_tokens)?;
        }
        let token = self.sampler.choose(&mut adjusted)?;
        self.tokens.push(token);
        let done = &mut self.completion;
        done.logprobs.extend(self.settings.logprobs.then(|| logprob(logits, token)));
        let elapsed = self.started.map(|start| start.elapsed()).unwrap_or_default();
        if done.tokens.is_empty() {
            done.prompt_time = elapsed;
        }
        done.generate_time = elapsed - done.prompt_time;
        done.tokens.push(token);

        let is_end = self.settings.end_tokens.contains(&token);
        let is_complete = match &mut self.constraint {
            Some(constraint) if !is_end => constraint.advance(token)?,
            _ => is_end,
        };
        let is_last = is_complete || self.tokens.len() >= self.limit;
        let mut text = String::new();
        // An end token that is not special would spoil the JSON.
        if !(is_end && self.constraint.is_some()) {
            text = self.detokenizer.push(tokenizer, token)?;
        }
        if is_last {
            text += &self.detokenizer.rest(tokenizer)?;
        }
        let (mut piece, is_stopped) = self.stopper.push(&text);
        if is_last {
            piece += &self.stopper.rest();
        }
        done.text += &piece;
        let (logprob, likeliest) =
            (done.logprobs.last().copied(), likeliest(logits, self.settings.top_logprobs));
        self.events
            .send(Progress::Token(Token { id: token, text: piece, logprob, likeliest }))
            .ok();
        Ok(if is_complete || is_stopped {
            Some(FinishReason::Stop)
        } else {
            is_last.then_some(FinishReason::Length)
        })
    }
}
