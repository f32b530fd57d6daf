//! The settings that a model is loaded with.

use std::num::NonZero;
use std::path::Path;
use std::sync::Arc;

use inferry_ir::Program;
use inferry_kernels::ThreadPool;
use inferry_ops::Context;
use inferry_runtime::Engine;
use inferry_tensor::Memory;

use crate::format::Format;
use crate::{Model, Result, Summary, padding, select};

/// Settings for loading a [`Model`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ModelBuilder {
    threads: usize,
    unoptimized: bool,
    max_memory: Option<usize>,
    signature: Option<String>,
    outputs: Vec<String>,
    padding_mask: Option<String>,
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

    /// Reads, checks and prepares a model.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Model> {
        let (path, memory) = (path.as_ref(), self.memory());
        self.prepare(self.read(Format::of(path)?, path, &memory)?, memory)
    }

    /// Describes a model. Ops that are not supported are listed, not refused.
    pub fn inspect(&self, path: impl AsRef<Path>) -> Result<Summary> {
        let (format, memory) = (Format::of(path.as_ref())?, self.memory());
        match self.read(format, path.as_ref(), &memory) {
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

    fn read(&self, format: Format, path: &Path, memory: &Memory) -> Result<Program> {
        format.read(path, self.signature.as_deref(), &self.outputs, memory)
    }

    fn memory(&self) -> Memory {
        self.max_memory.map_or_else(Memory::default, Memory::new)
    }

    fn prepare(&self, program: Program, memory: Memory) -> Result<Model> {
        let threads = NonZero::new(self.threads)
            .or(std::thread::available_parallelism().ok())
            .map_or(1, NonZero::get);
        let context = Context { pool: Arc::new(ThreadPool::new(threads)), memory };
        let engine = Engine { context, optimize: !self.unoptimized, ..Engine::default() };
        let mut graph = select::signature(program.graphs, self.signature.as_deref())?;
        if !self.outputs.is_empty() {
            select::outputs(&mut graph, &self.outputs)?;
        }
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
