//! Why an op could not be bound or evaluated.

use inferry_ir::{ErrorKind, IrError};
use inferry_tensor::TensorError;

/// The result of an op.
pub type Result<T> = std::result::Result<T, OpError>;

/// What an op found and what would work. Whoever runs the op adds which node it was.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct OpError {
    kind: ErrorKind,
    message: String,
}

impl OpError {
    /// An error of this kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> OpError {
        OpError { kind, message: message.into() }
    }

    /// Whose fault it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl From<TensorError> for OpError {
    fn from(error: TensorError) -> OpError {
        let kind = if error.is_limit() { ErrorKind::LimitExceeded } else { ErrorKind::BadInput };
        OpError::new(kind, error.to_string())
    }
}

impl From<IrError> for OpError {
    fn from(error: IrError) -> OpError {
        OpError::new(ErrorKind::InvalidModel, error.to_string())
    }
}

/// An error for arguments that the op's specification does not allow.
macro_rules! invalid {
    ($($format:tt)*) => { $crate::OpError::new(inferry_ir::ErrorKind::BadInput, format!($($format)*)) };
}

/// An error for arguments that the specification allows, but that are not implemented.
macro_rules! unsupported {
    ($($format:tt)*) => { $crate::OpError::new(inferry_ir::ErrorKind::Unsupported, format!($($format)*)) };
}

/// Returns an [`invalid!`] error unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($format:tt)*) => {
        match $condition {
            true => {}
            false => return Err($crate::error::invalid!($($format)*)),
        }
    };
}

pub(crate) use {ensure, invalid, unsupported};
