//! Why a request gets no answer, whichever protocol it came by.

use std::error::Error;

use inferry::batch::{BatchError, RequestError};
use inferry::{ErrorKind, TensorError};

/// A message may quote the request, however long that is.
const LONGEST_MESSAGE: usize = 8 << 10;

pub(crate) type Result<T> = std::result::Result<T, Refusal>;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Refusal {
    pub(crate) cause: Cause,
    pub(crate) message: String,
    /// As [`inferry::Error::setting`] gives it.
    pub(crate) setting: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cause {
    BadRequest,
    Unauthorized,
    NotFound,
    TooLarge,
    /// A model's memory ran short, which other requests may have caused.
    OutOfMemory,
    Overloaded,
    TimedOut,
    /// The client was too slow to send or to read.
    Stalled,
    /// The client has gone.
    Abandoned,
    Internal,
}

impl Cause {
    pub(crate) fn because(self, message: impl ToString) -> Refusal {
        let message = message.to_string();
        let message = message[..message.floor_char_boundary(LONGEST_MESSAGE)].into();
        Refusal { cause: self, message, setting: None }
    }

    pub(crate) fn label(self) -> &'static str {
        match self {
            Cause::BadRequest => "bad_request",
            Cause::NotFound => "not_found",
            Cause::Unauthorized => "unauthorized",
            Cause::TooLarge | Cause::OutOfMemory => "too_large",
            Cause::Stalled => "stalled",
            Cause::Abandoned => "abandoned",
            Cause::Overloaded => "overloaded",
            Cause::TimedOut => "timed_out",
            Cause::Internal => "internal",
        }
    }

    fn of(error: &inferry::Error) -> Cause {
        let mut sources = std::iter::successors(error.source(), |&source| source.source());
        let could_fit = sources.any(|source| {
            matches!(source.downcast_ref(), Some(TensorError::OutOfMemory { bytes, limit, .. }) if bytes <= limit)
        });
        match error.kind() {
            ErrorKind::OutOfMemory if could_fit => Cause::OutOfMemory,
            ErrorKind::BadInput | ErrorKind::Unsupported => Cause::BadRequest,
            ErrorKind::OutOfMemory | ErrorKind::LimitExceeded => Cause::TooLarge,
            ErrorKind::TimedOut | ErrorKind::Cancelled => Cause::TimedOut,
            _ => Cause::Internal,
        }
    }
}

macro_rules! bad_request {
    ($($format:tt)*) => { $crate::refusal::Cause::BadRequest.because(format_args!($($format)*)) };
}
pub(crate) use bad_request;

impl Refusal {
    /// Says which input or output it concerns.
    pub(crate) fn about(self, role: &str, name: &str) -> Refusal {
        self.cause.because(format_args!("{role} {name:?}: {}", self.message))
    }
}

impl From<inferry::Error> for Refusal {
    fn from(error: inferry::Error) -> Refusal {
        Refusal { setting: error.setting(), ..Cause::of(&error).because(error) }
    }
}

impl From<TensorError> for Refusal {
    fn from(error: TensorError) -> Refusal {
        inferry::Error::from(error).into()
    }
}

impl From<BatchError> for Refusal {
    fn from(error: BatchError) -> Refusal {
        match error {
            BatchError::Tensor(error) => error.into(),
            other => Cause::BadRequest.because(other),
        }
    }
}

impl From<serde_json::Error> for Refusal {
    fn from(error: serde_json::Error) -> Refusal {
        bad_request!("cannot read the JSON: {error}")
    }
}

impl From<std::io::Error> for Refusal {
    fn from(error: std::io::Error) -> Refusal {
        Cause::Internal.because(error)
    }
}

impl From<RequestError<Refusal>> for Refusal {
    fn from(error: RequestError<Refusal>) -> Refusal {
        match error {
            RequestError::Refused(refusal) => refusal,
            RequestError::QueueFull(_) => Cause::Overloaded.because(error),
            RequestError::TimedOut => Cause::TimedOut.because(error),
            RequestError::HandlerFailed(_) => Cause::Internal.because(error),
        }
    }
}
