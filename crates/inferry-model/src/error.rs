//! Why a model could not be loaded or run.

use std::io;
use std::path::Path;

use inferry_ir::{ErrorKind, FileError};
use inferry_ops::OpError;
use inferry_runtime::RunError;

/// A model could not be loaded or run. The message says what was found and what would work.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    missing_ops: Vec<String>,
}

impl Error {
    /// Whose fault it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The ops for whose lack the model was refused; empty if that is not the cause.
    pub fn missing_ops(&self) -> &[String] {
        &self.missing_ops
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        Error { kind, message: message.into(), missing_ops: Vec::new() }
    }

    /// The failure to `verb` a file.
    pub(crate) fn io(verb: &str, path: &Path) -> impl Fn(io::Error) -> Error {
        move |error| Error::new(ErrorKind::Io, format!("cannot {verb} {}: {error}", path.display()))
    }

    /// Says which signature it concerns.
    pub(crate) fn of_signature(self, key: &str) -> Error {
        Error {
            message: format!(
                "signature {key:?} (choose another to leave it out): {}",
                self.message
            ),
            ..self
        }
    }
}

impl From<RunError> for Error {
    fn from(error: RunError) -> Error {
        Error::new(error.kind(), error.to_string())
    }
}

impl From<OpError> for Error {
    fn from(error: OpError) -> Error {
        Error::new(error.kind(), error.to_string())
    }
}

impl From<FileError> for Error {
    fn from(error: FileError) -> Error {
        Error::new(error.kind(), error.to_string())
    }
}

#[cfg(any(feature = "onnx", feature = "tensorflow"))]
impl From<inferry_import::ImportError> for Error {
    fn from(error: inferry_import::ImportError) -> Error {
        let missing_ops = error.missing_ops().iter().map(ToString::to_string).collect();
        Error { missing_ops, ..Error::new(error.kind(), error.to_string()) }
    }
}
