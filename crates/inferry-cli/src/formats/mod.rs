//! Values as files.
//!
//! In JSON a tensor is nested lists. What JSON lacks is spelled the same in both directions:
//! `"NaN"`, `"Infinity"` and `"-Infinity"`; `{"re": 1.0, "im": 2.0}` for a complex number; and
//! `{"bytes": [255]}` for a string that is not UTF-8. A map is an object.

pub(crate) mod elements;
pub(crate) mod json_input;
pub(crate) mod json_output;
pub(crate) mod npz;
pub(crate) mod rows;
pub(crate) mod table;

use std::path::Path;

/// The extension in lower case; empty if there is none.
pub(crate) fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Whether the file starts as NumPy's arrays do.
pub(crate) fn is_npy(path: &Path) -> anyhow::Result<bool> {
    crate::destination::starts_with(path, b"\x93NUMPY")
}

/// The start of a user's text in quotes, for a message.
pub(crate) fn excerpt(text: &str) -> String {
    const LONGEST: usize = 60;
    match text.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

#[cfg(test)]
mod tests {
    use anyhow::Result;
    use inferry::ir::Dim;
    use inferry::tensor::Memory;
    use inferry::{DType, ValueType};

    use super::*;

    fn through(text: &str, dtype: Option<DType>) -> Result<String> {
        let (declared, memory) = (ValueType::Tensor { dtype, shape: None }, Memory::new(1 << 20));
        let value = json_input::parse(text, &declared, &memory)?;
        let mut written = Vec::new();
        json_output::write(&mut written, &value, &memory)?;
        Ok(String::from_utf8(written)?)
    }

    #[test]
    fn json_keeps_every_value() -> Result<()> {
        for (text, dtype) in [
            (r#"[[0.1,"NaN"],["-Infinity",-0.0]]"#, DType::F32),
            ("0.30000000000000004", DType::F64),
            ("[9007199254740993,-9223372036854775808]", DType::I64),
            ("[18446744073709551615]", DType::U64),
            ("[[],[]]", DType::I8),
            ("[true,false]", DType::Bool),
            (r#"[{"re":1.0,"im":-2.5}]"#, DType::Complex64),
            (r#"["a\"\n",{"bytes":[255,0]}]"#, DType::String),
        ] {
            assert_eq!(through(text, Some(dtype))?, text);
        }
        assert_eq!(through("\u{feff}[1, 2.0]\r\n", Some(DType::I32))?, "[1,2]");
        assert_eq!(through("[1, 2.5]", None)?, "[1.0,2.5]");
        Ok(())
    }

    #[test]
    fn json_that_would_change_is_refused() {
        for (text, dtype, cause) in [
            ("[[1, 2], [3]]", DType::F32, "ragged"),
            ("[1, [2]]", DType::F32, "ragged"),
            ("[1.5]", DType::I64, "1.5"),
            ("[256]", DType::U8, "256"),
            ("[-1]", DType::U64, "-1"),
            ("[1e10]", DType::F16, "float16"),
            ("[null]", DType::F32, "null"),
            ("[2]", DType::Bool, "bool"),
        ] {
            let message = format!("{:#}", through(text, Some(dtype)).unwrap_err());
            assert!(message.contains(cause), "{message}");
        }
    }

    #[test]
    fn an_empty_list_takes_the_declared_inner_dimensions() -> Result<()> {
        let shape = Some(vec![Dim::named("batch"), Dim::of(3)]);
        let declared = ValueType::Tensor { dtype: Some(DType::F32), shape };
        let value = json_input::parse("[]", &declared, &Memory::new(1024))?;
        assert_eq!(value.tensor()?.shape(), [0, 3]);
        Ok(())
    }
}
