//! What to serve.

use std::path::PathBuf;

use inferry::ModelBuilder;
use inferry::pipeline::{Pooling, Source};

/// One model, and the name that requests know it by.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Deployment {
    /// Letters, digits, `-`, `_` and `.`, in one part or in several with `/` between them.
    pub name: String,
    /// A model that [`inferry::Model::load`] takes, or the folder of a text pipeline or language model.
    pub path: PathBuf,
    /// A text pipeline or language model in the place of `path`, such as one on the Hub.
    pub source: Option<Source>,
    /// Its threads, memory limit, rules and signature.
    pub model: ModelBuilder,
    /// For an embedder, in the place of what its folder states.
    pub pooling: Option<Pooling>,
    /// A pipeline's token limit or a language model's context, in the place of what its folder states.
    pub max_tokens: Option<usize>,
    /// Inputs, each with the value that may be appended along its second dimension.
    ///
    /// Stating any is a promise that neither this padding nor the other rows of a batch change a
    /// row's outputs. Requests are then merged without proof.
    pub padding: Vec<(String, String)>,
}

impl Deployment {
    /// A model with the default settings.
    pub fn new(name: impl Into<String>, path: impl Into<PathBuf>) -> Deployment {
        Deployment {
            name: name.into(),
            path: path.into(),
            source: None,
            model: ModelBuilder::default(),
            pooling: None,
            max_tokens: None,
            padding: Vec::new(),
        }
    }

    /// A text pipeline or language model with the default settings.
    pub fn from_source(name: impl Into<String>, source: Source) -> Deployment {
        Deployment { source: Some(source), ..Deployment::new(name, "") }
    }

    /// Its files, if it has a tokenizer.
    pub(crate) fn text_source(&self) -> Option<Source> {
        let has = |file| self.path.join(file).is_file();
        let has_vocabulary = has("vocab.txt") || has("vocab.json");
        let has_tokenizer =
            has("tokenizer.json") || has("modules.json") || (has("config.json") && has_vocabulary);
        let folder =
            || (has_tokenizer && !has("saved_model.pb")).then(|| Source::folder(&self.path));
        self.source.clone().or_else(folder)
    }
}
