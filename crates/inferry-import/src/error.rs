//! Why a model could not be imported.

use std::fmt;

use inferry_ir::{ErrorKind, IrError};
use inferry_tensor::TensorError;

/// A model, or a value in a framework's format, could not be imported.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ImportError {
    kind: ErrorKind,
    message: String,
    missing_ops: Vec<MissingOp>,
}

/// An op that a model uses and no rule table covers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MissingOp {
    /// The op's domain; empty for the framework's own.
    pub domain: String,
    /// The op's name.
    pub op: String,
    /// The version of the domain that the model asks for; 0 in a framework without versions.
    pub version: i64,
}

impl ImportError {
    /// An error for a rule function or an expander to return. The importer adds the node's name.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> ImportError {
        ImportError { kind, message: message.into(), missing_ops: Vec::new() }
    }

    pub(crate) fn missing(message: String, missing_ops: Vec<MissingOp>) -> ImportError {
        ImportError { kind: ErrorKind::Unsupported, message, missing_ops }
    }

    /// Whose fault the failure is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Every op that the model needs and the tables lack. It is empty for any other failure.
    pub fn missing_ops(&self) -> &[MissingOp] {
        &self.missing_ops
    }

    /// Says where the failure happened.
    pub(crate) fn within(mut self, place: impl fmt::Display) -> ImportError {
        self.message = format!("{place}: {}", self.message);
        self
    }
}

impl fmt::Display for MissingOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.op.escape_debug())?;
        match (self.domain.as_str(), self.version) {
            ("", 0) => Ok(()),
            ("", version) => write!(f, " (opset {version})"),
            (domain, 0) => write!(f, " (domain {})", domain.escape_debug()),
            (domain, version) => write!(f, " (domain {}, opset {version})", domain.escape_debug()),
        }
    }
}

impl From<IrError> for ImportError {
    fn from(error: IrError) -> ImportError {
        invalid!("{error}")
    }
}

impl From<TensorError> for ImportError {
    fn from(error: TensorError) -> ImportError {
        let kind =
            if error.is_limit() { ErrorKind::LimitExceeded } else { ErrorKind::InvalidModel };
        ImportError::new(kind, error.to_string())
    }
}

macro_rules! invalid {
    ($($format:tt)*) => {
        $crate::ImportError::new(inferry_ir::ErrorKind::InvalidModel, format!($($format)*))
    };
}

macro_rules! unsupported {
    ($($format:tt)*) => {
        $crate::ImportError::new(inferry_ir::ErrorKind::Unsupported, format!($($format)*))
    };
}

pub(crate) use {invalid, unsupported};
