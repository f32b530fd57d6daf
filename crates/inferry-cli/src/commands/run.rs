//! `inferry run`: one run, from files to files.

use std::collections::HashSet;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use inferry::tensor::{Memory, npy};
use inferry::{DType, Value, ValueType, onnx};
use serde::de::IgnoredAny;

use crate::destination::{self, Destination, Staging};
use crate::formats::{self, json_output};
use crate::inputs::ModelArgs;
use crate::load::LoadArgs;
use crate::table;

/// In characters of up to four bytes, which leaves room within a file system's 255.
const LONGEST_STEM: usize = 56;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// Write a file for each output into this folder, instead of printing a summary
    #[arg(long, value_name = "DIR", required_if_eq_any = [("output_format", "npy"), ("output_format", "pb")])]
    output_dir: Option<PathBuf>,
    /// The format of those files [default: npy]
    #[arg(long, value_name = "FORMAT")]
    output_format: Option<Format>,
    #[command(flatten)]
    load: LoadArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// NAME.npy; numbers that NumPy lacks are widened to float32 or int8, and maps go to NAME.json
    Npy,
    /// output_K.pb for the K-th output, as ONNX test data
    Pb,
    /// NAME.json; with no folder, one object on standard output
    Json,
}

pub(crate) fn execute(args: Args, out: &mut dyn Write) -> Result<()> {
    if args.output_dir.is_some() {
        destination::clean_up_on_signals()?;
    }
    let model = args.model.load(&args.load)?;
    let outputs = model.run(args.model.read_inputs(&model)?)?;
    let outputs: Vec<(&str, &Value)> = outputs.iter().collect();
    match (&args.output_dir, args.output_format) {
        (Some(folder), format) => {
            let files = plan_files(folder, format.unwrap_or(Format::Npy), &outputs)?;
            let replaces = files.iter().any(|file| file.destination.is_taken());
            let inputs = if replaces { args.model.files(&model, &args.load)? } else { Vec::new() };
            write_files(&files, &inputs, model.memory())
        }
        (None, Some(_)) => write_object(out, &outputs, model.memory()),
        (None, None) => outputs.iter().try_for_each(|(name, value)| {
            Ok(writeln!(out, "{}: {value}", table::printable(name))?)
        }),
    }
}

fn write_object(out: &mut dyn Write, outputs: &[(&str, &Value)], memory: &Memory) -> Result<()> {
    write!(out, "{{")?;
    for (index, (name, value)) in outputs.iter().enumerate() {
        write!(out, "{}{}:", if index > 0 { "," } else { "" }, serde_json::to_string(name)?)?;
        json_output::write(out, value, memory)?;
    }
    Ok(writeln!(out, "}}")?)
}

/// One output, and the file for it.
struct OutputFile<'a> {
    name: &'a str,
    value: &'a Value,
    format: Format,
    destination: Destination,
}

fn plan_files<'a>(
    folder: &Path,
    format: Format,
    outputs: &[(&'a str, &'a Value)],
) -> Result<Vec<OutputFile<'a>>> {
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let mut taken = HashSet::new();
    let plan = |(index, &(name, value)): (usize, &(&'a str, &'a Value))| {
        let format = match format {
            Format::Npy if holds_maps(value) => Format::Json,
            asked => asked,
        };
        let file = match format {
            Format::Npy => format!("{}.npy", file_stem(name, &mut taken)),
            Format::Json => format!("{}.json", file_stem(name, &mut taken)),
            Format::Pb => format!("output_{index}.pb"),
        };
        Ok(OutputFile { name, value, format, destination: Destination::new(&folder.join(file))? })
    };
    outputs.iter().enumerate().map(plan).collect()
}

