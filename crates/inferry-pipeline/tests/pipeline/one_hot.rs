//! An embedder whose vectors can be worked out by hand: each of three words has an axis of its own.

use std::collections::BTreeMap;

use inferry_pipeline::{Embedder, Error};
use inferry_proto::Message;
use inferry_proto::onnx::tensor_proto::{DataLocation, DataType};
use inferry_proto::onnx::{self, GraphProto, NodeProto, TensorProto, type_proto};
use serde_json::{Value, json};

pub(crate) const GRAPH: &str = "onnx/model.onnx";
pub(crate) const SETTINGS: &str = "sentence_bert_config.json";
pub(crate) const TOKENS: &str = "last_hidden_state";
pub(crate) const POOLED: &str = "sentence_embedding";

/// The mean of `a b c` cut to two tokens, so that a lost setting shows.
pub(crate) const VECTOR: [f32; 3] = [0.5, 0.5, 0.0];

pub(crate) fn vector(embedder: Result<Embedder, Error>) -> Result<Vec<f32>, Error> {
    Ok(embedder?.embed(&["a b c"])?.vectors.row(0).to_vec())
}

#[derive(Clone)]
pub(crate) struct Files(pub(crate) BTreeMap<String, Vec<u8>>);

impl Files {
    pub(crate) fn new() -> Files {
        let module = |path, class| json!({ "path": path, "type": format!("sentence_transformers.models.{class}") });
        let tokenizer = json!({
            "pre_tokenizer": { "type": "WhitespaceSplit" },
            "model": { "type": "WordLevel", "vocab": { "a": 0, "b": 1, "c": 2 }, "unk_token": "c" },
        });
        Files(BTreeMap::new())
            .with("modules.json", json!([module("", "Transformer"), module("pooling", "Pooling")]))
            .with("pooling/config.json", json!({ "pooling_mode": "mean" }))
            .with(SETTINGS, json!({ "max_seq_length": 2 }))
            .with("tokenizer_config.json", json!({ "model_max_length": 8 }))
            .with("tokenizer.json", tokenizer)
            .with_graph(GRAPH, 1.0, &[TOKENS], None)
    }

    pub(crate) fn with(mut self, name: &str, content: Value) -> Files {
        self.0.insert(name.into(), content.to_string().into());
        self
    }

    pub(crate) fn without(mut self, name: &str) -> Files {
        self.0.remove(name);
        self
    }

    /// A graph whose token vectors are one-hot times `scale`, and whose own pooling is their sum.
    /// With `external`, its table is in a file of that name.
    pub(crate) fn with_graph(
        mut self,
        name: &str,
        scale: f32,
        outputs: &[&str],
        external: Option<&str>,
    ) -> Files {
        let values = [scale, 0.0, 0.0, 0.0, scale, 0.0, 0.0, 0.0, scale];
        let bytes = values.map(f32::to_le_bytes).concat();
        let mut table = tensor("table", DataType::Float, &[3, 3], bytes);
        if let Some(location) = external {
            let file = format!("onnx/{}", location.trim_start_matches("./"));
            self.0.insert(file, table.raw_data.take().unwrap().into());
            table.set_data_location(DataLocation::External);
            table.external_data = vec![onnx::StringStringEntryProto {
                key: Some("location".into()),
                value: Some(location.into()),
            }];
        }
        let mut sum = node("ReduceSum", [TOKENS, "axes"], POOLED);
        sum.attribute.push(onnx::AttributeProto {
            name: Some("keepdims".into()),
            r#type: Some(onnx::attribute_proto::AttributeType::Int.into()),
            ..Default::default()
        });
        let graph = GraphProto {
            node: vec![node("Gather", ["table", "input_ids"], TOKENS), sum],
            initializer: vec![
                table,
                tensor("axes", DataType::Int64, &[1], 1i64.to_le_bytes().into()),
            ],
            input: vec![port("input_ids", DataType::Int64)],
            output: outputs.iter().map(|name| port(name, DataType::Float)).collect(),
            ..Default::default()
        };
        let model = onnx::ModelProto {
            ir_version: Some(9),
            opset_import: vec![onnx::OperatorSetIdProto { domain: None, version: Some(17) }],
            graph: Some(graph),
            ..Default::default()
        };
        self.0.insert(name.into(), model.encode_to_vec());
        self
    }
}

fn tensor(name: &str, element: DataType, dims: &[i64], bytes: Vec<u8>) -> TensorProto {
    let (name, data_type, dims, raw_data) =
        (Some(name.into()), Some(element.into()), dims.into(), Some(bytes.into()));
    TensorProto { name, data_type, dims, raw_data, ..Default::default() }
}

fn node(op: &str, inputs: [&str; 2], output: &str) -> NodeProto {
    let (op_type, input, output) = (op.into(), inputs.map(Into::into).into(), vec![output.into()]);
    NodeProto { op_type, input, output, ..Default::default() }
}

fn port(name: &str, element: DataType) -> onnx::ValueInfoProto {
    let tensor = type_proto::Tensor { elem_type: Some(element.into()), shape: None };
    let value = Some(type_proto::Value::TensorType(tensor));
    let r#type = Some(onnx::TypeProto { value, ..Default::default() });
    onnx::ValueInfoProto { name: Some(name.into()), r#type, ..Default::default() }
}
