//! The settings that a model is loaded with.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

#[cfg(any(feature = "checkpoint", feature = "onnx", feature = "tensorflow"))]
use inferry_import::rules::Rules;
use inferry_ir::{ErrorKind, FILE_MAGIC, Graph, Program};
use inferry_kernels::ThreadPool;
use inferry_ops::{Context, Registry};
use inferry_runtime::{Engine, Weights};
use inferry_tensor::Memory;

use crate::error::bad_input;
use crate::format::Format;
use crate::model::Loaded;
use crate::reader::{Purpose, Reader};
use crate::stopwatch::Stopwatch;
use crate::{Model, Result, Summary, padding, select};

/// Settings for loading a [`Model`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ModelBuilder {
    pool: Option<Arc<ThreadPool>>,
    unoptimized: bool,
    pub(crate) weights: Weights,
    budget: Budget,
    pub(crate) dims: BTreeMap<String, usize>,
    pub(crate) signature: Option<String>,
    pub(crate) outputs: Vec<String>,
    /// The input's name, and whether the model must have it.
    padding_mask: Option<(String, bool)>,
    keeps_unmasked: bool,
    #[cfg(any(feature = "checkpoint", feature = "onnx", feature = "tensorflow"))]
    pub(crate) rules: Option<Rules>,
    /// The framework, domain and name of each op that maps straight onto an IR op, and that op.
    #[cfg(any(feature = "checkpoint", feature = "onnx", feature = "tensorflow"))]
    pub(crate) mapped_ops: Vec<[String; 4]>,
    /// The user's own.
    pub(crate) ops: Registry,
}

/// The memory that a model draws on.
#[derive(Clone, Debug, Default)]
enum Budget {
    #[default]
    OfProcess,
    /// A limit for each model that is loaded.
    Own(usize),
    Shared(Memory),
}

impl ModelBuilder {
    /// The threads that runs use. By default, all models of a process share [`ThreadPool::global`].
    pub fn pool(self, pool: Arc<ThreadPool>) -> Self {
        ModelBuilder { pool: Some(pool), ..self }
    }

    /// A new [`pool`](Self::pool) of this many threads, the caller's included, which the models
    /// loaded with this builder and its clones share. 0 is the default pool.
    pub fn threads(self, threads: usize) -> Self {
        ModelBuilder { pool: (threads > 0).then(|| ThreadPool::new(threads).into()), ..self }
    }

    /// Whether to fold constants and fuse ops, as is the default.
    pub fn optimize(self, optimize: bool) -> Self {
        ModelBuilder { unoptimized: !optimize, ..self }
    }

    /// Rounds the constant weights of matrix products to fewer bits, which saves time and memory and
    /// costs accuracy. By default they stay as stored. [`convert`](Self::convert) saves the result.
    pub fn weights(self, weights: Weights) -> Self {
        ModelBuilder { weights, ..self }
    }

    /// The budget for the weights and all runs, which other models may share. By default, all models
    /// of a process share [`Memory::global`].
    pub fn memory(self, memory: Memory) -> Self {
        ModelBuilder { budget: Budget::Shared(memory), ..self }
    }

    /// Gives each model a [`memory`](Self::memory) of its own, of this many bytes.
    pub fn max_memory(self, bytes: usize) -> Self {
        ModelBuilder { budget: Budget::Own(bytes), ..self }
    }

    /// Fixes a named dimension of the inputs, such as `batch`. The optimiser can then do more, and
    /// runs refuse other sizes. It is an error if no input has a dimension of this name.
    pub fn dim(mut self, name: &str, size: usize) -> Self {
        self.dims.insert(name.into(), size);
        self
    }

    /// The signature to run, where a model has several.
    pub fn signature(self, key: &str) -> Self {
        ModelBuilder { signature: Some(key.into()), ..self }
    }

    /// The values to compute in the place of the model's own outputs. Inner values can be named.
    pub fn outputs(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        ModelBuilder { outputs: names.into_iter().map(Into::into).collect(), ..self }
    }

