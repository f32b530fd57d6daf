//! What an ONNX file says of itself and of its interface.

use std::collections::HashSet;

use inferry_ir::{Fact, Metadata, Program};
use inferry_proto::onnx::{GraphProto, ModelProto, NodeProto, ValueInfoProto};

use super::outline::each_tensor;
use super::survey::subgraphs;
use super::types::{element_type, value_type};
use crate::Overview;

pub(super) fn metadata(model: &ModelProto) -> Metadata {
    let mut metadata = Metadata::default();
    metadata.producer = model.producer_name().into();
    metadata.producer_version = model.producer_version().into();
    metadata.description = String::from_utf8_lossy(model.doc_string()).into();
    for opset in &model.opset_import {
        let domain = if opset.domain().is_empty() { "ai.onnx" } else { opset.domain() };
        metadata.opsets.insert(domain.into(), opset.version());
    }
    let properties = model.metadata_props.iter();
    metadata.properties =
        properties.map(|entry| (entry.key().into(), entry.value().into())).collect();
    metadata
}

pub(super) fn overview(model: &ModelProto, graph: &GraphProto) -> Overview {
    let mut overview = Overview::default();
    overview.interface.metadata = metadata(model);
    let weights: HashSet<&str> = graph.initializer.iter().map(|tensor| tensor.name()).collect();
    let inputs = graph.input.iter().filter(|input| !weights.contains(input.name()));
    overview.add_signature(Program::MAIN, inputs.map(port), graph.output.iter().map(port));
    add_nodes(&graph.node, &mut overview);
    model.functions.iter().for_each(|function| add_nodes(&function.node, &mut overview));
    each_tensor(model, |tensor| {
        overview.add_weights(
            &tensor.dims,
            element_type(tensor.data_type()).map_or(0, |dtype| dtype.size()),
        );
    });
    overview
}

fn port(info: &ValueInfoProto) -> (&str, Fact) {
    (info.name(), value_type(info.r#type.as_ref()).unwrap_or_default().into())
}

/// Decoding has bounded this recursion.
fn add_nodes(nodes: &[NodeProto], overview: &mut Overview) {
    for node in nodes {
        overview.count(&node.op_type);
        for attribute in &node.attribute {
            let lists = [
                (attribute.floats.len(), size_of::<f32>()),
                (attribute.ints.len(), size_of::<i64>()),
            ];
            for (len, bytes) in lists.into_iter().filter(|(len, _)| *len > Fact::MOST_ELEMENTS) {
                overview.add_weights(&[len as i64], bytes);
            }
        }
        subgraphs(node).for_each(|graph| add_nodes(&graph.node, overview));
    }
}
