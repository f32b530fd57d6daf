//! Constant folding, and the memory that it may take.

use inferry_ir::{Graph, Node, Value};
use inferry_ops::{Context, Outputs};
use inferry_tensor::{Exemption, Memory};

use super::Optimizer;

/// A larger result stays an op, unless its inputs are about as large.
const LARGEST_FOLD: usize = 64 << 20;

/// A result of this size takes about as much memory as the node that it replaces.
const FREE_FOLD: usize = 1 << 10;

/// All folding together may add this much, plus [`WEIGHTS_FACTOR`] times the weights.
const BASE_GROWTH: usize = 128 << 20;

/// Bytes that become float32 grow fourfold, and so do filters that Winograd's method transforms.
const WEIGHTS_FACTOR: usize = 4;

/// Nor may it add more than one part in this many of the memory limit.
const LIMIT_PARTS: usize = 16;

/// How far folding may raise the memory that a model holds.
///
/// What it adds does not count against the limit, so it takes no room from a run.
pub(crate) struct Growth<'a> {
    memory: &'a Memory,
    start: usize,
    allowed: usize,
}

impl<'a> Growth<'a> {
    /// For a model with this many bytes of weights, which this thread optimises.
    pub(crate) fn new(memory: &'a Memory, weights: usize) -> Growth<'a> {
        let start = memory.used_by_this_thread();
        let wanted = weights.saturating_mul(WEIGHTS_FACTOR).saturating_add(BASE_GROWTH);
        Growth { memory, start, allowed: wanted.min(memory.limit() / LIMIT_PARTS) }
    }

    pub(crate) fn finish(self) -> Exemption {
        self.memory.exempt(self.memory.used_by_this_thread().saturating_sub(self.start))
    }

    fn room(&self) -> usize {
        self.start.saturating_add(self.allowed).saturating_sub(self.memory.used_by_this_thread())
    }
}

/// The outputs of a node whose inputs are all constants, of which `freed` bytes go with the node.
///
/// A node that fails is left for the run, which may never reach it, and reports it if it does.
pub(super) fn evaluate(
    node: &Node,
    graph: &Graph,
    freed: usize,
    Optimizer { registry, context, growth }: &Optimizer,
) -> Option<Outputs> {
    if !registry.get(&node.op).ok()?.is_deterministic() || node.attrs.graphs().next().is_some() {
        return None;
    }
    let mut inputs: Vec<Option<Value>> =
        node.inputs.iter().map(|id| graph[(*id)?].fact.value().cloned()).collect();
    let input_bytes: usize = inputs.iter().flatten().map(Value::size_in_bytes).sum();
    // A sixteenth more allows for the rounding of a buffer's size.
    let room = growth.room().saturating_add(freed + freed / 16 + FREE_FOLD);
    let largest = room.min(LARGEST_FOLD.max(input_bytes.saturating_mul(2)));
    let memory = context.memory.with_largest_allocation(largest);
    let (before, context) =
        (memory.used_by_this_thread(), Context { memory, ..(*context).clone() });
    let outputs = registry.bind(node).ok()?.eval(&context, &mut inputs);
    let outputs = outputs
        .inspect_err(|error| tracing::debug!(%node, %error, "left a constant unfolded"))
        .ok()?;
    let is_whole = node.outputs.iter().skip(outputs.len()).all(Option::is_none);
    (is_whole && context.memory.used_by_this_thread().saturating_sub(before) <= room)
        .then_some(outputs)
}
