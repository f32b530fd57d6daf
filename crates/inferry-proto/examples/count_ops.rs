//! Counts the ops in the main graph of each ONNX file that is named.

use std::collections::BTreeMap;

use inferry_proto::Message;
use inferry_proto::onnx::ModelProto;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    for path in std::env::args().skip(1) {
        let model = ModelProto::decode(&*std::fs::read(&path)?)?;
        let mut counts = BTreeMap::<_, usize>::new();
        for node in model.graph.unwrap_or_default().node {
            *counts.entry(node.op_type).or_default() += 1;
        }
        println!("{path}: {counts:?}");
    }
    Ok(())
}
