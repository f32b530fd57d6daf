//! Sparse tensors: their messages, and how a graph reads them.

use std::collections::HashMap;

use inferry_ir::{Graph, Node, ValueId, ValueType};
use inferry_proto::onnx::SparseTensorProto;
use inferry_tensor::{Memory, SparseTensor, Tensor};

use super::tensor::{self, Tensors, shape};
use crate::Result;
use crate::error::invalid;

impl Tensors<'_> {
    pub(super) fn sparse(&self, proto: &SparseTensorProto) -> Result<SparseTensor> {
        let name = sparse_name(proto);
        self.entries(proto).map_err(|error| error.within(format_args!("sparse tensor {name:?}")))
    }

    /// The dense tensor that a sparse one stands for.
    pub(super) fn densified(&self, proto: &SparseTensorProto) -> Result<Tensor> {
        Ok(self.sparse(proto)?.densified(self.memory)?)
    }

    fn entries(&self, proto: &SparseTensorProto) -> Result<SparseTensor> {
        let shape = shape(&proto.dims)?;
        let values =
            self.read(proto.values.as_ref().ok_or_else(|| invalid!("it has no values"))?)?;
        let indices = match &proto.indices {
            Some(indices) => self.read(indices)?,
            None => Tensor::vector(Vec::<i64>::new()),
        };
        // A flat index is a coordinate in the flattened shape.
        let axes = match *indices.shape() {
            [count] if count == values.len() => {
                vec![shape.iter().fold(1usize, |len, &size| len.saturating_mul(size))]
            }
            [count, rank] if count == values.len() && rank == shape.len() && rank > 0 => {
                shape.clone()
            }
            ref found => {
                return Err(invalid!(
                    "it has {} values, but indices of shape {found:?}",
                    values.len()
                ));
            }
        };
        let inside = |(&at, &size): (&i64, &usize)| usize::try_from(at).is_ok_and(|at| at < size);
        let mut places = indices.as_slice::<i64>()?.chunks_exact(axes.len());
        if let Some(place) = places.find(|place| !place.iter().zip(&axes).all(inside)) {
            return Err(invalid!("index {place:?} is out of range for {shape:?}"));
        }
        let indices = indices.reshape([values.len(), axes.len()])?;
        let sparse = SparseTensor::new(indices, values, axes)?;
        Ok(sparse.reshape(shape, self.memory)?.reorder(self.memory)?)
    }
}

pub(super) fn encode(
    name: &str,
    sparse: &SparseTensor,
    memory: &Memory,
) -> Result<SparseTensorProto> {
    // ONNX wants the entries in order, and has no rows of coordinates for a scalar.
    let sorted = sparse.reorder(memory)?;
    let indices = match sorted.rank() {
        0 => Tensor::vector(vec![0i64; sorted.entry_count()]),
        _ => sorted.indices().clone(),
    };
    Ok(SparseTensorProto {
        values: Some(tensor::encode(name, sorted.values())),
        indices: Some(tensor::encode("", &indices)),
        dims: sorted.shape().iter().map(|&size| size as i64).collect(),
    })
}

pub(super) fn sparse_name(proto: &SparseTensorProto) -> &str {
    proto.values.as_ref().map_or("", |values| values.name())
}

/// Adds the dense form of a sparse value, which is what the graph's nodes read.
pub(super) fn add_dense_form(graph: &mut Graph, sparse: ValueId) -> ValueId {
    let dense = graph.add_value(&graph[sparse].name.clone());
    graph.nodes.push(Node::new("Densify", [sparse], [dense]));
    dense
}

/// Makes products read sparse values as they are. A dense form that is left unread never runs.
pub(super) fn keep_products_sparse(graph: &mut Graph) {
    let densifiers = graph.nodes.iter().filter(|node| &*node.op == "Densify");
    let sources: HashMap<ValueId, ValueId> =
        densifiers.filter_map(|node| node.output(0).zip(node.input(0))).collect();
    for node in &mut graph.nodes {
        if !matches!(&*node.op, "MatMul" | "Gemm" | "SparseMatMul") {
            continue;
        }
        for factor in node.inputs.iter_mut().take(2).flatten() {
            if let Some(&sparse) = sources.get(factor) {
                *factor = sparse;
                node.op = "SparseMatMul".into();
            }
        }
    }
}

/// Makes the outputs that are declared sparse so. One that only passes a sparse value on never
/// takes the dense form, which may be far too large.
pub(super) fn return_sparse_as_declared(graph: &mut Graph) {
    let mut sources = HashMap::new();
    for node in graph.nodes.iter().filter(|node| matches!(&*node.op, "Densify" | "Identity")) {
        if let Some((output, input)) = node.output(0).zip(node.input(0)) {
            sources.insert(output, sources.get(&input).copied().unwrap_or(input));
        }
    }
    for at in 0..graph.outputs.len() {
        let output = graph.outputs[at].clone();
        if let ValueType::Sparse { .. } = output.declared.value_type() {
            let source = sources.get(&output.value).copied().unwrap_or(output.value);
            let sparse = graph.add_value(&output.name);
            graph.nodes.push(Node::new("Sparsify", [source], [sparse]));
            graph.outputs[at].value = sparse;
        }
    }
}
