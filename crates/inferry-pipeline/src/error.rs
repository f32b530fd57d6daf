//! What can go wrong in a pipeline.

use inferry_batch::BatchError;
use inferry_ir::ErrorKind;
use inferry_tensor::TensorError;

/// A pipeline could not be loaded or run. `Display` gives the whole message.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Neither the model's files nor the caller said how to pool.
    #[error(
        "the model does not state how its token vectors are pooled: it has no modules.json with a Pooling module that names a mode, and its graph gives no sentence_embedding"
    )]
    PoolingNotStated,
    /// Neither the model's files nor the caller said where to cut a long text.
    #[error(
        "the model does not state how many tokens it takes: it has no max_seq_length or model_max_length"
    )]
    MaxTokensNotStated,
    /// A file of the model is missing or malformed.
    #[error("{0}")]
    Invalid(String),
    /// The model needs a step that the pipeline does not have.
    #[error("{0}")]
    Unsupported(String),
    /// A text or an option cannot be used with this model.
    #[error("{0}")]
    BadInput(String),
    /// A file could not be read or downloaded.
    #[error("{0}")]
    Io(String),
    /// The graph could not be loaded or run.
    #[error(transparent)]
    Model(#[from] inferry_model::Error),
    /// A tensor could not be made or read.
    #[error(transparent)]
    Tensor(#[from] TensorError),
}

impl From<BatchError> for Error {
    fn from(error: BatchError) -> Error {
        match error {
            BatchError::Tensor(error) => Error::Tensor(error),
            other => Error::Invalid(format!("cannot batch the texts: {other}")),
        }
    }
}

impl Error {
    /// Whose fault the failure is.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Error::PoolingNotStated | Error::MaxTokensNotStated | Error::BadInput(_) => {
                ErrorKind::BadInput
            }
            Error::Tensor(error) if error.is_limit() => ErrorKind::LimitExceeded,
            Error::Invalid(_) | Error::Tensor(_) => ErrorKind::InvalidModel,
            Error::Unsupported(_) => ErrorKind::Unsupported,
            Error::Io(_) => ErrorKind::Io,
            Error::Model(error) => error.kind(),
        }
    }
}
