//! Recurrent layers with constant weights.

use inferry_ir::Node;

use crate::optimize::editor::Editor;
use crate::optimize::pattern;

pub(in crate::optimize) fn pack_recurrent(graph: &mut Editor, node: &Node) -> Option<Node> {
    let (gates, gates_apart) = match &*node.op {
        "RNN" => (1, 0),
        "GRU" => (3, 1),
        "LSTM" => (4, 0),
        "DynamicQuantizeLSTM" => return pack_quantized(graph, node),
        _ => return None,
    };
    let (x, w, r) = (node.input(0)?, node.input(1)?, node.input(2)?);
    let shape = |id| match *graph.fact(id).tensor_value().filter(|_| graph.is_f32(id))?.shape() {
        [directions @ (1 | 2), outputs, inputs] => Some([directions, outputs, inputs]),
        _ => None,
    };
    let ([_, w_outputs, _], [_, r_outputs, size]) = (shape(w)?, shape(r)?);
    // Packing pads the outputs, which would hide a wrong count from the op's own checks.
    let fits = w_outputs == r_outputs && size.checked_mul(gates) == Some(r_outputs);
    let (attrs, size) = (graph.attrs(node), size as i64);
    let agrees = attrs.get::<Option<i64>>("hidden_size").is_none_or(|given| given == size);
    if !fits || !agrees || attrs.get("packed") || !graph.is_f32(x) {
        return None;
    }
    let mut packed = node.clone().with("packed", true).with("hidden_size", size);
    for (slot, weights, apart) in [(1, w, 0), (2, r, gates_apart * size)] {
        let packing = pattern::node("PackGates", [weights]).with("apart", apart);
        packed.inputs[slot] = Some(graph.emit(packing)?);
    }
    Some(packed)
}

fn pack_quantized(graph: &mut Editor, node: &Node) -> Option<Node> {
    let shape =
        |index| <[usize; 3]>::try_from(graph.fact(node.input(index)?).tensor_value()?.shape()).ok();
    let ([_, inputs, w_outputs], [_, size, r_outputs]) = (shape(1)?, shape(2)?);
    // Packing pads both sizes, which would hide a wrong one from the op's own checks.
    let fits = w_outputs == r_outputs
        && size.checked_mul(4) == Some(r_outputs)
        && graph.shape(node.input(0)?)?.last()?.size() == Some(inputs);
    let agrees = graph
        .attrs(node)
        .get::<Option<i64>>("hidden_size")
        .is_none_or(|given| given == size as i64);
    (fits && agrees).then_some(())?;
    let mut packed = node.clone().with("packed", true).with("hidden_size", size as i64);
    for (slot, zero_points) in [(1, 9), (2, 11)] {
        let packing =
            pattern::node("PackIntegerGates", [node.input(slot), node.input(zero_points)]);
        graph.has_constant_inputs(&packing).then_some(())?;
        packed.inputs[slot] = Some(graph.emit(packing)?);
    }
    Some(packed)
}
