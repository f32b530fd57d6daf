//! What an op sees when it runs.

use std::cell::Cell;
use std::sync::Arc;

use inferry_ir::{Signature, Value};
use inferry_kernels::ThreadPool;
use inferry_tensor::{DType, Memory, Shape, Tensor};
use smallvec::SmallVec;

use crate::error::{ensure, invalid, unsupported};
use crate::{Attributes, Error, FromAttr, Result};

/// The threads and memory that ops work with.
#[derive(Clone)]
pub struct Context {
    /// The threads that kernels split their work over.
    pub pool: Arc<ThreadPool>,
    /// Where results are allocated.
    pub memory: Memory,
}

impl Default for Context {
    /// The caller's thread, and all the machine's memory.
    fn default() -> Context {
        Context { pool: Arc::new(ThreadPool::new(1)), memory: Memory::default() }
    }
}

/// Runs a node's subgraphs. The executor supplies it.
pub trait Subgraphs {
    /// Runs the graph at `index` in the attribute `attr`. `inputs` end with the captured values.
    fn run(&self, attr: &str, index: usize, inputs: Vec<Value>) -> Result<Vec<Value>>;
}

/// One evaluation of a node. It owns the inputs, so an op may take one and write over it.
pub struct Call<'a> {
    pub(crate) attrs: Attributes<'a>,
    pub(crate) inputs: &'a mut [Option<Value>],
    /// The inputs that are not in `inputs`, because they are the same in every run. Runs on other
    /// threads share them, so they are cloned only for an op that takes one.
    pub(crate) constants: &'a [Option<Value>],
    pub(crate) wanted: &'a [bool],
    pub(crate) context: &'a Context,
    pub(crate) subgraphs: Option<&'a dyn Subgraphs>,
    pub(crate) flops: Cell<u64>,
}

