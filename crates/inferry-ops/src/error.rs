//! How ops say why they could not be bound or evaluated. Whoever runs the op adds which node it was.

use inferry_ir::{Error, ErrorKind};
use inferry_text::TextError;

/// The result of an op.
pub type Result<T> = std::result::Result<T, Error>;

/// The failure of a function of the text crate.
pub(crate) fn of_text(error: TextError) -> Error {
    match error {
        TextError::Memory(error) => error.into(),
        other => Error::from_source(ErrorKind::BadInput, other),
    }
}

/// An error for arguments that the op's specification does not allow.
macro_rules! invalid {
    ($($format:tt)*) => { $crate::Error::new(inferry_ir::ErrorKind::BadInput, format!($($format)*)) };
}

/// An error for arguments that the specification allows, but that are not implemented.
macro_rules! unsupported {
    ($($format:tt)*) => { $crate::Error::new(inferry_ir::ErrorKind::Unsupported, format!($($format)*)) };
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
