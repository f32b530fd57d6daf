//! Scan outputs: one tensor from each turn of a loop, stacked at its end.

use inferry_ir::{Dim, Fact, Graph, Value, ValueType};
use inferry_tensor::{Appender, Memory, Shape, Tensor};

use crate::error::{ensure, invalid};
use crate::layout::stack_tensors;
use crate::{Call, Registry, Result, args};

/// What the turns so far gave for one output.
#[derive(Clone, Default)]
pub(super) struct Column(Vec<Tensor>);

impl Column {
    pub(super) fn push(&mut self, value: &Value, memory: &Memory) -> Result<()> {
        let item = value.tensor()?;
        if let Some(first) = self.0.first() {
            ensure!(
                item.dtype() == first.dtype() && item.shape() == first.shape(),
                "a scan output must keep its type and shape, but turns from {} into {}",
                ValueType::of(&first.clone().into()),
                ValueType::of(value)
            );
        }
        // The stacked result has to fit too, and turns may share one tensor that is counted once.
        memory.check(self.0.len() + 1, item.size_in_bytes() + size_of::<Tensor>())?;
        self.0.push(item.clone());
        Ok(())
    }

    pub(super) fn items(&self) -> &[Tensor] {
        &self.0
    }

    pub(super) fn stack(mut self, axis: i64, reverse: bool, call: &Call) -> Result<Tensor> {
        if reverse {
            self.0.reverse();
        }
        stack_tensors(call, &Vec::from_iter(&self.0), axis)
    }
}

/// What is known of the body's output at `position` once it is stacked along `axis`.
pub(super) fn stacked_fact(body: &Graph, position: usize, axis: i64) -> Fact {
    let Some(output) = body.outputs.get(position) else { return Fact::default() };
    let item = &body[output.value].fact;
    let dims = item.shape().and_then(|dims| {
        // A symbol of the body means nothing outside it.
        let mut dims =
            Vec::from_iter(dims.iter().map(|d| d.size().map_or_else(Dim::unknown, Dim::of)));
        dims.insert(args::from_either_end(axis, dims.len() + 1)?, Dim::unknown());
        Some(dims)
    });
    Fact::partial(item.dtype(), dims)
}

/// The scan outputs of a body that never ran, whose types come from the shape rules.
pub(super) struct Unrun<'a> {
    body: &'a Graph,
    facts: Vec<Fact>,
}

impl<'a> Unrun<'a> {
    /// `inputs` are the types that a first turn would have been given.
    pub(super) fn new(body: &'a Graph, inputs: impl Iterator<Item = ValueType>) -> Unrun<'a> {
        let mut facts = Vec::from_iter(body.values.iter().map(|info| info.fact.clone()));
        for (id, value_type) in body.inputs.iter().zip(inputs) {
            facts[id.index()] = value_type.into();
        }
        for node in &body.nodes {
            let Ok(op) = Registry::builtin().bind(node) else { continue };
            let known = node.inputs.iter().map(|id| id.map(|id| &facts[id.index()]));
            for (id, fact) in node.outputs.iter().zip(op.infer(&Vec::from_iter(known))) {
                if let Some(id) = id {
                    facts[id.index()] = fact;
                }
            }
        }
        Unrun { body, facts }
    }

    /// A stack of none of the body's output at `position`. Sizes that nothing tells are 0.
    pub(super) fn stack(&self, call: &Call, position: usize, axis: i64) -> Result<Tensor> {
        let output = &self.body.outputs[position];
        let sources =
            [&self.facts[output.value.index()], &self.body[output.value].fact, &output.declared];
        let dtype = sources.iter().find_map(|fact| fact.dtype()).ok_or_else(|| {
            invalid!("the body never runs, and does not declare the type of {:?}", output.name)
        })?;
        let shapes = || sources.iter().filter_map(|fact| fact.shape());
        let mut shape = Shape::from_slice(&[0]);
        if let Some(rank) = shapes().next().map(<[Dim]>::len) {
            let size = |at: usize| {
                shapes().filter(|dims| dims.len() == rank).find_map(|dims| dims[at].size())
            };
            shape = (0..rank).map(|at| size(at).unwrap_or(0)).collect();
            shape.insert(args::axis(axis, rank + 1)?, 0);
        }
        Ok(Appender::new(call.memory(), dtype, shape)?.finish()?)
    }
}
