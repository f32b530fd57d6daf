//! From Inferry's errors to the package's exceptions.

use std::fmt::Display;

use inferry::{Error, ErrorKind};
use pyo3::{PyErr, PyResult, import_exception};

import_exception!(inferry.errors, FileError);
import_exception!(inferry.errors, InputError);
import_exception!(inferry.errors, InternalError);
import_exception!(inferry.errors, LimitError);
import_exception!(inferry.errors, ModelError);
import_exception!(inferry.errors, UnsupportedError);

pub(crate) fn bad_input(why: impl Display) -> PyErr {
    InputError::new_err(why.to_string())
}

pub(crate) fn unsupported(why: impl Display) -> PyErr {
    UnsupportedError::new_err(why.to_string())
}

pub(crate) fn internal(why: impl Display) -> PyErr {
    InternalError::new_err(why.to_string())
}

pub(crate) trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T, E: Into<Error>> OrRaise<T> for Result<T, E> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| {
            let error: Error = error.into();
            let message = match error.setting() {
                Some("architectures" | "rules") => {
                    format!("{error}\n# Give the table as rules=[PATH].")
                }
                Some(setting) => format!("{error}; give {setting}=..."),
                None => error.to_string(),
            };
            match error.kind() {
                ErrorKind::BadInput => InputError::new_err(message),
                ErrorKind::InvalidModel => ModelError::new_err(message),
                ErrorKind::Unsupported => UnsupportedError::new_err(message),
                ErrorKind::Io => FileError::new_err(message),
                ErrorKind::Cancelled => InternalError::new_err(message),
                _ => LimitError::new_err(message),
            }
        })
    }
}