/// No file is replaced unless all can be.
fn write_files(files: &[OutputFile], inputs: &[PathBuf], memory: &Memory) -> Result<()> {
    for OutputFile { value, format, destination, .. } in files {
        destination.spare(inputs)?;
        match format {
            Format::Npy => destination.replace_only("a NumPy array", formats::is_npy),
            Format::Json => {
                destination.replace_only("an output in JSON", |old| is_json_output(old, value))
            }
            Format::Pb => destination.replace_only("an ONNX value", is_onnx_value),
        }?;
    }
    let mut staging = Staging::default();
    for OutputFile { name, value, format, destination } in files {
        let write = |file: &mut dyn Write| match format {
            Format::Npy => write_npy(file, value, memory),
            Format::Json => {
                json_output::write(file, value, memory).and_then(|()| Ok(writeln!(file)?))
            }
            Format::Pb => Ok(file.write_all(&onnx::encode_value(name, value)?)?),
        };
        staging.write(destination, write).with_context(|| format!("output {name:?}"))?;
    }
    staging.commit()
}

/// Whether the file is JSON that opens as `value` would: with an object only for a map, a complex
/// number or bytes. An output called `config` thus spares a `config.json`.
fn is_json_output(path: &Path, value: &Value) -> Result<bool> {
    let text = fs::read(path)?;
    let first = &text[text.iter().take_while(|byte| b"[ \t\r\n".contains(byte)).count()..];
    let is_element = first.starts_with(br#"{"re":"#) || first.starts_with(br#"{"bytes":"#);
    let may_be_output = !first.starts_with(b"{") || is_element || holds_maps(value);
    Ok(may_be_output && serde_json::from_slice::<IgnoredAny>(&text).is_ok())
}

/// Other protobuf files can pass for a sequence, an optional or a map, so those must encode back
/// to the same bytes.
fn is_onnx_value(path: &Path) -> Result<bool> {
    let (bytes, memory) = (fs::read(path)?, Memory::default());
    let is = |declared: ValueType| {
        let Ok((name, value)) = onnx::decode_value(&bytes, Some(&declared), &memory) else {
            return false;
        };
        declared == ValueType::Unknown
            || onnx::encode_value(&name, &value).is_ok_and(|own| own == bytes)
    };
    Ok(is(ValueType::Unknown)
        || is(ValueType::Sequence(Box::default()))
        || is(ValueType::Optional(Box::default()))
        || is(ValueType::Map { key: DType::I64, value: DType::F32 }))
}

/// An empty sequence counts, so that ZipMap's file has one name whatever the number of rows.
fn holds_maps(value: &Value) -> bool {
    match value {
        Value::Map(_) => true,
        Value::Sequence(items) => items.iter().all(holds_maps),
        _ => false,
    }
}

fn write_npy(file: &mut dyn Write, value: &Value, memory: &Memory) -> Result<()> {
    let dense = value.as_sparse().map(|sparse| sparse.densified(memory)).transpose()?;
    let tensor = dense.as_ref().or(value.as_tensor()).with_context(|| {
        format!("a .npy file cannot hold {}; --output-format json or pb would work", value.kind())
    })?;
    let dtype = match tensor.dtype() {
        dtype if npy::supports(dtype) => dtype,
        dtype if dtype.is_float() => DType::F32,
        _ => DType::I8,
    };
    Ok(npy::write(file, &tensor.cast(dtype, memory)?)?)
}

/// A file name like `name` that stays in its folder and is new, even where case is ignored.
fn file_stem(name: &str, taken: &mut HashSet<String>) -> String {
    let safe = |c: char| if c.is_alphanumeric() || "-.".contains(c) { c } else { '_' };
    let stem: String = name.chars().take(LONGEST_STEM).map(safe).collect();
    let stem =
        Some(stem.trim_start_matches('.')).filter(|stem| !stem.is_empty()).unwrap_or("output");
    let (mut unique, mut count) = (stem.to_owned(), 1);
    while !taken.insert(unique.to_lowercase()) {
        count += 1;
        unique = format!("{stem}_{count}");
    }
    unique
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn file_names_are_distinct_and_stay_in_the_folder() {
        let mut taken = HashSet::new();
        let stems =
            ["logits", "../up", "/a:0", r"\A/0", "..", ""].map(|name| file_stem(name, &mut taken));
        assert_eq!(stems, ["logits", "_up", "_a_0", "_A_0_2", "output", "output_2"]);
    }
}
