//! The errors that this crate makes itself.

use std::io;
use std::path::Path;

use inferry_ir::{Error, ErrorKind};

pub(crate) fn bad_input(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::BadInput, message)
}

/// The failure to `verb` a file.
pub(crate) fn cannot(verb: &str, path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::from(error).within(format_args!("cannot {verb} {}", path.display()))
}

/// Says which of several signatures an error concerns.
pub(crate) fn of_signature(error: impl Into<Error>, key: &str) -> Error {
    error.into().within(format_args!("signature {key:?} (choose another to leave it out)"))
}