    /// Promises that outputs of batch x position x feature are not read where the input of this name
    /// is 0. They are then zeros there, and a transformer does no work on its padding.
    ///
    /// It is an error if the model has no such input of rank 2. Other outputs are not affected.
    pub fn padding_mask(self, input: &str) -> Self {
        ModelBuilder { padding_mask: Some((input.into(), true)), ..self }
    }

    /// [`padding_mask`](Self::padding_mask), for a program that also loads models without that input.
    pub fn padding_mask_if_present(self, input: &str) -> Self {
        ModelBuilder { padding_mask: Some((input.into(), false)), ..self }
    }

    /// Beside a model with a [`padding_mask`](Self::padding_mask), also prepares one that computes the
    /// padding, for [`Model::unmasked`]. The two share their weights.
    pub fn keep_unmasked(self) -> Self {
        ModelBuilder { keeps_unmasked: true, ..self }
    }

    /// The rules that models and checkpoints are imported by: usually [`Rules::builtin`] with
    /// tables added. An `.inferry` file has been imported already, so they do not concern it.
    #[cfg(any(feature = "checkpoint", feature = "onnx", feature = "tensorflow"))]
    pub fn rules(self, rules: Rules) -> Self {
        ModelBuilder { rules: Some(rules), ..self }
    }

    /// Ops of the caller's own, beside the built-in ones. Rule tables may map onto them, and an
    /// `.inferry` file that was converted with them needs them again to load.
    pub fn ops(self, ops: Registry) -> Self {
        ModelBuilder { ops, ..self }
    }

    /// Imports the ONNX op of this domain and name as `target`, which is usually one of your own
    /// [`ops`](Self::ops). Inputs and outputs pass by position, and attributes by name.
    #[cfg(feature = "onnx")]
    pub fn map_onnx_op(mut self, domain: &str, op: &str, target: &str) -> Self {
        self.mapped_ops.push(["onnx", domain, op, target].map(String::from));
        self
    }

    /// Imports the TensorFlow op of this name as `target`, which is usually one of your own
    /// [`ops`](Self::ops). Inputs and outputs pass by position, and attributes by name.
    #[cfg(feature = "tensorflow")]
    pub fn map_tensorflow_op(mut self, op: &str, target: &str) -> Self {
        self.mapped_ops.push(["tensorflow", "", op, target].map(String::from));
        self
    }

