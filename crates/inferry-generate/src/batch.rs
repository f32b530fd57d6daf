//! The requests that decode together, and what each step computes for them.

use std::collections::VecDeque;
use std::time::Instant;

use inferry_ir::ErrorKind;
use inferry_model::{Cache, Decoder, Feed, Model, RunOptions};
use inferry_source::Tokenizer;

use crate::Error;
use crate::job::Job;

/// Most tokens of prompts in one step. More would be no faster, and would keep the others waiting.
const STEP_TOKENS: usize = 512;

/// Most rows of logits for prompts in one step. Each is as long as the vocabulary.
const STEP_LOGITS: usize = 128;

/// How many caches of finished requests are kept for later ones.
const KEPT_CACHES: usize = 4;

/// What does not change from step to step.
pub(crate) struct Machine {
    pub(crate) model: Model,
    pub(crate) decoder: Decoder,
    pub(crate) tokenizer: Tokenizer,
    /// The most bytes in all caches.
    pub(crate) cache_memory: usize,
    pub(crate) max_batch: usize,
}

#[derive(Default)]
pub(crate) struct Batch {
    /// The oldest first.
    pub(crate) jobs: Vec<Job>,
    /// Likewise, the caches that finished jobs have left.
    kept: VecDeque<Cache>,
}

impl Batch {
    pub(crate) fn drop_cancelled(&mut self) {
        self.jobs.retain(|job| !job.canceller.is_cancelled());
    }

    pub(crate) fn step(&mut self, machine: &Machine) {
        let admitted = self.admit(machine);
        let (mut tokens, mut logits) = (STEP_TOKENS, STEP_LOGITS);
        let mut turns = Vec::new();
        for job in &mut self.jobs[..admitted] {
            let unwanted = job.first_wanted() - job.cache.len();
            // One that writes always has its turn, and prompts share what is left.
            let count =
                job.unread().min(tokens.min(unwanted + logits).max(usize::from(job.unread() == 1)));
            let wanted = count.saturating_sub(unwanted);
            (tokens, logits) = (tokens.saturating_sub(count), logits.saturating_sub(wanted));
            if count > 0 {
                job.started.get_or_insert_with(Instant::now);
                turns.push((job, count, wanted));
            }
        }
        let together = if machine.decoder.keeps_sequences_apart() { usize::MAX } else { 1 };
        turns.chunks_mut(together).for_each(|turns| run(machine, turns));

        for job in
            self.jobs.extract_if(.., |job| job.has_ended()).filter(|job| !job.cache.is_empty())
        {
            self.kept.retain(|old| !job.cache.tokens().starts_with(old.tokens()));
            self.kept.push_back(job.cache);
        }
        self.kept.drain(..self.kept.len().saturating_sub(KEPT_CACHES));
    }

    /// How many of the oldest jobs fit the memory. The others lose their caches, and read their tokens
    /// again once there is room.
    fn admit(&mut self, Machine { decoder, cache_memory, max_batch, .. }: &Machine) -> usize {
        let (mut room, mut admitted) = (*cache_memory, 0);
        for job in self.jobs.iter_mut().take(*max_batch) {
            let needed = decoder.cache_bytes(job.tokens.len());
            let Some(left) = room.checked_sub(needed) else {
                if admitted == 0 {
                    job.end(Err(beyond_memory(job.tokens.len(), needed, *cache_memory)));
                }
                break;
            };
            (room, admitted) = (left, admitted + 1);
            if job.started.is_none() && job.cache.is_empty() {
                let shared = self.kept.iter().filter_map(|old| {
                    let pairs = old.tokens().iter().zip(&job.tokens[..job.first_wanted()]);
                    decoder.prefix(old, pairs.take_while(|(a, b)| a == b).count())
                });
                job.cache = shared.max_by_key(Cache::len).unwrap_or_default();
                job.completion.reused_tokens = job.cache.len();
            }
        }
        self.jobs[admitted..].iter_mut().for_each(|job| job.cache = Cache::default());
        while self.kept.iter().map(|old| decoder.cache_bytes(old.len())).sum::<usize>() > room {
            self.kept.pop_front();
        }
        admitted
    }
}

/// Each turn is a job, how many tokens it reads, and how many of those get logits.
fn run(machine: &Machine, turns: &mut [(&mut Job, usize, usize)]) {
    let feeds = turns.iter_mut().map(|(job, count, wanted)| {
        let tokens = &job.tokens[job.cache.len()..][..*count];
        Feed { cache: &mut job.cache, tokens, wanted: *wanted }
    });
    match machine.decoder.step(&mut Vec::from_iter(feeds), &RunOptions::default()) {
        Ok(logits) => {
            let logits = logits.as_slice::<f32>().expect("a step gives float32");
            let mut rows = logits.chunks(machine.decoder.vocabulary_size());
            for (job, _, wanted) in turns {
                rows.by_ref()
                    .take(*wanted)
                    .for_each(|row| job.take_logits(row, &machine.tokenizer));
            }
        }
        Err(error) => turns.iter_mut().for_each(|(job, ..)| job.end(Err(error.clone()))),
    }
}

pub(crate) fn beyond_memory(tokens: usize, needed: usize, most: usize) -> Error {
    let message =
        format!("the cache of {tokens} tokens takes {needed} bytes, and caches may take {most}");
    Error::new(ErrorKind::OutOfMemory, message)
}
