//! A model's inputs, from `--input [NAME=]FILE` arguments.

use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use inferry::tensor::{Memory, npy};
use inferry::{DType, Model, Port, Tensor, Value, ValueType, onnx};

use crate::formats::{self, json_input};
use crate::load::{ChoiceArgs, LoadArgs};
use crate::texts;

/// A model and what to feed it.
#[derive(clap::Args)]
pub(crate) struct ModelArgs {
    /// The model: .onnx, .pb, .pbtxt, .inferry or a SavedModel's folder
    model: PathBuf,
    /// An input: .npy, .json (nested lists), .txt (a string a line) or ONNX .pb
    ///
    /// The name may be left out if the model has one input, or if a .pb file carries it.
    #[arg(long = "input", value_name = "[NAME=]FILE")]
    inputs: Vec<String>,
    #[command(flatten)]
    choice: ChoiceArgs,
}

impl ModelArgs {
    pub(crate) fn load(&self, options: &LoadArgs) -> Result<Model> {
        Ok(self.choice.apply(options.builder()?).load(&self.model)?)
    }

    /// The values in the files. Whether they suit the model is for its run to say.
    pub(crate) fn read_inputs(&self, model: &Model) -> Result<Vec<(String, Value)>> {
        let mut values: Vec<(String, Value)> = Vec::new();
        for argument in &self.inputs {
            let (name, path) = split_argument(argument, model.inputs());
            let (name, value) = read_input(name, path, model)
                .with_context(|| format!("cannot use {} as an input", path.display()))?;
            ensure!(
                values.iter().all(|(given, _)| *given != name),
                "input {name:?} is given twice"
            );
            values.push((name, value));
        }
        Ok(values)
    }
}

/// Both a name and a path may hold `=`, so the model's names and the files at hand decide.
fn split_argument<'a>(argument: &'a str, ports: &[Port]) -> (Option<&'a str>, &'a Path) {
    let splits =
        || argument.match_indices('=').map(|(at, _)| (&argument[..at], &argument[at + 1..]));
    splits()
        .rfind(|(name, _)| ports.iter().any(|port| port.name == *name))
        .or_else(|| splits().next().filter(|_| !Path::new(argument).exists()))
        .map_or((None, Path::new(argument)), |(name, path)| (Some(name), Path::new(path)))
}

fn read_input(name: Option<&str>, path: &Path, model: &Model) -> Result<(String, Value)> {
    let (ports, memory) = (model.inputs(), model.memory());
    let declared = |name: &str| ports.iter().find(|port| port.name == name).map(|p| &p.value_type);
    let extension = formats::extension(path);
    memory.check(usize::try_from(fs::metadata(path)?.len())?, 1)?;
    if extension == "pb" {
        let bytes = fs::read(path)?;
        let name = match name {
            Some(name) => name.to_owned(),
            None => match onnx::decode_name(&bytes)? {
                carried if carried.is_empty() => only_input(ports)?.to_owned(),
                carried => carried,
            },
        };
        let (_, value) = onnx::decode_value(&bytes, declared(&name), memory)?;
        return Ok((name, value));
    }
    let name = name.map_or_else(|| only_input(ports), Ok)?;
    let value_type = declared(name).unwrap_or(&ValueType::Unknown);
    let value = match extension.as_str() {
        "npy" => npy::read(&fs::read(path)?, memory)?.into(),
        "json" => json_input::parse(&fs::read_to_string(path)?, value_type, memory)?,
        "txt" => read_strings(path, value_type, memory)?.into(),
        _ => bail!("its name must end in .npy, .json, .txt or .pb"),
    };
    Ok((name.to_owned(), value))
}

fn only_input(ports: &[Port]) -> Result<&str> {
    let required: Vec<&Port> = ports.iter().filter(|port| !port.optional).collect();
    match (ports, &required[..]) {
        ([only], _) | (_, &[only]) => Ok(&only.name),
        ([], _) => bail!("the model takes no inputs"),
        _ => bail!(
            "say which input it is, as NAME=FILE; the model has {:?}",
            ports.iter().map(|port| &port.name).collect::<Vec<_>>()
        ),
    }
}

/// The lines run along the first dimension that is not fixed at 1; one line can be a scalar.
fn read_strings(path: &Path, declared: &ValueType, memory: &Memory) -> Result<Tensor> {
    let lines = texts::lines(BufReader::new(File::open(path)?));
    let tensor = Tensor::from_strings(lines.collect::<Result<Vec<_>>>()?);
    memory.check(tensor.size_in_bytes(), 1)?;
    let ValueType::Tensor { dtype: Some(DType::String) | None, shape: Some(dims) } = declared
    else {
        return Ok(tensor);
    };
    let mut shape = vec![1; dims.len()];
    match dims.iter().position(|dim| dim.size() != Some(1)) {
        Some(axis) => shape[axis] = tensor.len(),
        None if tensor.len() != 1 => return Ok(tensor),
        None => {}
    }
    Ok(tensor.reshape(shape)?)
}
