//! The errors that pipelines make themselves.

use inferry_batch::BatchError;
use inferry_ir::{Error, ErrorKind};

/// A file of the model is missing or malformed.
pub(crate) fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidModel, message)
}

/// The model needs a step that the pipeline does not have.
pub(crate) fn unsupported(message: String) -> Error {
    Error::new(ErrorKind::Unsupported, message)
}

/// A text or an option cannot be used with this model.
pub(crate) fn bad_input(message: String) -> Error {
    Error::new(ErrorKind::BadInput, message)
}

/// A file could not be read or downloaded.
pub(crate) fn io(message: String) -> Error {
    Error::new(ErrorKind::Io, message)
}

pub(crate) fn pooling_not_stated() -> Error {
    let message = "the model does not state how its token vectors are pooled: it has no modules.json \
        with a Pooling module that names a mode, and its graph gives no sentence_embedding";
    bad_input(message.into()).with_setting("pooling")
}

pub(crate) fn max_tokens_not_stated() -> Error {
    let message = "the model does not state how many tokens it takes: it has no max_seq_length or model_max_length";
    bad_input(message.into()).with_setting("max_tokens")
}

pub(crate) fn of_batch(error: BatchError) -> Error {
    match error {
        BatchError::Tensor(error) => error.into(),
        other => {
            Error::from_source(ErrorKind::InvalidModel, other).within("cannot batch the texts")
        }
    }
}
