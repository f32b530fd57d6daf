//! A graph's inputs and outputs as callers see them, and the checks on what they pass.

use std::sync::Arc;

use inferry_ir::{ErrorKind, Graph, Value, ValueType};

use crate::{Error, Result};

/// An input or output of a model.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Port {
    /// The name to pass it or ask for it by.
    pub name: String,
    /// Its kind (tensor, sequence, map), element type and dimensions, as far as they are known.
    pub value_type: ValueType,
    /// Whether a caller may leave this input out.
    pub optional: bool,
}

impl Port {
    /// The inputs that `graph` declares.
    pub fn inputs_of(graph: &Graph) -> Vec<Port> {
        let ports = graph.parameters().iter().map(|&id| &graph[id]).map(|info| Port {
            name: info.name.to_string(),
            value_type: info.fact.value_type().clone(),
            optional: info.default.is_some()
                || matches!(info.fact.value_type(), ValueType::Optional(_)),
        });
        ports.collect()
    }

    /// The outputs that `graph` declares.
    pub fn outputs_of(graph: &Graph) -> Vec<Port> {
        let ports = graph.outputs.iter().map(|output| Port {
            name: output.name.to_string(),
            value_type: output.declared.value_type().clone(),
            optional: false,
        });
        ports.collect()
    }
}

/// The inputs that a graph takes.
pub(crate) struct Inputs {
    pub(crate) ports: Vec<Port>,
    defaults: Vec<Option<Value>>,
}

impl Inputs {
    /// `read` tells for each value of `graph` whether anything reads it.
    pub(crate) fn new(graph: &Graph, read: &[bool]) -> Result<Inputs> {
        let mut ports = Port::inputs_of(graph);
        let defaults = ports.iter_mut().zip(graph.parameters()).map(|(port, &id)| {
            port.optional |= !read[id.index()];
            let none =
                matches!(port.value_type, ValueType::Optional(_)).then_some(Value::Optional(None));
            graph[id].default.clone().or(none)
        });
        let defaults: Vec<Option<Value>> = defaults.collect();
        for (Port { name, value_type, .. }, default) in ports.iter().zip(&defaults) {
            if let Some(default) = default.as_ref().filter(|default| !value_type.admits(default)) {
                let message = format!(
                    "input {name:?} is declared {value_type}, but its default is {}",
                    ValueType::of(default)
                );
                return Err(Error::new(ErrorKind::InvalidModel, message));
            }
        }
        Ok(Inputs { ports, defaults })
    }

    /// Checks a caller's value, and puts it in its place among `values`.
    pub(crate) fn place(
        &self,
        name: &str,
        value: Value,
        values: &mut [Option<Value>],
    ) -> Result<()> {
        let Some(index) = self.ports.iter().position(|port| port.name == name) else {
            let names: Vec<&str> = self.ports.iter().map(|port| port.name.as_str()).collect();
            return Err(bad_input(format!(
                "the model has no input {name:?}; its inputs are {names:?}"
            ))
            .with_input(name));
        };
        let expected = &self.ports[index].value_type;
        let value = match (expected, value) {
            (ValueType::Optional(_), held @ (Value::Tensor(_) | Value::Sequence(_))) => {
                Value::Optional(Some(Arc::new(held)))
            }
            (_, value) => value,
        };
        if !expected.admits(&value) {
            return Err(bad_input(format!(
                "input {name:?} is {}, expected {expected}",
                ValueType::of(&value)
            ))
            .with_input(name));
        }
        match values[index].replace(value) {
            Some(_) => Err(bad_input(format!("input {name:?} is given twice")).with_input(name)),
            None => Ok(()),
        }
    }

    /// Fills in the defaults, and fails if an input that is needed is still absent.
    pub(crate) fn complete(&self, values: &mut [Option<Value>]) -> Result<()> {
        let mut missing = Vec::new();
        for ((value, port), default) in values.iter_mut().zip(&self.ports).zip(&self.defaults) {
            if value.is_none() {
                value.clone_from(default);
                missing.extend((!port.optional).then_some(port));
            }
        }
        let Some(first) = missing.first() else { return Ok(()) };
        let list: Vec<_> =
            missing.iter().map(|port| format!("{:?} ({})", port.name, port.value_type)).collect();
        let (inputs, are) = if list.len() == 1 { ("input", "is") } else { ("inputs", "are") };
        Err(bad_input(format!("{inputs} {} {are} missing", list.join(", ")))
            .with_input(&first.name))
    }

    /// Checks the shapes of `values` against the model's dynamic dimensions, to choose a plan.
    pub(crate) fn sizes(&self, values: &[Option<Value>]) -> Sizes {
        let mut seen: Vec<(&str, usize, &str)> = Vec::new();
        let mut verdict = Sizes::Regular;
        for (port, value) in self.ports.iter().zip(values) {
            let (ValueType::Tensor { shape: Some(dims), .. }, Some(Value::Tensor(tensor))) =
                (&port.value_type, value)
            else {
                continue;
            };
            for (dim, &size) in
                dims.iter().zip(tensor.shape()).filter(|(dim, _)| dim.value().is_none())
            {
                if size == 0 {
                    verdict = Sizes::Empty;
                }
                let Some(name) = dim.name() else { continue };
                match seen.iter().find(|(other, ..)| *other == name) {
                    Some(&(_, first, input)) if first != size => {
                        let here = &port.name;
                        return Sizes::Disagree(format!(
                            "dimension {name:?} is {first} in input {input:?} but {size} in input {here:?}"
                        ));
                    }
                    Some(_) => {}
                    None => seen.push((name, size, &port.name)),
                }
            }
        }
        verdict
    }
}

/// What a run's input sizes are like.
pub(crate) enum Sizes {
    /// Dimensions of one name agree, and none that is open is 0.
    Regular,
    /// Some are 0.
    Empty,
    /// Dimensions of one name differ, as the text says. The graph may run all the same.
    Disagree(String),
}

fn bad_input(message: String) -> Error {
    Error::new(ErrorKind::BadInput, message)
}
