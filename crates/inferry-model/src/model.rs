//! A loaded model.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use inferry_ir::{Graph, Metadata, Value};
use inferry_runtime::{Decoder, Executable, Port, RunOptions};
use inferry_tensor::{Exemption, Loans, Memory, Tensor};

use crate::{Format, Input, ModelBuilder, Outputs, Result};

/// A model that is ready to run. It is `Send + Sync`, runs through `&self`, and its clones share it.
#[derive(Clone)]
pub struct Model {
    pub(crate) executable: Arc<Executable>,
    loaded: Arc<Loaded>,
    output_names: Arc<[String]>,
}

/// What a load gives besides the executable.
pub(crate) struct Loaded {
    pub(crate) format: Format,
    pub(crate) metadata: Metadata,
    pub(crate) unmasked: Option<Arc<Executable>>,
    pub(crate) _shared_weights: Option<Exemption>,
}

impl Model {
    /// Loads a model with the default settings.
    pub fn load(path: impl AsRef<Path>) -> Result<Model> {
        Model::builder().load(path)
    }

    /// Loads an `.inferry` or ONNX file from memory, such as one from `include_bytes!`.
    pub fn from_bytes(bytes: &[u8]) -> Result<Model> {
        Model::builder().load_bytes(bytes)
    }

    /// The default settings, to change before loading.
    pub fn builder() -> ModelBuilder {
        ModelBuilder::default()
    }

    pub(crate) fn new(executable: Executable, loaded: Loaded) -> Model {
        let output_names = executable.outputs().iter().map(|port| port.name.clone()).collect();
        Model { executable: executable.into(), loaded: loaded.into(), output_names }
    }

    /// The kind of file that it was loaded from.
    pub fn format(&self) -> Format {
        self.loaded.format
    }

    /// The model that [`ModelBuilder::keep_unmasked`] has kept, or else this one.
    pub fn unmasked(&self) -> Model {
        let executable = self.loaded.unmasked.as_ref().unwrap_or(&self.executable).clone();
        Model { executable, ..self.clone() }
    }

    /// What the model's file says about it: its producer, opsets and properties.
    pub fn metadata(&self) -> &Metadata {
        &self.loaded.metadata
    }

    /// The inputs, with their types and named dimensions.
    pub fn inputs(&self) -> &[Port] {
        self.executable.inputs()
    }

    /// The outputs, in the order that a run gives them.
    pub fn outputs(&self) -> &[Port] {
        self.executable.outputs()
    }

    /// The graph that runs, with the types and shapes that were inferred for its values.
    pub fn graph(&self) -> &Graph {
        self.executable.graph()
    }

    /// That graph in Graphviz's language, with types and shapes on its edges.
    pub fn to_dot(&self) -> String {
        self.executable.to_dot()
    }

    /// The memory that holds the weights and each run's values.
    pub fn memory(&self) -> &Memory {
        &self.executable.context().memory
    }

    /// The threads that runs use, the caller's included.
    pub fn threads(&self) -> usize {
        self.executable.context().pool.threads()
    }

    /// Whether the model takes statistics over a whole batch, as dynamic quantisation does. A row's
    /// result then depends on its neighbours and on padding, so run rows one by one if it must not.
    pub fn mixes_rows(&self) -> bool {
        self.executable.mixes_rows()
    }

    /// Whether it is proved that each row of the outputs depends only on that row of the inputs, so
    /// that inputs may be joined along their first dimension. `false` proves nothing, and is the
    /// answer without optimisation.
    pub fn has_independent_rows(&self) -> bool {
        self.executable.has_independent_rows()
    }

    /// Whether it is proved that each row of a padded batch gives what it would give alone, without
    /// its padding. Each input is batch x position x ..., and is padded after the row's length.
    ///
    /// It holds for a transformer that masks its padding, and not for a network that convolves along
    /// the tokens. Only the masks and positions are computed to find out. `false` proves nothing,
    /// and is the answer without optimisation.
    pub fn ignores_padding(&self, inputs: &[(impl AsRef<str>, Tensor)], lengths: &[usize]) -> bool {
        self.executable.ignores_padding(inputs, lengths)
    }

    /// This language model as a [`Decoder`], for sequences of up to `context_length` tokens. The two
    /// share their weights.
    pub fn decoder(&self, context_length: usize) -> Result<Decoder> {
        Decoder::new(self.executable.clone(), context_length)
    }

    /// Computes the outputs from inputs given by name. Each is anything that makes an [`Input`], and
    /// [`inputs!`](crate::inputs) mixes several kinds.
    pub fn run<'a>(
        &self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Input<'a>>)>,
    ) -> Result<Outputs> {
        self.run_with(inputs, &RunOptions::default())
    }

    /// [`run`](Self::run), with a deadline, a way to cancel, or a profile.
    pub fn run_with<'a>(
        &self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Input<'a>>)>,
        options: &RunOptions,
    ) -> Result<Outputs> {
        let (names, inputs): (Vec<_>, Vec<_>) =
            inputs.into_iter().map(|(name, input)| (name, input.into())).unzip();
        let names = Vec::from_iter(names.iter().map(AsRef::as_ref));
        Ok(Outputs::new(self.output_names.clone(), self.compute(&names, inputs, options)?))
    }

    /// No result may keep a borrowed input, as that of a Reshape would.
    fn compute(
        &self,
        names: &[&str],
        inputs: Vec<Input<'_>>,
        options: &RunOptions,
    ) -> Result<Vec<Value>> {
        let unborrowed = |values: Vec<Value>| -> Result<Vec<Value>> {
            values.into_iter().map(|value| value.unborrowed(self.memory())).collect()
        };
        let run = |values: Vec<Value>| self.executable.run(names.iter().zip(values), options);
        let borrows = inputs.iter().any(Input::is_borrowed);
        Loans::scope(|loans| {
            let lend = |inputs: Vec<_>| -> Result<Vec<Value>> {
                names
                    .iter()
                    .zip(inputs)
                    .map(|(name, input)| Input::into_value(input, name, loans))
                    .collect()
            };
            if !borrows {
                return run(lend(inputs)?);
            }
            let outputs = unborrowed(run(lend(inputs.clone())?)?)?;
            if loans.are_returned() {
                return Ok(outputs);
            }
            // A result of a rare kind, such as a map, holds an input where it cannot be replaced.
            drop(outputs);
            run(unborrowed(lend(inputs)?)?)
        })
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model")
            .field("inputs", &self.inputs())
            .field("outputs", &self.outputs())
            .finish()
    }
}
