//! Sparse tensors: their messages, and how a graph reads them.

use std::collections::HashMap;

use inferry_ir::{Graph, Node, ValueId};
use inferry_proto::onnx::SparseTensorProto;
use inferry_tensor::{Appender, SparseTensor, Tensor};

use super::tensor::{Tensors, shape};
use crate::Result;
use crate::error::invalid;

impl Tensors<'_> {
    pub(super) fn sparse(&self, proto: &SparseTensorProto) -> Result<SparseTensor> {
        let name = sparse_name(proto);
        self.entries(proto).map_err(|error| error.within(format_args!("sparse tensor {name:?}")))
    }

    /// The dense tensor that a sparse one stands for.
    pub(super) fn densified(&self, proto: &SparseTensorProto) -> Result<Tensor> {
        let sparse = self.sparse(proto)?;
        let mut zero = Appender::new(self.memory, sparse.dtype(), [1])?;
        zero.append_zeros(1)?;
        Ok(sparse.to_dense(&zero.finish()?, self.memory)?)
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

pub(super) fn sparse_name(proto: &SparseTensorProto) -> &str {
    proto.values.as_ref().map_or("", |values| &values.name)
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
