//! Why a text operation failed.

use inferry_tensor::TensorError;

/// The result of a text operation.
pub type Result<T> = std::result::Result<T, TextError>;

/// What an operation found, and what would work.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TextError {
    /// An argument is out of range, or does not fit another.
    #[error("{0}")]
    Argument(String),
    /// A string does not spell a number of the type asked for.
    #[error("the string {text} is not a number of type {expected}")]
    Number {
        /// The string's beginning, in quotes.
        text: String,
        /// The type's name.
        expected: &'static str,
    },
    /// Text is not valid in its encoding.
    #[error("{0}")]
    Encoding(String),
    /// A regular expression cannot be compiled.
    #[error("invalid regular expression pattern {pattern}: {reason}")]
    Pattern {
        /// The pattern's beginning, in quotes.
        pattern: String,
        /// What is wrong with it.
        reason: String,
    },
    /// The result would not fit in the memory budget.
    #[error(transparent)]
    Memory(#[from] TensorError),
}

/// A string as a message shows it: in quotes, escaped, and cut short if it is long.
pub fn quoted(text: &[u8]) -> String {
    const LONGEST: usize = 80;
    let shown = String::from_utf8_lossy(&text[..text.len().min(LONGEST)]);
    format!("{shown:?}{}", if text.len() > LONGEST { "..." } else { "" })
}

/// Returns a [`TextError::Argument`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($format:tt)*) => {
        match $condition {
            true => {}
            false => return Err($crate::TextError::Argument(format!($($format)*))),
        }
    };
}

pub(crate) use ensure;
