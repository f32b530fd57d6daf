//! Texts from files: lines, JSON or a table's column.

mod json;

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::IgnoredAny;

use crate::formats;
use crate::formats::table::{Head, position_of};

/// The column or the member that holds the texts, unless another is chosen.
const TEXT: &str = "text";

pub(crate) type Texts = Box<dyn Iterator<Item = Result<String>>>;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Format {
    /// A text a line
    #[value(alias = "text", alias = "lines")]
    Txt,
    /// A JSON object a line
    #[value(alias = "ndjson")]
    Jsonl,
    /// A list of strings or of objects
    Json,
    /// A table with a header
    Csv,
    /// The same, with tabs
    #[value(alias = "tab")]
    Tsv,
}

/// The lines of UTF-8 text, without their endings or a byte order mark.
pub(crate) fn lines(reader: impl BufRead) -> impl Iterator<Item = Result<String>> {
    reader.lines().zip(1usize..).map(|(line, number)| {
        let mut line = line.with_context(|| format!("line {number}"))?;
        // UTF-16 with no mark passes for UTF-8 in which every other byte is zero.
        ensure!(!line.contains('\0'), "line {number} holds a zero byte; save the file as UTF-8");
        // It may end a line or belong to the text, and a guess could change the number of rows.
        ensure!(
            !line.contains('\r'),
            "line {number} holds a carriage return; end lines with LF or CRLF, or use JSON Lines"
        );
        if number == 1 && line.starts_with('\u{feff}') {
            line.remove(0);
        }
        Ok(line)
    })
}

/// The name that messages give `path`, and its contents. `-` is standard input.
pub(crate) fn source(path: &Path) -> Result<(String, Box<dyn BufRead>)> {
    if path == "-" {
        return Ok(("standard input".into(), Box::new(io::stdin().lock())));
    }
    let name = path.display().to_string();
    let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
    Ok((name, Box::new(BufReader::new(file))))
}

/// The texts in `path`, in `format` or else in the one that its extension names.
pub(crate) fn open(path: &Path, format: Option<Format>, column: Option<&str>) -> Result<Texts> {
    let (name, source) = source(path)?;
    let named = || clap::ValueEnum::from_str(&formats::extension(path), true).ok();
    let texts = read(source, format.or_else(named), column).with_context(|| name.clone())?;
    Ok(Box::new(texts.map(move |text| text.with_context(|| name.clone()))))
}

fn read(
    mut source: impl BufRead + 'static,
    format: Option<Format>,
    column: Option<&str>,
) -> Result<Texts> {
    let name = column.unwrap_or(TEXT).to_owned();
    Ok(match format {
        None | Some(Format::Txt) if column.is_some() => {
            bail!("--column needs a table or JSON; name the format with --format")
        }
        None => Box::new(lines(source).enumerate().map(|(index, line)| match line {
            Ok(line) if index == 0 => refuse_structured(&line).map(|()| line),
            other => other,
        })),
        Some(Format::Txt) => Box::new(lines(source)),
        Some(Format::Jsonl) => {
            Box::new(lines(source).zip(1usize..).filter_map(move |(line, number)| match line {
                Ok(line) if line.trim().is_empty() => None,
                Ok(line) => {
                    Some(json::of_line(&line, &name).with_context(|| format!("line {number}")))
                }
                failed => Some(failed),
            }))
        }
        Some(Format::Json) => {
            let texts = json::of_document(&io::read_to_string(&mut source)?, &name)?;
            Box::new((0..texts.len()).map(move |index| Ok(str::from_utf8(&texts[index])?.into())))
        }
        Some(Format::Csv) => read_column(Head::new(source, b','), &name)?,
        Some(Format::Tsv) => read_column(Head::new(source, b'\t'), &name)?,
    })
}

fn read_column(mut head: Head<impl BufRead + 'static>, name: &str) -> Result<Texts> {
    let Some((separator, position)) = head.find_header(&[name])? else {
        let advice = "choose one with --column, or read whole lines with --format txt";
        return Err(head.lacks(&[name], advice));
    };
    let table = head.table(separator, position)?;
    let column =
        position_of(name, &table.columns)?.ok_or_else(|| anyhow!("its header is malformed"))?;
    Ok(Box::new(table.map(move |row| Ok(row?.cells[column].to_owned()))))
}

/// Where nothing names the format, JSON or a table must not be taken for lines of text.
fn refuse_structured(first_line: &str) -> Result<()> {
    let line = first_line.trim();
    let rest = line.strip_prefix(['{', '[']).map(str::trim_start);
    let opens_json = rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['"', '{']))
        && serde_json::from_str::<IgnoredAny>(line).map_or_else(|error| error.is_eof(), |_| true);
    ensure!(!opens_json, "it looks like JSON; give --format jsonl, json or txt");
    let mut cells = line.split([',', ';', '\t']).map(|cell| cell.trim_matches('"'));
    let is_header = line.len() > TEXT.len() && cells.any(|cell| cell.eq_ignore_ascii_case(TEXT));
    ensure!(!is_header, "it looks like a table; give --format csv, tsv or txt");
    Ok(())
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
