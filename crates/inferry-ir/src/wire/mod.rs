//! Programs to and from the messages of `inferry.ir`.

mod attr;
mod graph;
mod tensor;
#[cfg(test)]
mod tests;
mod value;

use inferry_proto::ir;
use inferry_proto::nd4j::TensorProto;
use inferry_tensor::{Memory, Tensor, TensorError};

pub(crate) use self::tensor::{read_shape, read_tensor, write_shape, write_tensor};
pub(crate) use self::value::read_dtype;
use crate::error::invalid;
use crate::{ErrorKind, IrError, Metadata, Program};

type Result<T> = std::result::Result<T, WireError>;

/// Makes the message that stands for a tensor.
type Store<'a> = &'a dyn Fn(&Tensor) -> TensorProto;
/// Finds the tensor that a message stands for.
type Load<'a> = &'a dyn Fn(&TensorProto) -> Result<Tensor>;

/// A message could not be made into a [`Program`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WireError {
    /// The message is no well-formed program.
    #[error(transparent)]
    Malformed(#[from] IrError),
    /// A tensor is malformed, or does not fit in memory.
    #[error(transparent)]
    Tensor(#[from] TensorError),
}

impl WireError {
    /// Whose fault the failure is.
    pub fn kind(&self) -> ErrorKind {
        match self {
            WireError::Tensor(error) => ErrorKind::InvalidModel.unless_out_of_memory(error),
            WireError::Malformed(_) => ErrorKind::InvalidModel,
        }
    }
}

impl Program {
    /// The program as a message, with a copy of its weights.
    ///
    /// What shape inference can find again is left out: a dimension that is neither a number nor a
    /// name becomes unknown.
    pub fn to_proto(&self) -> ir::Model {
        self.to_proto_with(&write_tensor)
    }

    /// The program that a message describes. Each value must be defined once, before its first use.
    pub fn from_proto(model: &ir::Model, memory: &Memory) -> Result<Program> {
        Program::from_proto_with(model, &|proto| read_tensor(proto, memory))
    }

    pub(crate) fn to_proto_with(&self, store: Store) -> ir::Model {
        let write = |graph| graph::write(graph, store);
        let Metadata { producer, producer_version, description, opsets, properties } =
            self.metadata.clone();
        let metadata = ir::Metadata { producer, producer_version, description, opsets, properties };
        ir::Model {
            graphs: self.graphs.iter().map(|(key, graph)| (key.clone(), write(graph))).collect(),
            init: self.init.as_ref().map(write),
            weights: Vec::new(),
            metadata: (self.metadata != Metadata::default()).then_some(metadata),
        }
    }

    pub(crate) fn from_proto_with(model: &ir::Model, load: Load) -> Result<Program> {
        let captures = |graph: &ir::Graph| graph.captures > 0;
        if model.init.as_ref().map_or_else(|| model.graphs.values().any(captures), captures) {
            return Err(invalid!("a graph captures values that no init graph computes").into());
        }
        let read = |proto| graph::read(proto, load, 0);
        let graphs = model.graphs.iter().map(|(key, proto)| Ok((key.clone(), read(proto)?)));
        let ir::Metadata { producer, producer_version, description, opsets, properties } =
            model.metadata.clone().unwrap_or_default();
        Ok(Program {
            metadata: Metadata { producer, producer_version, description, opsets, properties },
            graphs: graphs.collect::<Result<_>>()?,
            init: model.init.as_ref().map(read).transpose()?,
        })
    }
}
