//! A model's inputs, from `--input [NAME=]FILE` and `--input NAME=VALUE` arguments.

mod cells;
mod literal;
mod matrix;
mod shape;
mod table;

use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use inferry::tensor::{Memory, npy};
use inferry::{DType, Model, Port, Tensor, Value, onnx};

use crate::formats::elements::{self, Elements, Scalar};
use crate::formats::table::Head;
use crate::formats::{self, json_input, npz};
use crate::load::{ChoiceArgs, LoadArgs};
use crate::texts;

const EXPECTED: &str = "a file's name must end in .npy, .npz, .csv, .tsv, .json, .txt or .pb";

type Inputs = Vec<(String, Value)>;

/// A model and what to feed it.
#[derive(clap::Args)]
pub(crate) struct ModelArgs {
    /// The model: .onnx, .pb, .pbtxt, .inferry or a SavedModel's folder
    model: PathBuf,
    /// An input: .npy, .npz, .csv, .tsv, .json (nested lists), .txt (a string a line), ONNX .pb, or a value as in sr=16000
    ///
    /// The name may be left out if the model has one input, or if the file names it, as .pb, .npz and a table's header do.
    #[arg(long = "input", value_name = "[NAME=]FILE")]
    inputs: Vec<String>,
    #[command(flatten)]
    choice: ChoiceArgs,
}

#[derive(Clone, Copy)]
enum Format {
    Npy,
    Npz,
    Table { separator: u8 },
    Json,
    Lines,
    Pb,
}

impl Format {
    fn of(path: &Path) -> Option<Format> {
        Some(match formats::extension(path).as_str() {
            "npy" => Format::Npy,
            "npz" => Format::Npz,
            "csv" => Format::Table { separator: b',' },
            "tsv" | "tab" => Format::Table { separator: b'\t' },
            "json" => Format::Json,
            "txt" => Format::Lines,
            "pb" => Format::Pb,
            _ => return None,
        })
    }
}

impl ModelArgs {
    pub(crate) fn load(&self, options: &LoadArgs) -> Result<Model> {
        Ok(self.choice.apply(options.builder()?).load(&self.model)?)
    }

    /// The values in the arguments. Whether their shapes suit the model is for its run to say.
    pub(crate) fn read_inputs(&self, model: &Model) -> Result<Inputs> {
        let mut values = Inputs::new();
        for argument in &self.inputs {
            let (name, source) = split_argument(argument, model.inputs());
            let read = read_argument(name, source, model)
                .with_context(|| format!("cannot use {source} as an input"))?;
            for (name, value) in read {
                ensure!(
                    values.iter().all(|(given, _)| *given != name),
                    "input {name:?} is given twice"
                );
                values.push((name, value));
            }
        }
        Ok(values)
    }

    /// Every file that a run reads: the inputs, the rule tables and the model's own.
    pub(crate) fn files(&self, model: &Model, options: &LoadArgs) -> Result<Vec<PathBuf>> {
        let mut files = options.files_with(&self.model)?;
        let sources = self.inputs.iter().map(|argument| split_argument(argument, model.inputs()).1);
        files.extend(sources.map(PathBuf::from));
        Ok(files)
    }
}

/// Both a name and a path may hold `=`, so the model's names and the files at hand decide.
fn split_argument<'a>(argument: &'a str, ports: &[Port]) -> (Option<&'a str>, &'a str) {
    let splits =
        || argument.match_indices('=').map(|(at, _)| (&argument[..at], &argument[at + 1..]));
    splits()
        .rfind(|(name, _)| ports.iter().any(|port| port.name == *name))
        .or_else(|| splits().next().filter(|_| !Path::new(argument).exists()))
        .map_or((None, argument), |(name, source)| (Some(name), source))
}

