//! Ops that exporters spell out in steps which lose accuracy or fail at some values.

use std::f32::consts::PI;

use inferry_ir::{Node, ValueId};
use inferry_tensor::{DType, Memory, Tensor};

use crate::optimize::editor::{Editor, Rewrite};
use crate::optimize::pattern::{self, either_way, of, operands};

/// `d - log(sum(exp(d)))` for `d = x - max(x)`.
///
/// Spelled out, the sum rounds to 1 when one class is nearly certain, and its logarithm loses
/// every digit.
pub(super) fn log_softmax(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let [shifted, log] = operands(of(node, "Sub")?)?;
    let (powers, axis) =
        reduction(graph.made_by(graph.made_by(log, "Log")?.input(0)?, "ReduceSum")?, graph)?;
    let [x, max] = operands(graph.made_by(shifted, "Sub")?)?;
    let fits = graph.made_by(powers, "Exp")?.input(0)? == shifted
        && reduction(graph.made_by(max, "ReduceMax")?, graph)? == (x, axis);
    fits.then(|| Rewrite::Node(pattern::node("LogSoftmax", [x]).with("axis", axis)))
}

/// The input and the axis of a reduction that keeps its one axis.
fn reduction(node: &Node, graph: &Editor) -> Option<(ValueId, i64)> {
    let [input, axes] = operands(node)?;
    let [axis] = graph.fact(axes).ints()?[..] else { return None };
    node.attrs.get("keepdims").is_none_or(|keep| *keep == true.into()).then_some((input, axis))
}

/// `where(x < 0, where(y > 0, a + pi, a - pi), a)` for `a = atan(y / x)`, as PyTorch exports `atan2`.
///
/// Spelled out, it is NaN at the origin, and has the wrong sign where x or y is one of the zeros.
pub(super) fn atan2(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let [is_left, turned, angle] = operands(of(node, "Where")?)?;
    let [y, x] = operands(graph.made_by(graph.made_by(angle, "Atan")?.input(0)?, "Div")?)?;
    let [is_up, above, below] = operands(graph.made_by(turned, "Where")?)?;
    let is = |id, expected: f32| is_scalar(graph, id, angle, expected);
    let compares = |id, op, subject| {
        let operands = graph.made_by(id, op).and_then(operands);
        operands.is_some_and(|[left, zero]| left == subject && is(zero, 0.0))
    };
    let adds = |id, term| {
        let sum = either_way(graph.producer(id)?, "Add", |a, b| {
            (a == angle && is(b, term)).then_some(())
        });
        sum.or_else(|| {
            let [a, b] = operands(graph.made_by(id, "Sub")?)?;
            (a == angle && is(b, -term)).then_some(())
        })
    };
    adds(above, PI).and(adds(below, -PI))?;
    let fits = compares(is_left, "Less", x)
        && (compares(is_up, "Greater", y) || compares(is_up, "GreaterOrEqual", y));
    fits.then(|| Rewrite::Node(pattern::node("Atan2", [y, x])))
}

/// Whether a constant of any float type is `expected`, and adds no axis to `beside`.
fn is_scalar(graph: &Editor, id: ValueId, beside: ValueId, expected: f32) -> bool {
    let compare = || {
        let rank = graph.fact(beside).rank().unwrap_or(0);
        let found = graph
            .fact(id)
            .tensor_value()
            .filter(|found| found.len() == 1 && found.rank() <= rank)?;
        let memory = Memory::new(usize::MAX);
        let rounded = Tensor::scalar(expected).cast(found.dtype(), &memory).ok()?;
        let single = |tensor: &Tensor| tensor.cast(DType::F32, &memory).ok()?.item::<f32>().ok();
        Some(single(found)? == single(&rounded)?)
    };
    compare() == Some(true)
}
