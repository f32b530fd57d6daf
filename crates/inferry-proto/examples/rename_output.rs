//! Edits an ONNX model and writes it back: `rename_output IN OUT OLD_NAME NEW_NAME`.

use std::error::Error;
use std::fs;
use std::io::Write;

use inferry_proto::Message;
use inferry_proto::onnx::{ModelProto, NodeProto};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [source, target, old, new] = &arguments[..] else {
        return Err("usage: rename_output IN OUT OLD_NAME NEW_NAME".into());
    };
    let mut model = ModelProto::decode(&*fs::read(source)?)?;
    let graph = model.graph.as_mut().ok_or("the file has no graph")?;
    let output = graph.output.iter_mut().find(|output| output.name() == old);
    output.ok_or("the model has no such output")?.name = Some(new.clone());
    // Other nodes may read the value too, so it keeps its name and a new node gives the output.
    graph.node.push(NodeProto {
        op_type: "Identity".into(),
        input: vec![old.clone()],
        output: vec![new.clone()],
        ..NodeProto::default()
    });
    Ok(fs::File::create_new(target)?.write_all(&model.encode_to_vec())?)
}
