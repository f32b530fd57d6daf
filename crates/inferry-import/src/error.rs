//! Why a model could not be imported.

use std::sync::Arc;
use std::{fmt, io};

use inferry_ir::{Error, ErrorKind, IrError, Origin};
use inferry_tensor::TensorError;

/// A model, or a value in a framework's format, could not be imported.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ImportError {
    kind: ErrorKind,
    message: String,
    missing_ops: Vec<MissingOp>,
    node: Option<Arc<Origin>>,
    source: Option<Arc<io::Error>>,
    /// The setting that could supply what is missing.
    setting: Option<&'static str>,
}

/// An op that a model uses and no rule table covers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MissingOp {
    /// The op's domain; empty for the framework's own.
    pub domain: String,
    /// The op's name.
    pub op: String,
    /// The version of the domain that the model asks for; 0 in a framework without versions.
    pub version: i64,
}

impl ImportError {
    /// An error for a rule function or an expander to return. The importer adds the node's name.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> ImportError {
        ImportError {
            kind,
            message: message.into(),
            missing_ops: Vec::new(),
            node: None,
            source: None,
            setting: None,
        }
    }

    pub(crate) fn missing(message: String, missing_ops: Vec<MissingOp>) -> ImportError {
        ImportError { missing_ops, ..ImportError::new(ErrorKind::Unsupported, message) }
            .with_setting("rules")
    }

    pub(crate) fn with_setting(self, setting: &'static str) -> ImportError {
        ImportError { setting: Some(setting), ..self }
    }

    pub(crate) fn io(message: String, error: io::Error) -> ImportError {
        ImportError { source: Some(error.into()), ..ImportError::new(ErrorKind::Io, message) }
    }

    /// Whose fault the failure is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Every op that the model needs and the tables lack. It is empty for any other failure.
    pub fn missing_ops(&self) -> &[MissingOp] {
        &self.missing_ops
    }

    /// Says at which node the failure happened.
    pub(crate) fn at(mut self, node: impl Into<Arc<Origin>>) -> ImportError {
        let node = node.into();
        self.node.get_or_insert_with(|| node.clone());
        self.within(node)
    }

    /// Says where the failure happened.
    pub(crate) fn within(mut self, place: impl fmt::Display) -> ImportError {
        self.message = format!("{place}: {}", self.message);
        self
    }
}

impl fmt::Display for MissingOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.op.escape_debug())?;
        match (self.domain.as_str(), self.version) {
            ("", 0) => Ok(()),
            ("", version) => write!(f, " (opset {version})"),
            (domain, 0) => write!(f, " (domain {})", domain.escape_debug()),
            (domain, version) => write!(f, " (domain {}, opset {version})", domain.escape_debug()),
        }
    }
}

impl From<ImportError> for Error {
    fn from(
        ImportError { kind, message, missing_ops, node, source, setting }: ImportError,
    ) -> Error {
        let mut error = Error::new(kind, message).with_node(node.as_ref());
        if !missing_ops.is_empty() {
            let ops = missing_ops.iter().map(ToString::to_string).collect();
            error = error.with_missing_ops(ops);
        }
        if let Some(setting) = setting {
            error = error.with_setting(setting);
        }
        // The error is shared only if this one was cloned.
        let own = |shared| {
            Arc::try_unwrap(shared).unwrap_or_else(|shared: Arc<io::Error>| shared.kind().into())
        };
        match source {
            Some(source) => error.with_source(own(source)),
            None => error,
        }
    }
}

impl From<Error> for ImportError {
    fn from(error: Error) -> ImportError {
        ImportError::new(error.kind(), error.to_string())
    }
}

impl From<IrError> for ImportError {
    fn from(error: IrError) -> ImportError {
        invalid!("{error}")
    }
}

impl From<TensorError> for ImportError {
    fn from(error: TensorError) -> ImportError {
        ImportError::new(ErrorKind::InvalidModel.unless_out_of_memory(&error), error.to_string())
    }
}

macro_rules! invalid {
    ($($format:tt)*) => {
        $crate::ImportError::new(inferry_ir::ErrorKind::InvalidModel, format!($($format)*))
    };
}

macro_rules! unsupported {
    ($($format:tt)*) => {
        $crate::ImportError::new(inferry_ir::ErrorKind::Unsupported, format!($($format)*))
    };
}

pub(crate) use {invalid, unsupported};
