//! Products with constant weights, and what is added to them.

use inferry_ir::{Fact, Node, ValueId};
use inferry_kernels::gemm::are_bfloat16;
use inferry_ops::ROUNDING_LEVEL;
use inferry_tensor::DType;

use super::activation::is_open;
use crate::optimize::editor::{Editor, Rewrite};
use crate::optimize::pattern::{self, either_way, of, operands};

const BIAS: usize = 2;
const RESIDUAL: usize = 3;

/// The attributes that say how a Linear's weights are packed.
pub(in crate::optimize) const FORMAT: [&str; 6] =
    ["format", "bits", "block_size", "has_zero_points", "has_half_scales", "rounds_activations"];

/// `node`, which reads the weights of `linear`, with their format.
pub(in crate::optimize) fn with_format_of(linear: &Node, node: Node) -> Node {
    let given = FORMAT.into_iter().filter_map(|name| Some((name, linear.attrs.get(name)?)));
    given.fold(node, |node, (name, value)| node.with(name, value.clone()))
}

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

pub(super) fn from_dense(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let transposed = graph.attrs(of(node, "Dense")?).get("transposed");
    let (pack, linear) = pack_and_multiply(node.input(1)?, graph.fact(node.input(1)?), transposed)?;
    let inputs = vec![node.input(0), Some(graph.emit(pack)?), node.input(2), None];
    Some(Rewrite::Node(Node { inputs, ..linear }))
}

pub(super) fn from_blocks(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let attrs = graph.attrs(of(node, "MatMulNBits")?);
    let [inner, columns, bits, block_size, level] =
        ["inner", "columns", "bits", "block_size", "accuracy_level"]
            .map(|name| attrs.get::<i64>(name));
    let (input, bias) = (node.input(0).filter(|id| graph.is_f32(*id))?, node.input(4));
    let pack = pattern::node("PackBlocks", [1, 2, 3].map(|index| node.input(index)));
    let is_row = |id| graph.is_f32(id) && graph.shape(id) == Some(&[columns.into()]);
    (graph.has_constant_inputs(&pack) && bias.is_none_or(is_row)).then_some(())?;
    let has_zero_points = node.input(3).is_some();
    let scales = graph.fact(node.input(2)?).tensor_value()?;
    let has_half_scales = !has_zero_points
        && (scales.dtype() == DType::BF16 || scales.as_slice().is_ok_and(are_bfloat16));
    let in_blocks = |node: Node| {
        node.with("bits", bits)
            .with("block_size", block_size)
            .with("has_half_scales", has_half_scales)
    };
    let packed = graph.emit(in_blocks(pack).with("inner", inner).with("columns", columns))?;
    let linear = in_blocks(pattern::node("Linear", [Some(input), Some(packed), bias, None]))
        .with("inner", inner)
        .with("columns", columns)
        .with("format", "blocks")
        .with("has_zero_points", has_zero_points)
        .with("rounds_activations", level == ROUNDING_LEVEL);
    Some(Rewrite::Node(linear))
}

fn linear(graph: &mut Editor, input: ValueId, weights: ValueId, transposed: bool) -> Option<Node> {
    graph.is_f32(weights).then_some(())?;
    let (pack, mut linear) = pack_and_multiply(weights, graph.fact(weights), transposed)?;
    linear.inputs = vec![Some(input), Some(graph.emit(pack)?), None, None];
    Some(linear)
}

/// The node that packs a constant matrix of floats, and a Linear for it that has no inputs yet.
pub(in crate::optimize) fn pack_and_multiply(
    weights: ValueId,
    fact: &Fact,
    transposed: bool,
) -> Option<(Node, Node)> {
    let matrix = fact.tensor_value()?;
    let &[rows, columns] = matrix.shape() else { return None };
    let (inner, columns) = if transposed { (columns, rows) } else { (rows, columns) };
    let linear = pattern::node("Linear", [None; 0])
        .with("inner", inner as i64)
        .with("columns", columns as i64);
    let linear = match matrix.dtype() {
        DType::F32 => linear,
        DType::F16 => linear.with("format", "float16"),
        DType::BF16 => linear.with("format", "bfloat16"),
        _ => return None,
    };
    Some((pattern::node("PackMatrix", [weights]).with("transposed", transposed), linear))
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
