//! An input that is written on the command line, such as `sr=16000`.

use std::path::Path;

use anyhow::{Result, ensure};
use inferry::tensor::Memory;
use inferry::{DType, Port, Tensor, Value};

use super::shape;
use crate::formats::elements::{Elements, Scalar};
use crate::formats::{self, json_input};

/// Whether `text` is a value for some type of input, and so no file's name.
pub(super) fn is_value(text: &str) -> bool {
    is_json(text) || Scalar::parse(text).is_some()
}

/// JSON, a number, or for an input of strings the text itself. One element fills any rank.
pub(super) fn read(text: &str, port: &Port, memory: &Memory) -> Result<Value> {
    let dtype = shape::declared(port).0;
    let value = match (dtype, Scalar::parse(text)) {
        _ if is_json(text) => json_input::parse(text, &port.value_type, memory)?,
        (Some(DType::String), _) => {
            // Otherwise a file that is mistyped, or of a format that is not read, would pass for a text.
            ensure!(
                !is_like_file(text),
                "{}; a text that is like a file's name needs JSON's quotes",
                super::EXPECTED
            );
            Tensor::scalar_string(text).into()
        }
        (Some(dtype), Some(scalar)) => {
            let mut elements = Elements::new(dtype, memory);
            elements.push(scalar)?;
            elements.finish()?.reshape([0; 0])?.into()
        }
        (None, Some(_)) => json_input::parse(text, &port.value_type, memory)?,
        (_, None) => {
            anyhow::bail!("{}, or else it must be a value such as 16000 or [1,2]", super::EXPECTED)
        }
    };
    Ok(match value {
        Value::Tensor(scalar) if scalar.rank() == 0 => shape::of_list(scalar, port)?.into(),
        other => other,
    })
}

fn is_json(text: &str) -> bool {
    text.starts_with(['[', '{', '"'])
}

fn is_like_file(text: &str) -> bool {
    let extension = formats::extension(text.as_ref());
    let has_extension = extension.starts_with(|c: char| c.is_ascii_alphabetic());
    Path::new(text).exists()
        || !text.contains(char::is_whitespace) && (has_extension || text.contains(['/', '\\']))
}
