//! Ops on dequantised tensors, which is how QDQ models spell integer arithmetic.

use inferry_ir::{Node, ValueId};
use inferry_ops::Levels;
use inferry_tensor::{DType, Tensor};

use crate::optimize::editor::{Editor, Recipe, Rewrite};
use crate::optimize::pattern::{self, of};

/// The bytes behind a constant that folding has dequantised.
struct Weights {
    levels: Tensor,
    scales: Vec<f32>,
    zero_points: Option<Tensor>,
    /// Where the scales lie, if there are several.
    axis: Option<usize>,
}

impl Weights {
    /// The constant bytes that a value was dequantised from, unless their scales come in blocks.
    fn behind(graph: &Editor, id: ValueId) -> Option<Weights> {
        let Recipe { node, inputs } = graph.recipe(id)?;
        let attrs = graph.attrs(of(node, "DequantizeLinear")?);
        let constant = |index: usize| inputs.get(index)?.as_ref()?.as_tensor();
        let (levels, scales) = (constant(0)?, constant(1)?.as_slice::<f32>().ok()?);
        let is_byte = matches!(levels.dtype(), DType::U8 | DType::I8);
        (is_byte && attrs.get::<i64>("block_size") == 0).then_some(())?;
        let axis = attrs.get::<i64>("axis").rem_euclid(levels.rank().max(1) as i64) as usize;
        Some(Weights {
            levels: levels.clone(),
            scales: scales.to_vec(),
            zero_points: constant(2).cloned(),
            axis: (scales.len() != 1).then_some(axis),
        })
    }

    /// The weights of a product's second input, if each output channel has one scale.
    fn read(graph: &Editor, product: &Node, channel_axis: usize) -> Option<Weights> {
        let id = product.input(1).filter(|id| graph.is_f32(*id))?;
        let weights = Weights::behind(graph, id)?;
        let depth = weights.levels.len().checked_div(*weights.levels.shape().get(channel_axis)?)?;
        // Integer sums wrap where float ones would not.
        let fits = depth <= (i32::MAX / (255 * 255)) as usize;
        (fits && weights.axis.is_none_or(|axis| axis == channel_axis)).then_some(weights)
    }
}

/// The levels, scale and zero point of a value that is dequantised with one constant scale.
fn activation(graph: &Editor, id: ValueId) -> Option<(ValueId, f32, Option<ValueId>)> {
    let node = graph.made_by(id, "DequantizeLinear").filter(|_| graph.is_f32(id))?;
    let levels = node.input(0).filter(|levels| graph.is_byte(*levels))?;
    let is_single = |zero: ValueId| graph.scalar_shaped(zero);
    node.input(2).is_none_or(is_single).then_some(())?;
    let scale = graph.fact(node.input(1)?).tensor_value()?.item().ok()?;
    Some((levels, scale, node.input(2)))
}

/// The inputs of QuantizedLinear or QuantizedConv, with `pack` made to read the weights.
fn inputs(
    graph: &mut Editor,
    product: &Node,
    (weights, factor): (Weights, f32),
    mut pack: Node,
    bias: Option<ValueId>,
) -> Option<Vec<Option<ValueId>>> {
    let (levels, scale, zero_point) = activation(graph, product.input(0)?)?;
    let scales: Vec<f32> = weights.scales.iter().map(|own| own * scale * factor).collect();
    scales.iter().all(|scale| scale.is_finite()).then_some(())?;
    let zero_points = weights.zero_points.map(|zero_points| graph.constant(zero_points));
    pack.inputs = vec![Some(graph.constant(weights.levels)), zero_points];
    let (packed, scales) = (graph.emit(pack)?, graph.constant(Tensor::vector(scales)));
    Some(vec![Some(levels), Some(packed), bias, None, zero_point, Some(scales)])
}

pub(super) fn linear(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let (attrs, output) = (graph.attrs(node), node.output(0)?);
    let (transposed, alpha, beta) = match &*node.op {
        "MatMul" => (false, 1.0, 1.0),
        "Gemm" if !attrs.get::<bool>("transA") => {
            (attrs.get("transB"), attrs.get("alpha"), attrs.get::<f32>("beta"))
        }
        _ => return None,
    };
    activation(graph, node.input(0)?)?;
    let mut weights = Weights::read(graph, node, usize::from(!transposed))?;
    let &[rows, columns] = weights.levels.shape() else { return None };
    let (inner, columns) = if transposed { (columns, rows) } else { (rows, columns) };
    let is_bias = |addend| beta == 1.0 && graph.is_row_constant(addend, output, columns);
    node.input(2).is_none_or(is_bias).then_some(())?;
    if transposed {
        let levels = graph.constant(weights.levels);
        let levels = graph.emit(pattern::node("Transpose", [levels]))?;
        weights.levels = graph.fact(levels).tensor_value()?.clone();
    }
    let bias = node.input(2).and_then(|bias| graph.flattened(bias));
    let pack = pattern::node("PackIntegerMatrix", [None; 0]);
    let linear =
        pattern::node("QuantizedLinear", inputs(graph, node, (weights, alpha), pack, bias)?);
    Some(Rewrite::Node(linear.with("inner", inner as i64).with("columns", columns as i64)))
}

pub(super) fn convolution(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let group = graph.attrs(of(node, "Conv")?).get::<i64>("group");
    let weights = Weights::read(graph, node, 0)?;
    let shape: Vec<i64> = weights.levels.shape().iter().map(|&size| size as i64).collect();
    // With several filters for each single channel, the kernels for floats are faster.
    (group == 1 || (group > 1 && (*shape.get(1)? > 1 || shape[0] == group))).then_some(())?;
    let pack = pattern::node("PackIntegerFilters", [None; 0]).with("group", group);
    let mut conv =
        pattern::node("QuantizedConv", inputs(graph, node, (weights, 1.0), pack, node.input(2))?);
    conv.attrs = node.attrs.clone();
    Some(Rewrite::Node(conv.with("packed_shape", shape)))
}

/// Runs an op that only selects or moves elements on the bytes, if a DequantizeLinear before it and
/// a QuantizeLinear after it have the same scale and zero point.
pub(super) fn keep_levels(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    const PICKERS: [&str; 6] =
        ["MaxPool", "Flatten", "Reshape", "Squeeze", "Transpose", "Unsqueeze"];
    let (reals, wanted) =
        (of(node, "QuantizeLinear")?.input(0)?, Levels::of(node, graph.values())?);
    let picker = PICKERS.into_iter().find_map(|op| graph.only_by(reals, op)).cloned();
    let dequantized = picker.as_ref().map_or(Some(reals), |picker| picker.input(0))?;
    let source = graph.made_by(dequantized, "DequantizeLinear")?.clone();
    (Levels::of(&source, graph.values())? == wanted && wanted.are_ordered()).then_some(())?;
    let Some(mut picker) = picker else { return source.input(0).map(Rewrite::Value) };
    picker.inputs[0] = source.input(0);
    Some(Rewrite::Node(picker))
}
