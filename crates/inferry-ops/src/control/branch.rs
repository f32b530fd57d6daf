//! If and Case.

use inferry_ir::{Dim, Fact, Graph, Value, ValueType};

use super::{is_true, is_truthy, take_inputs};
use crate::error::invalid;
use crate::{Call, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        "If(cond, args...) -> (outputs...) {then_branch: graph, else_branch: graph, truthy: int = 0}",
        |site| joined_outputs(site, &[site.attr("then_branch"), site.attr("else_branch")]),
        eval_if,
    );
    ops.add(
        "Case(index, args...) -> (outputs...) {branches: graphs}",
        |site| joined_outputs(site, &Vec::from_iter(site.attr::<&[Graph]>("branches"))),
        eval_case,
    );
}

fn eval_if(call: &mut Call) -> Result<Vec<Value>> {
    let cond = call.take(0)?;
    let holds =
        if call.attr("truthy") { is_truthy(&cond, call.memory())? } else { is_true(&cond)? };
    let args = take_inputs(call, 1)?;
    call.run_subgraph(if holds { "then_branch" } else { "else_branch" }, 0, args)
}

/// An index that is out of range runs the last branch.
fn eval_case(call: &mut Call) -> Result<Vec<Value>> {
    let count = call.attr::<&[Graph]>("branches").len();
    let last = count.checked_sub(1).ok_or_else(|| invalid!("there is no branch to run"))?;
    let branch = usize::try_from(call.int(0)?).map_or(last, |index| index.min(last));
    let args = take_inputs(call, 1)?;
    call.run_subgraph("branches", branch, args)
}

/// What holds for each output whichever branch runs. Contents are left out, because a node whose
/// results are all known would not run, and a branch may be there to fail.
fn joined_outputs(site: &Site, branches: &[&Graph]) -> Vec<Fact> {
    let joined = |position: usize| {
        let types = branches.iter().map(|graph| match graph.outputs.get(position) {
            Some(output) => graph[output.value].fact.value_type().clone(),
            None => ValueType::Unknown,
        });
        types.reduce(|a, b| join(&a, &b)).unwrap_or_default().into()
    };
    (0..site.output_count()).map(joined).collect()
}

pub(super) fn join(a: &ValueType, b: &ValueType) -> ValueType {
    use ValueType::{Optional, Sequence, Tensor, Unknown};
    match (a, b) {
        (Tensor { dtype, shape }, Tensor { dtype: other_dtype, shape: other_shape }) => Tensor {
            dtype: dtype.filter(|_| dtype == other_dtype),
            shape: shape.as_ref().zip(other_shape.as_ref()).and_then(|(a, b)| join_dims(a, b)),
        },
        (Sequence(a), Sequence(b)) => Sequence(Box::new(join(a, b))),
        (Optional(a), Optional(b)) => Optional(Box::new(join(a, b))),
        _ => Unknown,
    }
}

fn join_dims(a: &[Dim], b: &[Dim]) -> Option<Vec<Dim>> {
    let join = |(a, b): (&Dim, &Dim)| if a == b { a.clone() } else { Dim::unknown() };
    (a.len() == b.len()).then(|| a.iter().zip(b).map(join).collect())
}
