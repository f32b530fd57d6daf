//! Why a request gets no answer, whichever protocol it came by.

use inferry::batch::{BatchError, RequestError};
use inferry::{ErrorKind, TensorError};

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
    NotFound,
    TooLarge,
    Overloaded,
    TimedOut,
    Internal,
}

impl Cause {
    pub(crate) fn because(self, message: impl ToString) -> Refusal {
        Refusal { cause: self, message: message.to_string(), setting: None }
    }

    pub(crate) fn label(self) -> &'static str {
        match self {
            Cause::BadRequest => "bad_request",
            Cause::NotFound => "not_found",
            Cause::TooLarge => "too_large",
            Cause::Overloaded => "overloaded",
            Cause::TimedOut => "timed_out",
            Cause::Internal => "internal",
        }
    }

    fn of(kind: ErrorKind) -> Cause {
        match kind {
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
        Refusal { setting: error.setting(), ..Cause::of(error.kind()).because(error) }
    }
}

impl From<TensorError> for Refusal {
    fn from(error: TensorError) -> Refusal {
        if error.is_limit() { Cause::TooLarge } else { Cause::BadRequest }.because(error)
    }
}

impl From<BatchError> for Refusal {
    fn from(error: BatchError) -> Refusal {
        Cause::BadRequest.because(error)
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
