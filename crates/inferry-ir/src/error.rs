//! The error that ops, models and pipelines all give, and this crate's own.

use std::sync::Arc;
use std::{fmt, io};

use inferry_tensor::TensorError;

use crate::{FileError, Origin};

/// Whose fault a failure is, and so what a caller can do about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The model breaks the rules of its format.
    InvalidModel,
    /// The model is valid, but uses something that Inferry does not have.
    Unsupported,
    /// The model cannot run on these inputs.
    BadInput,
    /// The memory budget, or the machine, has no room for what was asked.
    OutOfMemory,
    /// The run passed its deadline.
    TimedOut,
    /// The run was cancelled.
    Cancelled,
    /// A fixed limit, such as that on nesting, was reached.
    LimitExceeded,
    /// A file could not be read or written.
    Io,
}

impl ErrorKind {
    /// [`OutOfMemory`](Self::OutOfMemory) if that is why a tensor failed, and else this kind.
    pub fn unless_out_of_memory(self, error: &TensorError) -> ErrorKind {
        if error.is_limit() { ErrorKind::OutOfMemory } else { self }
    }
}

/// Why a model or a pipeline could not be loaded or run.
///
/// `Display` gives the whole message: where it happened, what was found and what would work. The
/// methods give its parts to a program, and [`source`](std::error::Error::source) the failure behind it.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    node: Option<Arc<Origin>>,
    input: Option<String>,
    setting: Option<&'static str>,
    missing_ops: Vec<String>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// An error of this kind, such as an op of your own returns.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        let (node, input, setting, missing_ops, source) = Default::default();
        Error(Box::new(Details {
            kind,
            message: message.into(),
            node,
            input,
            setting,
            missing_ops,
            source,
        }))
    }

    /// An error with the message of `source`, which it keeps.
    pub fn from_source(
        kind: ErrorKind,
        source: impl std::error::Error + Send + Sync + 'static,
    ) -> Error {
        Error::new(kind, source.to_string()).with_source(source)
    }

    /// Whose fault it is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The model's node that failed; the innermost, if it lies in a loop or a branch.
    pub fn node(&self) -> Option<&Origin> {
        self.0.node.as_deref()
    }

    /// The name of the input that is missing, unknown or not as the model declares it.
    pub fn input(&self) -> Option<&str> {
        self.0.input.as_deref()
    }

    /// The builder's method that can supply what the model lacks: `pooling`, `max_tokens` or `rules`.
    pub fn setting(&self) -> Option<&'static str> {
        self.0.setting
    }

    /// The ops for whose lack the model was refused; empty if that is not the cause.
    pub fn missing_ops(&self) -> &[String] {
        &self.0.missing_ops
    }

    /// This error, with the failure behind it.
    pub fn with_source(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Error {
        self.0.source = Some(Arc::new(source));
        self
    }

    /// This error, with `place` before its message.
    pub fn within(mut self, place: impl fmt::Display) -> Error {
        self.0.message = format!("{place}: {}", self.0.message);
        self
    }
}

/// For the layers that know these details.
#[doc(hidden)]
impl Error {
    pub fn with_kind(mut self, kind: ErrorKind) -> Error {
        self.0.kind = kind;
        self
    }

    pub fn with_node(mut self, node: Option<&Arc<Origin>>) -> Error {
        self.0.node = self.0.node.take().or(node.cloned());
        self
    }

    pub fn with_input(mut self, name: &str) -> Error {
        self.0.input = Some(name.into());
        self
    }

    pub fn with_setting(mut self, setting: &'static str) -> Error {
        self.0.setting = Some(setting);
        self
    }

    pub fn with_missing_ops(mut self, ops: Vec<String>) -> Error {
        self.0.missing_ops = ops;
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.0.kind, self.0.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&**self.0.source.as_ref()?)
    }
}

impl From<TensorError> for Error {
    fn from(error: TensorError) -> Error {
        Error::from_source(ErrorKind::BadInput.unless_out_of_memory(&error), error)
    }
}

impl From<ndarray::ShapeError> for Error {
    fn from(error: ndarray::ShapeError) -> Error {
        Error::from_source(ErrorKind::BadInput, error)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Error {
        Error::from_source(ErrorKind::Io, error)
    }
}

impl From<IrError> for Error {
    fn from(error: IrError) -> Error {
        Error::from_source(ErrorKind::InvalidModel, error)
    }
}

impl From<FileError> for Error {
    fn from(error: FileError) -> Error {
        Error::from_source(error.kind(), error)
    }
}

/// A graph, a node or a signature is malformed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct IrError(pub(crate) String);

macro_rules! invalid {
    ($($format:tt)*) => { $crate::IrError(format!($($format)*)) };
}
pub(crate) use invalid;
