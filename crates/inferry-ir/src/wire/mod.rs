//! Programs to and from the messages of `inferry.ir`.

mod attr;
mod graph;
#[cfg(test)]
mod tests;
mod value;

use inferry_proto::ir;
use inferry_tensor::{Memory, TensorError};

use crate::{ErrorKind, IrError, Program};

type Result<T> = std::result::Result<T, WireError>;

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
            WireError::Tensor(error) if error.is_limit() => ErrorKind::LimitExceeded,
            _ => ErrorKind::InvalidModel,
        }
    }
}

impl Program {
    /// The program as a message, with a copy of its weights.
    ///
    /// What shape inference can find again is left out: a dimension that is neither a number nor a
    /// name becomes unknown.
    pub fn to_proto(&self) -> ir::Model {
        ir::Model {
            graphs: self.graphs.iter().map(|(key, one)| (key.clone(), graph::write(one))).collect(),
            init: self.init.as_ref().map(graph::write),
        }
    }

    /// The program that a message describes. Each value must be defined once, before its first use.
    pub fn from_proto(model: &ir::Model, memory: &Memory) -> Result<Program> {
        let read = |proto| graph::read(proto, memory, 0);
        let graphs = model.graphs.iter().map(|(key, proto)| Ok((key.clone(), read(proto)?)));
        Ok(Program {
            graphs: graphs.collect::<Result<_>>()?,
            init: model.init.as_ref().map(read).transpose()?,
        })
    }
}
