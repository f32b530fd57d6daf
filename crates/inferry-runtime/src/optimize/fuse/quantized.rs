//! Products with constant 8-bit weights.

use inferry_ir::{Node, ValueId};
use inferry_tensor::Tensor;

use crate::optimize::editor::{Editor, Rewrite};
use crate::optimize::pattern::{self, either_way, of, operands};

const Y_SCALE: usize = 6;
pub(super) const Y_ZERO_POINT: usize = 7;

pub(super) fn from_matmul_integer(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let input = of(node, "MatMulInteger")?.input(0)?;
    integer_linear(graph, input, node.input(2), node.input(1)?, node.input(3)).map(Rewrite::Node)
}

/// `float(sums) * scale`, where the scale does not change from row to row.
pub(super) fn absorb_scale(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    either_way(node, "Mul", |floats, scale| {
        let cast = graph.only_by(floats, "Cast").filter(|_| graph.is_f32(floats))?;
        let linear = graph.only_by(cast.input(0)?, "IntegerLinear")?;
        let columns = graph.attrs(linear).get::<i64>("columns") as usize;
        let sizes: Vec<usize> =
            graph.shape(scale)?.iter().map(|dim| dim.size()).collect::<Option<_>>()?;
        let fits = is_per_column(&sizes, columns, graph.fact(floats).rank().unwrap_or(1));
        (fits && graph.is_f32(scale)).then(|| Rewrite::Node(with_scale(linear.clone(), scale)))
    })
}

/// With constant scales, QLinearMatMul is a scaled product and a rounding.
pub(super) fn from_qlinear_matmul(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let [a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero] =
        operands(of(node, "QLinearMatMul")?)?;
    let constant = |id| graph.fact(id).tensor_value();
    let (a_scale, y_scale): (f32, f32) =
        (constant(a_scale)?.item().ok()?, constant(y_scale)?.item().ok()?);
    let (b_scale, columns) = (constant(b_scale)?, *constant(b)?.shape().last()?);
    (graph.is_byte(a) && is_per_column(b_scale.shape(), columns, 2)).then_some(())?;
    let factors = b_scale.as_slice::<f32>().ok()?.iter().map(|b_scale| a_scale * b_scale / y_scale);
    let factors = Tensor::vector(factors.collect::<Vec<_>>());
    let linear = integer_linear(graph, a, Some(a_zero), b, Some(b_zero))?;
    let (factors, one) = (graph.constant(factors), graph.constant(Tensor::scalar(1.0f32)));
    let steps = graph.emit(with_scale(linear, factors))?;
    Some(Rewrite::Node(pattern::node("QuantizeLinear", [steps, one, y_zero])))
}

/// Quantises a product's result while it is in cache.
pub(super) fn absorb_rounding(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let [reals, scale, zero] = operands(of(node, "QuantizeLinear")?)?;
    let mut products = ["QuantizedLinear", "QuantizedConv"].into_iter();
    let mut product = products.find_map(|op| graph.only_by(reals, op))?.clone();
    let is_plain =
        ["block_size", "precision"].map(|name| graph.attrs(node).get::<i64>(name)) == [0; 2];
    let fits = is_plain
        && product.input(Y_ZERO_POINT).is_none()
        && graph.is_f32(scale)
        && graph.is_byte(zero)
        && graph.fact(zero).dtype() == graph.fact(node.output(0)?).dtype()
        && graph.scalar_shaped(scale)
        && graph.scalar_shaped(zero);
    product.inputs.resize(Y_SCALE, None);
    product.inputs.extend([Some(scale), Some(zero)]);
    fits.then_some(Rewrite::Node(product))
}

/// Packs the constant weights of ConvInteger and QLinearConv.
pub(super) fn pack_filters(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let (weights_at, zero_at) = match &*node.op {
        "ConvInteger" => (1, 3),
        "QLinearConv" => (3, 5),
        _ => return None,
    };
    let (weights, zero) = (node.input(weights_at)?, node.input(zero_at));
    let shape: Vec<i64> =
        constant_weights(graph, weights, zero)?.iter().map(|&size| size as i64).collect();
    let group = graph.attrs(node).get::<i64>("group");
    let pack = pattern::node("PackIntegerFilters", [Some(weights), zero]).with("group", group);
    let mut packed = node.clone().with("packed_shape", shape);
    packed.inputs[weights_at] = Some(graph.emit(pack)?);
    Some(Rewrite::Node(packed))
}

/// The shape of 8-bit weights, if they and their zero points are constants.
fn constant_weights<'g>(
    graph: &'g Editor,
    weights: ValueId,
    zero: Option<ValueId>,
) -> Option<&'g [usize]> {
    let tensor = graph.fact(weights).tensor_value().filter(|_| graph.is_byte(weights))?;
    zero.is_none_or(|zero| graph.fact(zero).value().is_some()).then(|| tensor.shape())
}

fn integer_linear(
    graph: &mut Editor,
    input: ValueId,
    input_zero: Option<ValueId>,
    weights: ValueId,
    weights_zero: Option<ValueId>,
) -> Option<Node> {
    let &[inner, columns] = constant_weights(graph, weights, weights_zero)? else { return None };
    let packed = graph.emit(pattern::node("PackIntegerMatrix", [Some(weights), weights_zero]))?;
    let linear = pattern::node("IntegerLinear", [Some(input), Some(packed), input_zero]);
    Some(linear.with("inner", inner as i64).with("columns", columns as i64))
}

/// An IntegerLinear as a QuantizedLinear with no bias or residual yet.
fn with_scale(linear: Node, scale: ValueId) -> Node {
    let inputs = vec![linear.input(0), linear.input(1), None, None, linear.input(2), Some(scale)];
    Node { op: "QuantizedLinear".into(), inputs, ..linear }
}

/// Whether a shape holds one value or a row of them, and adds no axis to a tensor of rank `rank`.
fn is_per_column(shape: &[usize], columns: usize, rank: usize) -> bool {
    let (last, leading) = shape.split_last().unwrap_or((&1, &[]));
    [1, columns].contains(last) && leading.iter().all(|size| *size == 1) && shape.len() <= rank
}
