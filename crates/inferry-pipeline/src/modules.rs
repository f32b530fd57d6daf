//! The steps that a sentence-transformers model lists in `modules.json`, and their settings.

use inferry_model::Port;
use ndarray::{Array1, ArrayView2};
use serde_json::{Map, Value};

use crate::dense::Dense;
use crate::graph::Head;
use crate::{Pooling, Result, error};
use inferry_source::{ListedModule, Store};

/// The floor under a length that is divided by, as in PyTorch's `normalize`.
const LEAST_NORM: f32 = 1e-12;

/// What follows an embedder's transformer.
pub(crate) struct Modules {
    /// What the names of the transformer's files start with.
    pub(crate) transformer_prefix: String,
    /// The modes whose results are joined end to end.
    pub(crate) pooling: Vec<Pooling>,
    /// Whether the list has a Pooling module, and so tells all that follows the transformer.
    is_listed: bool,
    /// Whether the caller chose the pooling.
    is_chosen: bool,
    /// Whether a prompt's tokens are pooled with the text's.
    pub(crate) include_prompt: bool,
    steps: Vec<PostProcess>,
}

enum PostProcess {
    Dense(Box<Dense>),
    Normalize,
}

impl Modules {
    /// Reads the list. `pooling` takes the place of the model's own modes.
    pub(crate) fn read(store: &Store, pooling: Option<Pooling>) -> Result<Modules> {
        let mut modules = Modules {
            transformer_prefix: String::new(),
            pooling: pooling.into_iter().collect(),
            is_listed: false,
            is_chosen: pooling.is_some(),
            include_prompt: true,
            steps: Vec::new(),
        };
        for (position, entry) in ListedModule::list(store)?.iter().enumerate() {
            match (position, entry.name()) {
                (0, Some("Transformer")) => modules.transformer_prefix = entry.prefix(),
                (1, Some("Pooling")) => modules.read_pooling(store, &entry.prefix())?,
                (2.., Some("Dense")) => {
                    check_operands(entry, store)?;
                    modules
                        .steps
                        .push(PostProcess::Dense(Box::new(Dense::load(store, &entry.prefix())?)));
                }
                (2.., Some("Normalize")) => {
                    check_operands(entry, store)?;
                    modules.steps.push(PostProcess::Normalize);
                }
                _ => {
                    let possible = "Transformer, then Pooling, then Dense and Normalize";
                    return Err(entry.refusal(store, position, possible));
                }
            }
        }
        Ok(modules)
    }

    /// Which of a graph's outputs the vector comes from. Where the list and the token vectors are
    /// both there, they are what sentence-transformers runs, whatever else the graph gives.
    pub(crate) fn head(&self, outputs: &[Port]) -> Result<Head> {
        let can_pool = !self.pooling.is_empty();
        if !Head::SentenceEmbedding.is_among(outputs) {
            return if can_pool {
                Ok(Head::TokenVectors)
            } else {
                Err(error::pooling_not_stated())
            };
        }
        if self.is_listed && can_pool && Head::TokenVectors.is_among(outputs) {
            return Ok(Head::TokenVectors);
        }
        if self.is_chosen {
            return Err(error::bad_input(
                "the graph gives its own sentence_embedding, so there is no pooling to choose"
                    .into(),
            ));
        }
        Ok(Head::SentenceEmbedding)
    }

    /// Leaves only what is still to do after a graph's own `sentence_embedding` of length `width`.
    /// That is the result of every module, but normalising twice is harmless, and some exports
    /// leave it out.
    pub(crate) fn after_graph(mut self, width: usize) -> Result<Modules> {
        let last_dense = self.steps.iter().rev().find_map(|step| match step {
            PostProcess::Dense(dense) => Some(dense.out_features()),
            PostProcess::Normalize => None,
        });
        if let Some(stated) = last_dense.filter(|stated| *stated != width) {
            return Err(error::invalid(format!(
                "the graph's sentence_embedding has {width} values, but the last Dense module gives {stated}"
            )));
        }
        let last = self.steps.pop().filter(|step| matches!(step, PostProcess::Normalize));
        // The vector is the first and only row of a text's output.
        Ok(Modules { pooling: vec![Pooling::Cls], steps: last.into_iter().collect(), ..self })
    }

    fn read_pooling(&mut self, store: &Store, prefix: &str) -> Result<()> {
        let file = format!("{prefix}config.json");
        let config: Map<String, Value> = store.json(&file)?.unwrap_or_default();
        self.is_listed = true;
        self.include_prompt = config.get("include_prompt").is_none_or(|include| include != false);
        if self.pooling.is_empty() {
            self.pooling = pooling_modes(store, &file, &config)?;
        }
        Ok(())
    }

    pub(crate) fn normalizes(&self) -> bool {
        matches!(self.steps.last(), Some(PostProcess::Normalize))
    }

    /// The length of the result for token vectors of length `width`.
    pub(crate) fn dimension(&self, width: usize) -> Result<usize> {
        let pooled = width.saturating_mul(self.pooling.len());
        self.steps.iter().try_fold(pooled, |input, step| match step {
            PostProcess::Dense(dense) => dense.dimension(input),
            PostProcess::Normalize => Ok(input),
        })
    }

    /// One text's vector. The first `skipped` tokens are not pooled.
    pub(crate) fn apply(&self, tokens: ArrayView2<'_, f32>, skipped: usize) -> Array1<f32> {
        let pooled = self.pooling.iter().flat_map(|mode| mode.apply(tokens, skipped)).collect();
        self.steps.iter().fold(pooled, |vector: Array1<f32>, step| match step {
            PostProcess::Dense(dense) => dense.apply(vector),
            PostProcess::Normalize => {
                let norm = vector.dot(&vector).sqrt().max(LEAST_NORM);
                vector / norm
            }
        })
    }
}

/// Refuses a step that works on something other than the pooled vector.
fn check_operands(entry: &ListedModule, store: &Store) -> Result<()> {
    let file = format!("{}config.json", entry.prefix());
    let config: Value = store.json(&file)?.unwrap_or_default();
    for key in ["module_input_name", "module_output_name"] {
        if !config[key].is_null() && config[key] != "sentence_embedding" {
            return Err(error::unsupported(format!(
                "{file} in {store}: {key} is {}; only sentence_embedding can be run",
                config[key]
            )));
        }
    }
    Ok(())
}

/// A configuration names its modes in `pooling_mode`, or has a boolean for each.
fn pooling_modes(store: &Store, file: &str, config: &Map<String, Value>) -> Result<Vec<Pooling>> {
    let named = |name: &Value| match name {
        Value::String(name) => name.parse(),
        other => Err(store.malformed(file, format!("{other} is not the name of a pooling mode"))),
    };
    match config.get("pooling_mode") {
        None | Some(Value::Null) => {}
        Some(Value::Array(names)) => return names.iter().map(named).collect(),
        Some(name) => return Ok(vec![named(name)?]),
    }
    for (key, value) in config.iter().filter(|(key, _)| key.starts_with("pooling_mode_")) {
        let known = Pooling::ALL.iter().any(|mode| mode.switch() == key);
        if !(value == false || known && value == true) {
            return Err(error::unsupported(format!(
                "{file} in {store}: {key} = {value} is not a pooling mode that can be run"
            )));
        }
    }
    let is_on = |mode: &Pooling| config.get(mode.switch()).is_some_and(|on| on == true);
    Ok(Pooling::ALL.into_iter().filter(is_on).collect())
}