fn read_argument(name: Option<&str>, source: &str, model: &Model) -> Result<Inputs> {
    let (ports, memory, path) = (model.inputs(), model.memory(), Path::new(source));
    let named = name.map(|name| input_named(name, ports)).transpose()?;
    let port = || named.map_or_else(|| only_input(ports), Ok);
    let Some(format) = Format::of(path) else {
        ensure!(
            named.is_some() || literal::is_value(source),
            "{EXPECTED}; a text is given as NAME=TEXT"
        );
        return Ok(vec![(port()?.name.clone(), literal::read(source, port()?, memory)?)]);
    };
    memory.check(usize::try_from(fs::metadata(path)?.len())?, 1)?;
    let one = |value: Value| Ok(vec![(port()?.name.clone(), value)]);
    let several = |tensors: Vec<(&Port, Tensor)>| {
        Ok(tensors.into_iter().map(|(port, tensor)| (port.name.clone(), tensor.into())).collect())
    };
    match format {
        Format::Npy => {
            one(as_declared(&npy::read(&fs::read(path)?, memory)?, port()?, memory)?.into())
        }
        Format::Npz => several(read_archive(path, named, ports, memory)?),
        Format::Table { separator } => {
            let head = Head::new(BufReader::new(File::open(path)?), separator);
            let wanted = named.map_or(ports, std::slice::from_ref);
            several(table::read(head, wanted, port().ok(), memory)?)
        }
        Format::Json => {
            one(json_input::parse(&fs::read_to_string(path)?, &port()?.value_type, memory)?)
        }
        Format::Lines => one(read_lines(path, port()?, memory)?.into()),
        Format::Pb => {
            let bytes = fs::read(path)?;
            let port = match named {
                Some(port) => port,
                None => match onnx::decode_name(&bytes)? {
                    carried if carried.is_empty() => only_input(ports)?,
                    carried => input_named(&carried, ports)?,
                },
            };
            let (_, value) = onnx::decode_value(&bytes, Some(&port.value_type), memory)?;
            Ok(vec![(port.name.clone(), value)])
        }
    }
}

fn input_named<'p>(name: &str, ports: &'p [Port]) -> Result<&'p Port> {
    ports.iter().find(|port| port.name == name).with_context(|| {
        format!("the model has no input {name:?}; its inputs are {:?}", names(ports))
    })
}

fn only_input(ports: &[Port]) -> Result<&Port> {
    let required: Vec<&Port> = ports.iter().filter(|port| !port.optional).collect();
    match (ports, &required[..]) {
        ([only], _) | (_, &[only]) => Ok(only),
        ([], _) => bail!("the model takes no inputs"),
        _ => bail!("say which input it is, as NAME=FILE; the model has {:?}", names(ports)),
    }
}

fn names(ports: &[Port]) -> Vec<&str> {
    ports.iter().map(|port| port.name.as_str()).collect()
}

/// NumPy makes float64 unless it is told otherwise, and on Windows it long made int32.
fn as_declared(tensor: &Tensor, port: &Port, memory: &Memory) -> Result<Tensor> {
    let dtype = shape::declared(port).0.unwrap_or(tensor.dtype());
    elements::convert(tensor, dtype, memory).with_context(|| format!("input {:?}", port.name))
}

/// Each array is for the input of its name. A sole array may have any name if its input is clear.
fn read_archive<'p>(
    path: &Path,
    named: Option<&'p Port>,
    ports: &'p [Port],
    memory: &Memory,
) -> Result<Vec<(&'p Port, Tensor)>> {
    let archive = npz::Archive::open(File::open(path)?)?;
    let arrays = archive.names();
    let chosen = match (named, &arrays[..]) {
        (_, []) => bail!("it holds no arrays"),
        (Some(port), [_]) => vec![(port, 0)],
        (Some(port), _) => {
            let position = arrays.iter().position(|name| *name == port.name);
            vec![(
                port,
                position
                    .with_context(|| format!("it has no array {:?}, only {arrays:?}", port.name))?,
            )]
        }
        (None, [name]) => {
            vec![(input_named(name, ports).or_else(|error| only_input(ports).or(Err(error)))?, 0)]
        }
        (None, _) => {
            let by_name =
                |(position, name): (usize, &&str)| Ok((input_named(name, ports)?, position));
            arrays.iter().enumerate().map(by_name).collect::<Result<_>>()?
        }
    };
    let read =
        |(port, position)| Ok((port, as_declared(&archive.read(position, memory)?, port, memory)?));
    chosen.into_iter().map(read).collect()
}

fn read_lines(path: &Path, port: &Port, memory: &Memory) -> Result<Tensor> {
    if let Some(dtype) = shape::declared(port).0.filter(|dtype| *dtype != DType::String) {
        bail!(
            "a .txt file holds strings, but input {:?} takes {dtype}; name a table of numbers .csv",
            port.name
        );
    }
    let mut strings = Elements::new(DType::String, memory);
    for line in texts::lines(BufReader::new(File::open(path)?)) {
        strings.push(Scalar::String(line?.as_bytes()))?;
    }
    shape::of_list(strings.finish()?, port)
}
