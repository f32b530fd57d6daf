//! The expander of `com.microsoft`'s QLinearConcat, whose inputs come in threes.

use inferry_ir::{Attrs, Node};

use super::{Expander, Expansion};
use crate::Result;
use crate::error::invalid;

pub(super) const EXPANDER: (&str, Expander) = ("quantized_concat", expand);

fn expand(node: &mut Expansion) -> Result<()> {
    let (triples @ [_, ..], []) = node.inputs("inputs").as_chunks::<3>() else {
        return Err(invalid!("each tensor that it joins needs a scale and a zero point"));
    };
    let mut parts = Vec::new();
    for &triple in triples {
        let part = node.add_value("part");
        node.emit(Node::new("DequantizeLinear", triple, [part]))?;
        parts.push(part);
    }
    let axis: Attrs = node.attr("axis").map(|axis| ("axis", axis.clone())).into_iter().collect();
    let joined = node.apply("Concat", &parts, axis)?;
    let inputs = [Some(joined), node.input("Y_scale"), node.input("Y_zero_point")];
    let outputs = node.outputs("Y");
    node.emit(Node::new("QuantizeLinear", inputs, outputs))
}
