//! The `.inferry` file: a header, the protobuf IR, and aligned weights. `docs/format.md` specifies it.

mod header;
mod read;
mod write;

use std::io;

pub use header::FILE_MAGIC;
use inferry_tensor::TensorError;

use crate::{ErrorKind, IrError, WireError};

/// Each weight starts at a multiple of this: a cache line, and the widest vector.
const ALIGNMENT: u64 = 64;
/// The key in `external_data` under which a tensor gives its position among the weights.
const WEIGHT_KEY: &str = "weight";

/// An `.inferry` file could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FileError {
    /// It does not start with the magic number.
    #[error("this is not an Inferry file: it does not start with the magic number")]
    Foreign,
    /// It ends too early.
    #[error("the file is truncated: it has {found} bytes of {expected}")]
    Truncated {
        /// The bytes that it has.
        found: u64,
        /// The bytes that its header promises, or those of a header.
        expected: u64,
    },
    /// Its bytes are not those that were written.
    #[error("the file is damaged: {0}")]
    Damaged(&'static str),
    /// A later release wrote it.
    #[error(
        "the file has format version {0}, which is newer than this release's {newest}; upgrade Inferry",
        newest = header::VERSION
    )]
    Newer(u32),
    /// It is whole, but holds no well-formed program, or one that does not fit in memory.
    #[error(transparent)]
    Program(#[from] WireError),
    /// Reading failed.
    #[error("cannot read the file: {0}")]
    Io(#[from] io::Error),
}

impl FileError {
    /// Whose fault the failure is.
    pub fn kind(&self) -> ErrorKind {
        match self {
            FileError::Newer(_) => ErrorKind::Unsupported,
            FileError::Program(error) => error.kind(),
            FileError::Io(_) => ErrorKind::Io,
            _ => ErrorKind::InvalidModel,
        }
    }
}

impl From<IrError> for FileError {
    fn from(error: IrError) -> FileError {
        FileError::Program(error.into())
    }
}

impl From<TensorError> for FileError {
    fn from(error: TensorError) -> FileError {
        FileError::Program(error.into())
    }
}
