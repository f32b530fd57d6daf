//! Products with constant weights, and what is added to them.

use inferry_ir::{Node, ValueId};

use super::activation::is_open;
use crate::optimize::editor::{Editor, Rewrite};
use crate::optimize::pattern::{self, either_way, of, operands};

const BIAS: usize = 2;
const RESIDUAL: usize = 3;

pub(super) fn from_matmul(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let [input, weights] = operands(of(node, "MatMul")?)?;
    linear(graph, input, weights, false).map(Rewrite::Node)
}

pub(super) fn from_gemm(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let attrs = graph.attrs(of(node, "Gemm")?);
    let (input, weights, output) = (node.input(0)?, node.input(1)?, node.output(0)?);
    let columns = graph.shape(weights)?.get(usize::from(!attrs.get::<bool>("transB")))?.size()?;
    let is_bias =
        |addend| attrs.get::<f32>("beta") == 1.0 && graph.is_row_constant(addend, output, columns);
    if attrs.get("transA") || !node.input(2).is_none_or(is_bias) {
        return None;
    }
    let mut linear = linear(graph, input, weights, attrs.get("transB"))?
        .with("alpha", attrs.get::<f32>("alpha"));
    linear.inputs[BIAS] = node.input(2).and_then(|bias| graph.flattened(bias));
    Some(Rewrite::Node(linear))
}

fn linear(graph: &mut Editor, input: ValueId, weights: ValueId, transposed: bool) -> Option<Node> {
    let &[rows, columns] =
        graph.fact(weights).tensor_value().filter(|_| graph.is_f32(weights))?.shape()
    else {
        return None;
    };
    let (inner, columns) = if transposed { (columns, rows) } else { (rows, columns) };
    let packed =
        graph.emit(pattern::node("PackMatrix", [weights]).with("transposed", transposed))?;
    let linear = pattern::node("Linear", [Some(input), Some(packed), None, None]);
    Some(linear.with("inner", inner as i64).with("columns", columns as i64))
}

/// A constant row becomes the bias, and a tensor of the product's shape the residual.
pub(super) fn absorb_addend(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let (mut linear, slot, addend) = either_way(node, "Add", |product, addend| {
        let linear = graph
            .only_by(product, "Linear")
            .or_else(|| graph.only_by(product, "QuantizedLinear"))
            .filter(|linear| is_open(linear) && linear.input(RESIDUAL).is_none())?;
        let columns = graph.attrs(linear).get::<i64>("columns") as usize;
        if linear.input(BIAS).is_none() && graph.is_row_constant(addend, product, columns) {
            Some((linear.clone(), BIAS, addend))
        } else {
            graph.same_shape(product, addend).then(|| (linear.clone(), RESIDUAL, addend))
        }
    })?;
    linear.inputs.resize(linear.inputs.len().max(RESIDUAL + 1), None);
    linear.inputs[slot] = Some(if slot == BIAS { graph.flattened(addend)? } else { addend });
    Some(Rewrite::Node(linear))
}
