//! What to serve.

use std::path::PathBuf;

use inferry::ModelBuilder;
use inferry::pipeline::Pooling;

/// One model, and the name that requests know it by.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Deployment {
    /// Letters, digits, `-`, `_` and `.`.
    pub name: String,
    /// A model that [`inferry::Model::load`] takes, or a text pipeline's folder.
    pub path: PathBuf,
    /// Its threads, memory limit, rules and signature.
    pub model: ModelBuilder,
    /// For an embedder, in the place of what its folder states.
    pub pooling: Option<Pooling>,
    /// For a pipeline, in the place of what its folder states.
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
            model: ModelBuilder::default(),
            pooling: None,
            max_tokens: None,
            padding: Vec::new(),
        }
    }
}
