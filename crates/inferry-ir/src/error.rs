//! The kinds of failure that every layer reports, and this crate's own error.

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
    /// A limit on memory, nesting or time was reached.
    LimitExceeded,
    /// A file could not be read or written.
    Io,
}

/// A graph, a node or a signature is malformed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct IrError(pub(crate) String);

macro_rules! invalid {
    ($($format:tt)*) => { $crate::IrError(format!($($format)*)) };
}
pub(crate) use invalid;