impl<'a> Call<'a> {
    /// The node's attributes.
    pub fn attrs(&self) -> Attributes<'a> {
        self.attrs
    }

    /// One attribute; see [`Attributes::get`].
    pub fn attr<T: FromAttr<'a>>(&self, name: &str) -> T {
        self.attrs.get(name)
    }

    /// Where to allocate results.
    pub fn memory(&self) -> &'a Memory {
        &self.context.memory
    }

    /// The threads to work on.
    pub fn pool(&self) -> &'a ThreadPool {
        &self.context.pool
    }

    /// The number of the node's inputs, counting those left out.
    pub fn input_count(&self) -> usize {
        self.inputs.len()
    }

    /// The number of the node's outputs, counting those not wanted.
    pub fn output_count(&self) -> usize {
        self.wanted.len()
    }

    /// Whether anything reads this output. An op need not return those after the last wanted one.
    pub fn wants(&self, index: usize) -> bool {
        self.wanted.get(index).is_some_and(|wanted| *wanted)
    }

    /// Whether the input at this position is given.
    pub fn has(&self, index: usize) -> bool {
        self.find(index).is_some()
    }

    /// An input of any sort.
    pub fn value(&self, index: usize) -> Result<&Value> {
        self.find(index).ok_or_else(|| self.missing(index))
    }

    /// Takes an input of any sort. If this node is its last reader, nothing else holds it.
    pub fn take_value(&mut self, index: usize) -> Result<Value> {
        self.inputs
            .get_mut(index)
            .and_then(Option::take)
            .map_or_else(|| self.value(index).cloned(), Ok)
    }

    /// An input that must be a tensor.
    pub fn tensor(&self, index: usize) -> Result<&Tensor> {
        let value = self.value(index)?;
        value.as_tensor().ok_or_else(|| self.not_a_tensor(index, value))
    }

    /// Takes an input that must be a tensor, so that [`Tensor::try_into_mut`] can succeed.
    pub fn take(&mut self, index: usize) -> Result<Tensor> {
        match self.take_value(index)? {
            Value::Tensor(tensor) => Ok(tensor),
            other => Err(self.not_a_tensor(index, &other)),
        }
    }

    /// An optional input that is a tensor if given.
    pub fn optional(&self, index: usize) -> Result<Option<&Tensor>> {
        self.has(index).then(|| self.tensor(index)).transpose()
    }

    /// The inputs from `first` on, which must all be tensors.
    pub fn tensors(&self, first: usize) -> Result<SmallVec<[&Tensor; 8]>> {
        (first..self.inputs.len()).map(|index| self.tensor(index)).collect()
    }

    /// An input of any integer type, as int64. It shares the input's elements if it can.
    pub fn indices(&self, index: usize) -> Result<Tensor> {
        let tensor = self.tensor(index)?;
        ensure!(
            tensor.dtype().is_integer(),
            "{} must hold integers, found {}",
            self.name(index),
            tensor.dtype()
        );
        Ok(tensor.cast(DType::I64, self.memory())?)
    }

    /// The elements of an input that holds a few integers, such as axes.
    pub fn ints(&self, index: usize) -> Result<SmallVec<[i64; 8]>> {
        Ok(self.indices(index)?.as_slice()?.into())
    }

    /// [`ints`](Self::ints) of an optional input.
    pub fn optional_ints(&self, index: usize) -> Result<Option<SmallVec<[i64; 8]>>> {
        self.has(index).then(|| self.ints(index)).transpose()
    }

    /// An input that holds one integer.
    pub fn int(&self, index: usize) -> Result<i64> {
        self.indices(index)?.item().map_err(|_| self.not_single(index))
    }

    /// The axis in an optional input, or else in the attribute `axis`.
    pub(crate) fn axis(&self, index: usize) -> Result<i64> {
        if self.has(index) { self.int(index) } else { Ok(self.attr("axis")) }
    }

    /// An input that holds one number of any type.
    pub fn float(&self, index: usize) -> Result<f64> {
        self.tensor(index)?
            .cast(DType::F64, self.memory())?
            .item()
            .map_err(|_| self.not_single(index))
    }

    /// An input that holds sizes, none of them negative.
    pub fn sizes(&self, index: usize) -> Result<Shape> {
        let ints = self.ints(index)?;
        if ints.iter().any(|&size| size < 0) {
            return Err(invalid!("{} is {ints:?}, but no size can be negative", self.name(index)));
        }
        let sizes: Option<Shape> = ints.iter().map(|&size| size.try_into().ok()).collect();
        sizes.ok_or_else(|| {
            invalid!("{} is {ints:?}, but sizes have {} bits here", self.name(index), usize::BITS)
        })
    }

    /// Runs a subgraph of this node; see [`Subgraphs::run`].
    pub fn run_subgraph(&self, attr: &str, index: usize, inputs: Vec<Value>) -> Result<Vec<Value>> {
        self.subgraphs
            .ok_or_else(|| unsupported!("subgraphs need an executor"))?
            .run(attr, index, inputs)
    }

    /// Tells the profiler of `count` multiplications and as many additions.
    pub fn count_multiply_adds(&self, count: usize) {
        self.flops.set(self.flops.get().saturating_add((count as u64).saturating_mul(2)));
    }

    /// How a message names an input.
    pub fn name(&self, index: usize) -> String {
        let Signature { inputs, .. } = self.attrs.signature;
        match inputs.get(index) {
            Some(param) => format!("input {:?}", param.name),
            None => format!("input {index}"),
        }
    }

    fn find(&self, index: usize) -> Option<&Value> {
        self.inputs.get(index)?.as_ref().or_else(|| self.constants.get(index)?.as_ref())
    }

    fn missing(&self, index: usize) -> Error {
        invalid!("{} is missing", self.name(index))
    }

    fn not_a_tensor(&self, index: usize, value: &Value) -> Error {
        invalid!("{} must be a tensor, found {}", self.name(index), value.kind())
    }

    fn not_single(&self, index: usize) -> Error {
        let shape = self.tensor(index).map_or(&[][..], Tensor::shape);
        invalid!("{} must hold one element, found shape {shape:?}", self.name(index))
    }
}
