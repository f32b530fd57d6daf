//! The answers of the text commands, in each format.

mod array;
mod earlier;

use std::borrow::Cow;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Result, bail, ensure};

use crate::destination::Destination;
use crate::formats::{self, npz};

/// Extensions that promise a format which is not written. Any other unknown one names no format.
const OTHER_FORMATS: &[&str] = &[
    "7z",
    "arff",
    "arrow",
    "avro",
    "bin",
    "bson",
    "bz2",
    "cbor",
    "db",
    "doc",
    "docx",
    "duckdb",
    "faiss",
    "feather",
    "fvecs",
    "gguf",
    "gz",
    "h5",
    "hdf",
    "hdf5",
    "htm",
    "html",
    "inferry",
    "ipc",
    "joblib",
    "lance",
    "lz4",
    "mat",
    "msgpack",
    "nc",
    "ods",
    "onnx",
    "orc",
    "parquet",
    "pb",
    "pbtxt",
    "pdf",
    "pickle",
    "pkl",
    "png",
    "pq",
    "pt",
    "pth",
    "rds",
    "safetensors",
    "sql",
    "sqlite",
    "sqlite3",
    "tar",
    "tfrecord",
    "tgz",
    "toml",
    "xls",
    "xlsx",
    "xml",
    "xz",
    "yaml",
    "yml",
    "zarr",
    "zip",
    "zst",
];

/// How one command's answers are written.
pub(crate) trait Report {
    type Value;

    /// What the numbers are called: the last member of the JSON object.
    const NUMBERS: &str;

    /// The line for people, without its ending.
    fn plain(&self, out: &mut dyn Write, value: &Self::Value) -> io::Result<()>;

    /// The members of the JSON object that follow `index`.
    fn json(&self, out: &mut dyn Write, value: &Self::Value) -> io::Result<()>;

    /// The columns of a table that follow `index`: any label's, and one for each number of a row.
    fn columns(&self) -> Vec<String>;

    /// The label, if the answers have one.
    fn label(_value: &Self::Value) -> Option<&str> {
        None
    }

    /// The shape of one text's row in an array.
    fn row_shape(&self) -> Vec<usize>;

    /// The numbers in that row.
    fn row(&self, value: &Self::Value) -> Vec<f32>;
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Plain,
    JsonLines,
    Json,
    Table { separator: u8 },
    Npy,
    Npz,
}

impl Format {
    /// The format for a file of this name, or for standard output.
    pub(crate) fn of(path: Option<&Path>, json: bool) -> Result<Format> {
        let extension = path.map(formats::extension).unwrap_or_default();
        let format = match extension.as_str() {
            "jsonl" | "ndjson" => return Ok(Format::JsonLines),
            "json" => return Ok(Format::Json),
            "csv" => Format::Table { separator: b',' },
            "tsv" | "tab" => Format::Table { separator: b'\t' },
            "npy" => Format::Npy,
            "npz" => Format::Npz,
            other if OTHER_FORMATS.contains(&other) => bail!(
                "--output cannot write .{other}; .npy, .npz, .json, .jsonl, .csv, .tsv or .txt would work"
            ),
            _ => return Ok(if json { Format::JsonLines } else { Format::Plain }),
        };
        ensure!(
            !json,
            "--json does not go with a .{extension} file; leave it out, or write .jsonl"
        );
        Ok(format)
    }

    /// Fails if `destination` holds anything but earlier results.
    pub(crate) fn check(self, destination: &Destination) -> Result<()> {
        match self {
            Format::Npy => destination.replace_only("a NumPy array", formats::is_npy),
            Format::Npz => destination.replace_only("earlier results", earlier::is_archive),
            _ => destination.replace_only("earlier results", earlier::is_text),
        }
    }

    /// Writes a row for each value. An array's rows wait in the folder `scratch`.
    pub(crate) fn write<R: Report>(
        self,
        out: &mut dyn Write,
        scratch: &Path,
        report: &R,
        values: impl Iterator<Item = Result<R::Value>>,
    ) -> Result<()> {
        let array = |out: &mut dyn Write, values: &mut dyn Iterator<Item = Result<R::Value>>| {
            let rows = values.map(|value| Ok(report.row(&value?)));
            array::write(out, scratch, &report.row_shape(), rows)
        };
        match self {
            Format::Plain => write_lines(out, values, |out, _, value| report.plain(out, value)),
            Format::JsonLines => write_lines(out, values, |out, index, value| {
                write_object(out, report, index, value)
            }),
            Format::Json => write_list(out, report, values),
            Format::Table { separator } => write_table(out, separator, report, values),
            Format::Npy => array(out, &mut { values }),
            Format::Npz => npz::write(out, R::NUMBERS, |out| array(out, &mut { values })),
        }
    }
}

fn write_lines<T>(
    out: &mut dyn Write,
    values: impl Iterator<Item = Result<T>>,
    write: impl Fn(&mut dyn Write, usize, &T) -> io::Result<()>,
) -> Result<()> {
    for (index, value) in values.enumerate() {
        write(out, index, &value?)?;
        writeln!(out)?;
        out.flush()?;
    }
    Ok(())
}

fn write_object<R: Report>(
    out: &mut dyn Write,
    report: &R,
    index: usize,
    value: &R::Value,
) -> io::Result<()> {
    write!(out, r#"{{"index":{index},"#)?;
    report.json(out, value)?;
    write!(out, "}}")
}

fn write_list<R: Report>(
    out: &mut dyn Write,
    report: &R,
    values: impl Iterator<Item = Result<R::Value>>,
) -> Result<()> {
    write!(out, "[")?;
    for (index, value) in values.enumerate() {
        writeln!(out, "{}", if index > 0 { "," } else { "" })?;
        write_object(out, report, index, &value?)?;
    }
    Ok(writeln!(out, "\n]")?)
}

fn write_table<R: Report>(
    out: &mut dyn Write,
    separator: u8,
    report: &R,
    values: impl Iterator<Item = Result<R::Value>>,
) -> Result<()> {
    let mut table = csv::WriterBuilder::new().delimiter(separator).from_writer(out);
    table.write_field("index")?;
    table.write_record(report.columns())?;
    for (index, value) in values.enumerate() {
        let value = value?;
        table.write_field(index.to_string())?;
        if let Some(label) = R::label(&value) {
            table.write_field(&*without_formula(label))?;
        }
        table.write_record(report.row(&value).iter().map(|x| format!("{x:?}")))?;
    }
    Ok(table.flush()?)
}

/// Labels come from the model's files, and a spreadsheet would run one that looks like a formula.
fn without_formula(label: &str) -> Cow<'_, str> {
    let is_harmless = label.len() == 1 || label.parse::<f64>().is_ok();
    if label.trim_start().starts_with(['=', '+', '-', '@']) && !is_harmless {
        format!("'{label}").into()
    } else {
        label.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_cannot_become_a_formula() {
        assert_eq!(
            ["=A1", "@me", "-1", "+", "a=b"].map(without_formula),
            ["'=A1", "'@me", "-1", "+", "a=b"]
        );
    }
}
