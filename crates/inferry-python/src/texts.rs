//! An argument that holds texts: any iterable of `str`, or an Arrow column.

use pyo3::exceptions::PyImportError;
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::arrow::visit_strings;
use crate::errors::bad_input;

pub(crate) fn read(argument: &Bound<'_, PyAny>) -> PyResult<Vec<String>> {
    if argument.is_instance_of::<PyString>() {
        return Err(bad_input("expected a list of texts, found one str; write [text]"));
    }
    let mut texts = Vec::new();
    let is_arrow = visit_strings(argument, &mut |bytes| {
        let row = texts.len();
        let bytes = bytes.ok_or_else(|| bad_input(format_args!("text {row} is null")))?;
        let text =
            str::from_utf8(bytes).map_err(|why| bad_input(format_args!("text {row}: {why}")))?;
        texts.push(text.to_owned());
        Ok(())
    });
    match is_arrow {
        Ok(true) => return Ok(texts),
        // A pandas Series offers Arrow's interface even where pyarrow is not installed.
        Err(error) if !error.is_instance_of::<PyImportError>(argument.py()) => return Err(error),
        _ => {}
    }
    let text = |(row, item): (usize, PyResult<Bound<PyAny>>)| {
        item?.extract().map_err(|why| bad_input(format_args!("text {row} is not a str: {why}")))
    };
    argument.try_iter()?.enumerate().map(text).collect()
}
