//! Lists the files beside a model that hold its weights.

use std::collections::BTreeSet;
use std::path::Path;

use inferry_proto::Message;
use inferry_proto::onnx::tensor_proto::DataLocation;
use inferry_proto::onnx::{AttributeProto, GraphProto, ModelProto, SparseTensorProto, TensorProto};
use inferry_tensor::Memory;

use super::undecodable;
use crate::{Result, file};

/// The `location` of all the external data of a `.onnx` file, as the file spells them. None is
/// opened or checked, so a program can use this to fetch them before the import.
pub fn external_files(path: &Path, memory: &Memory) -> Result<Vec<String>> {
    let bytes = file::read(path, memory)?;
    let model = ModelProto::decode(bytes).map_err(|error| undecodable(&error))?;
    let mut found = Locations::default();
    model.graph.iter().for_each(|graph| found.in_graph(graph));
    for function in &model.functions {
        let of_nodes = function.node.iter().flat_map(|node| &node.attribute);
        of_nodes.chain(&function.attribute_proto).for_each(|value| found.in_attribute(value));
    }
    Ok(found.0.into_iter().collect())
}

#[derive(Default)]
struct Locations(BTreeSet<String>);

impl Locations {
    fn in_graph(&mut self, graph: &GraphProto) {
        graph.initializer.iter().for_each(|tensor| self.in_tensor(tensor));
        graph.sparse_initializer.iter().for_each(|sparse| self.in_sparse(sparse));
        graph
            .node
            .iter()
            .flat_map(|node| &node.attribute)
            .for_each(|value| self.in_attribute(value));
    }

    fn in_attribute(&mut self, value: &AttributeProto) {
        value.t.as_deref().into_iter().chain(&value.tensors).for_each(|t| self.in_tensor(t));
        value.g.as_deref().into_iter().chain(&value.graphs).for_each(|g| self.in_graph(g));
        let sparse = value.sparse_tensor.as_deref().into_iter().chain(&value.sparse_tensors);
        sparse.for_each(|sparse| self.in_sparse(sparse));
    }

    fn in_sparse(&mut self, sparse: &SparseTensorProto) {
        sparse.values.iter().chain(&sparse.indices).for_each(|tensor| self.in_tensor(tensor));
    }

    fn in_tensor(&mut self, tensor: &TensorProto) {
        if tensor.data_location() == DataLocation::External {
            let location = tensor.external_data.iter().rfind(|entry| entry.key == "location");
            self.0.extend(location.map(|entry| entry.value.clone()));
        }
    }
}
