//! A loaded language model.

use std::fmt;
use std::sync::{Arc, OnceLock, mpsc};

use inferry_model::Model;
use inferry_source::error::bad_input;
use inferry_source::{Source, Tokenizer};

use crate::batch::{Machine, beyond_memory};
use crate::job::Job;
use crate::scheduler::Scheduler;
use crate::schema::Vocabulary;
use crate::template::Template;
use crate::{Builder, Completion, Prompt, Result, Settings, Stream};

/// A language model that is ready to write. It is `Send + Sync`, and its clones share it.
///
/// Requests that are open at the same time decode together. A request that starts as a recent one
/// did, as a conversation's next turn does, reuses that one's cache.
#[derive(Clone)]
pub struct Generator {
    scheduler: Arc<Scheduler>,
    template: Option<Arc<Template>>,
    settings: Settings,
    /// Made for the first request that has a schema.
    vocabulary: Arc<OnceLock<Result<Vocabulary>>>,
}

impl Generator {
    /// Loads a model with the default settings.
    pub fn load(source: &Source) -> Result<Generator> {
        Generator::builder().load(source)
    }

    /// The default settings, to change before loading.
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(crate) fn new(
        machine: Machine,
        template: Option<Template>,
        settings: Settings,
    ) -> Generator {
        let (scheduler, template) = (Scheduler::new(machine).into(), template.map(Arc::new));
        Generator { scheduler, template, settings, vocabulary: Arc::default() }
    }

    /// The settings that the model was published with.
    pub fn settings(&self) -> Settings {
        self.settings.clone()
    }

    /// Its tokenizer.
    pub fn tokenizer(&self) -> &Tokenizer {
        &self.scheduler.machine.tokenizer
    }

    /// Its graph, with the memory and the threads that it uses.
    pub fn model(&self) -> &Model {
        &self.scheduler.machine.model
    }

    /// The most tokens of a prompt with its answer.
    pub fn context_length(&self) -> usize {
        self.scheduler.machine.decoder.context_length()
    }

    /// Whether it takes a [`Prompt::Chat`].
    pub fn has_chat_template(&self) -> bool {
        self.template.is_some()
    }

    /// The whole answer to a prompt.
    pub fn generate(&self, prompt: impl Into<Prompt>, settings: &Settings) -> Result<Completion> {
        self.stream(prompt, settings)?.finish()
    }

    /// The answer to a prompt, piece by piece. A prompt that leaves no room for one is refused.
    pub fn stream(&self, prompt: impl Into<Prompt>, settings: &Settings) -> Result<Stream> {
        settings.check()?;
        let Machine { decoder, tokenizer, cache_memory, .. } = &self.scheduler.machine;
        let tokens = self.tokens(prompt.into())?;
        let (count, size) = (tokens.len(), decoder.vocabulary_size());
        // The decoder would refuse it too, but with it every request that shares the step.
        if let Some(id) = tokens.iter().find(|&&id| id as usize >= size) {
            return Err(bad_input(format!(
                "the prompt has the token {id}, and the model has only {size}"
            )));
        }
        let limit = match (settings.max_new_tokens, settings.max_length) {
            (Some(new), _) => count.saturating_add(new),
            (None, Some(most)) if count >= most => {
                return Err(bad_input(format!(
                    "the prompt has {count} tokens, and max_length is {most}"
                ))
                .with_setting("max_new_tokens"));
            }
            (None, most) => most.unwrap_or(usize::MAX),
        };
        if decoder.cache_bytes(count) > *cache_memory {
            return Err(beyond_memory(count, decoder.cache_bytes(count), *cache_memory));
        }
        let constraint = settings.json_schema.as_ref().map(|schema| {
            let vocabulary = self.vocabulary.get_or_init(|| Vocabulary::new(tokenizer, size));
            vocabulary.as_ref().map_err(Clone::clone)?.constraint(schema)
        });
        let (sender, events) = mpsc::channel();
        let job = Job::new(
            tokens,
            limit.min(self.context_length()),
            settings,
            constraint.transpose()?,
            sender,
        );
        let canceller = job.canceller.clone();
        self.scheduler.submit(job);
        Ok(Stream::new(self.scheduler.clone(), events, canceller))
    }

    /// Computes one step for all open streams, or waits for the step that another thread computes.
    /// Only a caller who [polls](Stream::poll) needs it.
    pub fn step(&self) {
        self.scheduler.step();
    }

    fn tokens(&self, prompt: Prompt) -> Result<Vec<u32>> {
        // A huge text is tokenised only until it is known not to fit.
        let (tokenizer, context) = (self.tokenizer(), self.context_length());
        let tokens = match (prompt, &self.template) {
            (Prompt::Tokens(tokens), _) => tokens,
            (Prompt::Text(text), _) => {
                tokenizer.encode(&text, None, context)?.encoding.ids().to_vec()
            }
            (Prompt::Chat(_), None) => {
                return Err(bad_input(
                    "the model has no chat template; give it a text to continue".into(),
                ));
            }
            (Prompt::Chat(messages), _) if messages.is_empty() => Vec::new(),
            (Prompt::Chat(messages), Some(template)) => {
                tokenizer.encode_bare(&template.render(&messages)?, context)?
            }
        };
        match tokens.len() {
            0 => Err(bad_input("the prompt is empty".into())),
            count if count >= context => Err(bad_input(format!(
                "the prompt leaves no room for an answer in the model's context of {context} tokens"
            ))),
            _ => Ok(tokens),
        }
    }
}

impl fmt::Debug for Generator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Generator").field("settings", &self.settings).finish_non_exhaustive()
    }
}
