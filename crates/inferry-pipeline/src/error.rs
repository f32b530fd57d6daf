//! The errors that pipelines make themselves.

use inferry_batch::BatchError;
use inferry_ir::{Error, ErrorKind};
pub(crate) use inferry_source::error::{bad_input, invalid, unsupported};

pub(crate) fn pooling_not_stated() -> Error {
    let message = "the model does not state how its token vectors are pooled: it has no modules.json \
        with a Pooling module that names a mode, and its graph gives no sentence_embedding";
    bad_input(message.into()).with_setting("pooling")
}

pub(crate) fn of_batch(error: BatchError) -> Error {
    match error {
        BatchError::Tensor(error) => error.into(),
        other => {
            Error::from_source(ErrorKind::InvalidModel, other).within("cannot batch the texts")
        }
    }
}
