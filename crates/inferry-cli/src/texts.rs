//! Texts from files, a line at a time.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use crate::formats;

pub(crate) type Texts = Box<dyn Iterator<Item = Result<String>>>;

/// The lines of UTF-8 text, without their endings or a byte order mark.
pub(crate) fn lines(reader: impl BufRead) -> impl Iterator<Item = Result<String>> {
    reader.lines().zip(1usize..).map(|(line, number)| {
        let line = line.with_context(|| format!("line {number}"))?;
        // UTF-16 with no mark passes for UTF-8 in which every other byte is zero.
        ensure!(!line.contains('\0'), "line {number} holds a zero byte; save the file as UTF-8");
        // It may end a line or belong to the text, and a guess could change the number of rows.
        ensure!(
            !line.contains('\r'),
            "line {number} holds a carriage return; end lines with LF or CRLF, or use JSON Lines"
        );
        Ok(match line.strip_prefix('\u{feff}') {
            Some(rest) if number == 1 => rest.to_owned(),
            _ => line,
        })
    })
}

/// A text for each line of `path`, or for each record if it is JSON Lines. `-` is standard input.
pub(crate) fn open(path: &Path) -> Result<Texts> {
    if path == "-" {
        return Ok(Box::new(lines(io::stdin().lock()).map(|line| line.context("standard input"))));
    }
    let name = path.display().to_string();
    let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
    let lines = lines(BufReader::new(file));
    let texts: Texts = match formats::extension(path).as_str() {
        "jsonl" | "ndjson" => {
            Box::new(lines.zip(1usize..).filter_map(|(line, number)| match line {
                Ok(line) if line.trim().is_empty() => None,
                Ok(line) => Some(text_field(&line).with_context(|| format!("line {number}"))),
                failed => Some(failed),
            }))
        }
        _ => Box::new(lines),
    };
    Ok(Box::new(texts.map(move |text| text.with_context(|| name.clone()))))
}

fn text_field(line: &str) -> Result<String> {
    let record: Value = serde_json::from_str(line).map_err(|error| {
        anyhow!("not valid JSON at column {}; each line must be one object", error.column())
    })?;
    let text = record.get("text").and_then(Value::as_str);
    Ok(text.context(r#"expected an object with a string, such as {"text": "..."}"#)?.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> Result<Vec<String>> {
        lines(bytes).collect()
    }

    #[test]
    fn line_endings_and_marks_make_no_difference() -> Result<()> {
        for saved in ["a\n\nb\n", "a\n\nb", "\u{feff}a\r\n\r\nb\r\n"] {
            assert_eq!(read(saved.as_bytes())?, ["a", "", "b"]);
        }
        Ok(())
    }

    #[test]
    fn a_carriage_return_by_itself_is_refused() {
        assert!(read(b"tea\rcake\r").unwrap_err().to_string().contains("carriage return"));
    }

    #[test]
    fn other_encodings_are_refused_with_the_line() {
        for saved in [&b"tea\ncaf\xe9\n"[..], b"tea\na\0b\0"] {
            let message = format!("{:#}", read(saved).unwrap_err());
            assert!(message.contains("line 2") && message.contains("UTF-8"), "{message}");
        }
    }
}
