//! The settings that a model is loaded with.

use std::borrow::Cow;
use std::num::NonZero;
use std::path::Path;
use std::sync::Arc;

#[cfg(any(feature = "onnx", feature = "tensorflow"))]
use inferry_import::rules::Rules;
use inferry_ir::Program;
use inferry_kernels::ThreadPool;
use inferry_ops::{Context, Registry};
use inferry_runtime::Engine;
use inferry_tensor::Memory;

use crate::format::Format;
use crate::reader::{Purpose, Reader};
use crate::{Model, Result, Summary, padding, select};

/// Settings for loading a [`Model`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ModelBuilder {
    threads: usize,
    unoptimized: bool,
    max_memory: Option<usize>,
    pub(crate) signature: Option<String>,
    pub(crate) outputs: Vec<String>,
    padding_mask: Option<String>,
    #[cfg(any(feature = "onnx", feature = "tensorflow"))]
    pub(crate) rules: Option<Rules>,
    /// The user's own.
    pub(crate) ops: Registry,
}

impl ModelBuilder {
    /// The threads that a run uses, the caller's included. The default, 0, is one for each core.
    pub fn threads(self, threads: usize) -> Self {
        ModelBuilder { threads, ..self }
    }

    /// Whether to fold constants and fuse ops, as is the default.
    pub fn optimize(self, optimize: bool) -> Self {
        ModelBuilder { unoptimized: !optimize, ..self }
    }

    /// The bytes that the weights and all runs may hold together. The default is the machine's or
    /// the container's memory.
    pub fn max_memory(self, bytes: usize) -> Self {
        ModelBuilder { max_memory: Some(bytes), ..self }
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
    /// It has no effect on a model without that input, or on other outputs.
    pub fn padding_mask(self, input: &str) -> Self {
        ModelBuilder { padding_mask: Some(input.into()), ..self }
    }

    /// The rules that ONNX and TensorFlow models are imported by: usually [`Rules::builtin`] with
    /// tables added. An `.inferry` file has been imported already, so they do not concern it.
    #[cfg(any(feature = "onnx", feature = "tensorflow"))]
    pub fn rules(self, rules: Rules) -> Self {
        ModelBuilder { rules: Some(rules), ..self }
    }

    /// Ops of the caller's own, beside the built-in ones. Rule tables may map onto them, and an
    /// `.inferry` file that was converted with them needs them again to load.
    pub fn ops(self, ops: Registry) -> Self {
        ModelBuilder { ops, ..self }
    }

    /// Reads, checks and prepares a model: ONNX, a GraphDef, a SavedModel or an `.inferry` file.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Model> {
        let (path, memory) = (path.as_ref(), self.memory());
        let reader = Reader { settings: self, memory: &memory };
        self.prepare(reader.file(path, Format::of(path)?, Purpose::Run)?, memory)
    }

    /// [`load`](Self::load) for the bytes of an `.inferry` or ONNX file, at any alignment.
    pub fn load_bytes(&self, bytes: &[u8]) -> Result<Model> {
        let memory = self.memory();
        self.prepare(Reader { settings: self, memory: &memory }.bytes(bytes)?, memory)
    }

    /// Describes a model. Ops that are not supported are listed, not refused.
    pub fn inspect(&self, path: impl AsRef<Path>) -> Result<Summary> {
        let (path, memory) = (path.as_ref(), self.memory());
        let (format, reader) = (Format::of(path)?, Reader { settings: self, memory: &memory });
        let read = match reader.file(path, format, Purpose::Describe) {
            // The default signature can be sound where another is not.
            Err(error) if matches!(format, Format::SavedModel) => {
                reader.file(path, format, Purpose::Run).map_err(|_| error)
            }
            read => read,
        };
        match read {
            Ok(program) if self.signature.is_none() && !select::has_default(&program.graphs) => {
                Ok(Summary::of(format.name(), &program))
            }
            Ok(program) => {
                let summary = Summary::of(format.name(), &program);
                Ok(summary.with_prepared(&self.prepare(program, memory)?))
            }
            Err(error) if !error.missing_ops().is_empty() => {
                Ok(Summary::refused(format.name(), error.missing_ops()))
            }
            Err(error) => Err(error),
        }
    }

    pub(crate) fn memory(&self) -> Memory {
        self.max_memory.map_or_else(Memory::default, Memory::new)
    }

    pub(crate) fn prepare(&self, program: Program, memory: Memory) -> Result<Model> {
        let threads = NonZero::new(self.threads)
            .or(std::thread::available_parallelism().ok())
            .map_or(1, NonZero::get);
        let mut registry = Cow::Borrowed(Registry::builtin());
        if !self.ops.is_empty() {
            registry.to_mut().extend(&self.ops)?;
        }
        let context = Context { pool: Arc::new(ThreadPool::new(threads)), memory };
        let engine = Engine { registry, context, optimize: !self.unoptimized };
        let (_, mut graph) = select::signature(program.graphs, self.signature.as_deref())?;
        select::outputs(&mut graph, &self.outputs)?;
        if let Some(mask) = &self.padding_mask {
            padding::mask_outputs(&mut graph, mask);
        }
        if let Some(init) = program.init {
            engine.initialize(&mut graph, init)?;
        }
        let executable = engine.prepare(graph)?;
        // What loading left in the pool has the sizes of weights, which runs seldom ask for.
        engine.context.memory.release_pool();
        Ok(Model::new(executable))
    }
}
