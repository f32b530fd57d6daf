//! The padding that a deployment allows along its inputs' second dimension.

use inferry::batch::{Batchifier, Pad, PaddingStackBatchifier};
use inferry::ir::Dim;
use inferry::tensor::{Appender, Memory};
use inferry::{DType, Model, Port, Tensor, ValueType};

use super::Named;
use crate::refusal::{Result, bad_request};

pub(super) struct Padding {
    inputs: Vec<Padded>,
    /// For each of the model's outputs, the padded input whose length it has.
    follows: Vec<Option<String>>,
}

struct Padded {
    name: String,
    fill: Tensor,
    length: Dim,
}

impl Padding {
    /// Refuses padding that could not be taken off the outputs again.
    pub(super) fn new(model: &Model, stated: &[(String, String)]) -> Result<Padding> {
        if !stated.is_empty() && model.mixes_rows() {
            return Err(bad_request!(
                "it takes statistics over a batch, which padding would change"
            ));
        }
        let inputs = stated.iter().map(|(name, value)| {
            Padded::new(model, name, value).map_err(|refusal| refusal.about("padding of", name))
        });
        let mut padding = Padding { inputs: inputs.collect::<Result<_>>()?, follows: Vec::new() };
        let graph = model.graph();
        let outputs = model.outputs().iter().zip(&graph.outputs);
        for (port, output) in outputs.filter(|_| !stated.is_empty()) {
            // Exporters often make up names for an output's dimensions, so inference comes first.
            let shapes = [graph[output.value].fact.shape(), declared(port).map(|(_, dims)| dims)];
            let follows = shapes.into_iter().find_map(|dims| padding.followed_by(dims?));
            padding.follows.push(follows.ok_or_else(|| {
                bad_request!(
                    "cannot tell where the padding is in output {:?}, a {}; after the first, each \
                     dimension must be fixed, but the second may be the padded one",
                    port.name,
                    port.value_type
                )
            })?);
        }
        Ok(padding)
    }

    /// The entry of `follows` for an output of this shape, if the shape tells.
    fn followed_by(&self, dims: &[Dim]) -> Option<Option<String>> {
        let is_fixed = |dims: &[Dim]| dims.iter().all(|dim| dim.value().is_some());
        match dims {
            [_, rest @ ..] if is_fixed(rest) => Some(None),
            [_, length, rest @ ..] if is_fixed(rest) => {
                let name = length.name()?;
                let input = self.inputs.iter().find(|input| input.length.name() == Some(name))?;
                Some(Some(input.name.clone()))
            }
            _ => None,
        }
    }

    pub(super) fn pads(&self, input: &str) -> bool {
        self.inputs.iter().any(|padded| padded.name == input)
    }

    /// Whether lengths of one name agree. Padding would hide it if they did not.
    pub(super) fn suits(&self, inputs: &[Named]) -> bool {
        let length = |padded: &Padded| length_of(inputs, &padded.name);
        self.inputs.iter().all(|a| {
            let mut namesakes = self.inputs.iter().filter(|b| b.length.name() == a.length.name());
            length(a).is_some() && namesakes.all(|b| length(b) == length(a))
        })
    }

    /// Stacks rows whose arrays have these names.
    pub(super) fn batchifier<'a>(
        &self,
        names: impl Iterator<Item = &'a str>,
        memory: &Memory,
    ) -> Result<PaddingStackBatchifier> {
        let mut builder = PaddingStackBatchifier::builder().memory(memory.clone());
        for (array, name) in names.enumerate() {
            if let Some(padded) = self.inputs.iter().find(|padded| padded.name == name) {
                builder = builder.pad(Pad::array(array).with_tensor(padded.fill.clone()));
            }
        }
        Ok(builder.build()?)
    }

    /// Cuts a request's rows of an output to the length of its own `inputs`.
    pub(super) fn remove(
        &self,
        output: usize,
        rows: Tensor,
        inputs: &[Named],
        memory: &Memory,
    ) -> Result<Tensor> {
        let follows = self.follows.get(output).and_then(Option::as_deref);
        let Some(length) = follows.and_then(|input| length_of(inputs, input)) else {
            return Ok(rows);
        };
        let mut shape = rows.shape().to_vec();
        if shape.get(1).is_none_or(|&padded| padded < length) {
            return Err(bad_request!("an output is shorter than the model declares"));
        }
        let stride = rows.len() / shape[0];
        let kept = stride / shape[1] * length;
        shape[1] = length;
        let mut out = Appender::new(memory, rows.dtype(), &shape)?;
        (0..shape[0]).try_for_each(|row| out.append(&rows, row * stride..row * stride + kept))?;
        Ok(out.finish()?)
    }
}

impl Padded {
    fn new(model: &Model, name: &str, value: &str) -> Result<Padded> {
        let port = model.inputs().iter().find(|port| port.name == name);
        let port = port.ok_or_else(|| bad_request!("the model has no such input"))?;
        let (dtype, length) = match declared(port) {
            Some((Some(dtype), [_, length, ..])) if length.value().is_none() => {
                (dtype, length.clone())
            }
            _ => return Err(bad_request!("a {} has no open second dimension", port.value_type)),
        };
        let fill = match (dtype, value.parse::<i64>(), value.parse::<f64>()) {
            (DType::String, ..) => Tensor::scalar_string(value),
            (_, _, Ok(number)) if dtype.is_float() => {
                Tensor::scalar(number).cast(dtype, model.memory())?
            }
            (_, Ok(number), _) => Tensor::scalar(number),
            _ => return Err(bad_request!("{value:?} is not a value of {dtype}")),
        };
        // A trial shows now whether the type holds the value.
        let rows = [0, 1].map(|length| Appender::new(model.memory(), dtype, [length]));
        let rows = rows.into_iter().enumerate().map(|(length, row)| {
            let mut row = row?;
            row.append_zeros(length)?;
            Ok(vec![row.finish()?])
        });
        let pad = Pad::array(0).with_tensor(fill.clone());
        let trial = PaddingStackBatchifier::builder().pad(pad).build()?;
        trial.batchify(&rows.collect::<Result<Vec<_>>>()?)?;
        Ok(Padded { name: name.into(), fill, length })
    }
}

fn declared(port: &Port) -> Option<(Option<DType>, &[Dim])> {
    match &port.value_type {
        ValueType::Tensor { dtype, shape: Some(dims) } => Some((*dtype, dims)),
        _ => None,
    }
}

fn length_of(inputs: &[Named], name: &str) -> Option<usize> {
    inputs.iter().find(|(input, _)| input == name)?.1.shape().get(1).copied()
}