    /// Reads, checks and prepares a model: ONNX, a GraphDef, a SavedModel, an `.inferry` file, or a
    /// checkpoint's folder or `.safetensors` file.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Model> {
        let (path, memory) = (path.as_ref(), self.budget());
        let _span = tracing::info_span!("load", path = %path.display()).entered();
        let reader = Reader { settings: self, memory: &memory };
        let format = Format::of(path)?;
        self.prepare(reader.file(path, format, Purpose::Run)?, format, memory)
    }

    /// [`load`](Self::load) for the bytes of an `.inferry` or ONNX file, at any alignment.
    pub fn load_bytes(&self, bytes: &[u8]) -> Result<Model> {
        self.load_bytes_with_data(bytes, &[])
    }

    /// [`load_bytes`](Self::load_bytes) for an ONNX model with external data: the bytes of each
    /// file, by the name that the model has for it.
    pub fn load_bytes_with_data(
        &self,
        bytes: &[u8],
        external_data: &[(&str, &[u8])],
    ) -> Result<Model> {
        let (_span, memory) =
            (tracing::info_span!("load", bytes = bytes.len()).entered(), self.budget());
        self.prepare(
            Reader { settings: self, memory: &memory }.bytes(bytes, external_data)?,
            if bytes.starts_with(FILE_MAGIC) { Format::Inferry } else { Format::Onnx },
            memory,
        )
    }

    /// [`load`](Self::load) for a checkpoint whose files lie in memory or are fetched on demand.
    /// `weights` names its `.safetensors` file or its index of shards, if that is not the usual one.
    #[cfg(feature = "checkpoint")]
    pub fn load_checkpoint(
        &self,
        files: &dyn crate::checkpoint::Files,
        weights: Option<&str>,
    ) -> Result<Model> {
        let (_span, memory) = (tracing::info_span!("load").entered(), self.budget());
        self.prepare(
            Reader { settings: self, memory: &memory }.checkpoint(files, weights)?,
            Format::Checkpoint,
            memory,
        )
    }

    /// Describes a model. One that needs what is not supported is described too, not refused.
    pub fn inspect(&self, path: impl AsRef<Path>) -> Result<Summary> {
        let (path, memory) = (path.as_ref(), self.budget());
        let (format, reader) = (Format::of(path)?, Reader { settings: self, memory: &memory });
        let read = match reader.file(path, format, Purpose::Describe) {
            // The default signature can be sound where another is not.
            Err(error) if matches!(format, Format::SavedModel) => {
                reader.file(path, format, Purpose::Run).map_err(|_| error)
            }
            read => read,
        };
        let program = match read {
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                return reader.overview(path, format).ok_or(error.clone())?.refused(error);
            }
            read => read?,
        };
        let summary = Summary::of(format.name(), &program);
        if self.signature.is_none() && !select::has_default(&program.graphs) {
            return Ok(summary);
        }
        match self.prepare(program, format, memory) {
            Ok(model) => Ok(summary.with_prepared(&model)),
            Err(error) => summary.refused(error),
        }
    }

    pub(crate) fn budget(&self) -> Memory {
        match &self.budget {
            Budget::OfProcess => Memory::global(),
            Budget::Own(bytes) => Memory::new(*bytes),
            Budget::Shared(memory) => memory.clone(),
        }
    }

    pub(crate) fn engine(&self, memory: Memory) -> Result<Engine> {
        let mut registry = Cow::Borrowed(Registry::builtin());
        if !self.ops.is_empty() {
            registry.to_mut().extend(&self.ops)?;
        }
        let context =
            Context { pool: self.pool.clone().unwrap_or_else(ThreadPool::global), memory };
        Ok(Engine { registry, context, optimize: !self.unoptimized })
    }

    pub(crate) fn prepare(
        &self,
        program: Program,
        format: Format,
        memory: Memory,
    ) -> Result<Model> {
        let (start, engine) = (Stopwatch::start(), self.engine(memory)?);
        let (_, mut graph) = select::signature(program.graphs, self.signature.as_deref())?;
        select::outputs(&mut graph, &self.outputs)?;
        engine.quantize(&mut graph, self.weights)?;
        if let Some(init) = program.init {
            engine.initialize(&mut graph, init)?;
        }
        let shared = self.keeps_unmasked.then(|| engine.share_weights(&mut graph)).transpose()?;
        let plain = shared.is_some().then(|| graph.clone());
        let is_masked = self.mask_padding(&mut graph)?;
        let unmasked =
            plain.filter(|_| is_masked).map(|graph| engine.prepare(graph)).transpose()?;
        let executable = engine.prepare(graph)?;
        // What loading left in the pool has the sizes of weights, which runs seldom ask for.
        engine.context.memory.release_pool();
        let (nodes, threads) = (executable.graph().nodes.len(), engine.context.pool.threads());
        tracing::info!(nodes, threads, time = ?start.elapsed(), "prepared the model");
        let (metadata, unmasked) = (program.metadata, unmasked.map(Arc::new));
        Ok(Model::new(executable, Loaded { format, metadata, unmasked, _shared_weights: shared }))
    }

    /// Applies the padding mask, and tells whether there is one.
    fn mask_padding(&self, graph: &mut Graph) -> Result<bool> {
        let Some((mask, is_required)) = &self.padding_mask else { return Ok(false) };
        let is_masked = padding::mask_outputs(graph, mask);
        if !is_masked && *is_required {
            let names = Vec::from_iter(graph.parameters().iter().map(|&id| &graph[id].name));
            let message = format!(
                "the padding mask {mask:?} is not an input of rank 2; the inputs are {names:?}"
            );
            return Err(bad_input(message).with_input(mask));
        }
        Ok(is_masked)
    }
}
