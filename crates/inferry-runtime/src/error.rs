//! Why a graph could not be prepared or run.

use std::fmt::Display;

use inferry_ir::ErrorKind;
use inferry_ops::OpError;

/// A graph could not be prepared or run. The message names the input or node at fault.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct RunError {
    kind: ErrorKind,
    message: String,
}

impl RunError {
    /// Whose fault it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> RunError {
        RunError { kind, message: message.into() }
    }

    pub(crate) fn at(node: impl Display, error: &OpError) -> RunError {
        RunError::new(error.kind(), format!("{node}: {error}"))
    }
}
