//! The errors of a model's files, by their kind.

use inferry_ir::{Error, ErrorKind};

/// A file of the model is missing or malformed.
pub fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidModel, message)
}

/// The model needs a step that cannot be run.
pub fn unsupported(message: String) -> Error {
    Error::new(ErrorKind::Unsupported, message)
}

/// A text or an option cannot be used with this model.
pub fn bad_input(message: String) -> Error {
    Error::new(ErrorKind::BadInput, message)
}

/// A file could not be read or downloaded.
pub(crate) fn io(message: String) -> Error {
    Error::new(ErrorKind::Io, message)
}

pub(crate) fn max_tokens_not_stated() -> Error {
    let message = "the model does not state how many tokens it takes: it has no max_seq_length or model_max_length";
    bad_input(message.into()).with_setting("max_tokens")
}
