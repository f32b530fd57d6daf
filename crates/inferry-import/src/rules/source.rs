//! A framework's node, and its arguments by the names in its signature.

use std::ops::Range;

use inferry_ir::{Arity, Attr, AttrDefault, Attrs, Param, Signature, ValueId};

use crate::Result;
use crate::error::invalid;

/// A node as a framework's reader found it, with its inputs already in the IR graph.
#[derive(Clone, Debug, Default)]
pub struct SourceNode<'a> {
    /// The node's name, for messages.
    pub name: &'a str,
    /// The op's domain; empty for the framework's own.
    pub domain: &'a str,
    /// The op's name.
    pub op: &'a str,
    /// The version of the domain; 0 in a framework without versions.
    pub version: i64,
    /// The inputs by position; `None` leaves one out.
    pub inputs: Vec<Option<ValueId>>,
    /// The values that its subgraphs capture. They end the inputs of the IR node that gets those.
    pub captures: Vec<ValueId>,
    /// The attributes that the node states.
    pub attrs: Attrs,
    /// A name for each output that is wanted, by position.
    pub outputs: Vec<Option<&'a str>>,
}

/// A node that has been found to fit a signature.
pub(super) struct Arguments<'a> {
    pub(super) node: &'a SourceNode<'a>,
    pub(super) signature: &'a Signature,
    inputs: Vec<Range<usize>>,
    outputs: Vec<Range<usize>>,
}

impl<'a> Arguments<'a> {
    pub(super) fn new(node: &'a SourceNode<'a>, signature: &'a Signature) -> Result<Self> {
        for spec in &signature.attrs {
            match node.attrs.get(&spec.name).map(Attr::kind) {
                Some(kind) if kind != spec.kind => {
                    let Signature { name: op, .. } = signature;
                    let (name, expected) = (&spec.name, spec.kind);
                    return Err(invalid!(
                        "attribute {name:?} has type {kind}, but {op} takes type {expected}"
                    ));
                }
                None if spec.default == AttrDefault::Required => {
                    return Err(invalid!("its attribute {:?} is missing", spec.name));
                }
                _ => {}
            }
        }
        let mut arguments = Arguments { node, signature, inputs: Vec::new(), outputs: Vec::new() };
        arguments.inputs = arguments.partition("inputs", &signature.inputs, &node.inputs)?;
        arguments.outputs = arguments.partition("outputs", &signature.outputs, &node.outputs)?;
        for param in signature.inputs.iter().filter(|param| param.arity != Arity::Optional) {
            if arguments.inputs(&param.name).is_some_and(|values| values.contains(&None)) {
                return Err(invalid!("its input {:?} is missing", param.name));
            }
        }
        Ok(arguments)
    }

    /// The positions that each parameter takes. A single one may lie past the end of `given`.
    fn partition<T>(
        &self,
        what: &str,
        params: &[Param],
        given: &[Option<T>],
    ) -> Result<Vec<Range<usize>>> {
        let mut widths = Vec::with_capacity(params.len());
        for param in params {
            widths.push(match &param.arity {
                Arity::One | Arity::Optional => Some(1),
                Arity::Variadic => None,
                Arity::Counted(attr) => match self.attr(attr).and_then(length) {
                    Some(count) if count <= given.len() => Some(count),
                    _ => return Err(invalid!("attribute {attr:?} does not count its {what}")),
                },
            });
        }
        let mut spare = given.len().saturating_sub(widths.iter().flatten().sum());
        let mut end = 0;
        let ranges = widths.iter().map(|width| {
            let start = end;
            end += width.unwrap_or_else(|| std::mem::take(&mut spare));
            start..end
        });
        let ranges: Vec<_> = ranges.collect();
        let lists_fit = params
            .iter()
            .zip(&ranges)
            .all(|(param, range)| !is_list(param) || range.is_empty() || range.end <= given.len());
        if !lists_fit || given.iter().skip(end).any(Option::is_some) {
            let (found, op) = (given.len(), &self.signature.name);
            return Err(invalid!("it has {found} {what}, but {op} has {end}"));
        }
        Ok(ranges)
    }

    /// An attribute's value or its default.
    pub(super) fn attr(&self, name: &str) -> Option<&'a Attr> {
        self.node.attrs.get(name).or_else(|| self.signature.default_of(name))
    }

    /// The values of the input of this name, if the signature has one.
    pub(super) fn inputs(&self, name: &str) -> Option<&'a [Option<ValueId>]> {
        let range = self.inputs[self.signature.input_index(name)?].clone();
        let absent: &[_] = if range.is_empty() { &[] } else { &[None] };
        Some(self.node.inputs.get(range).unwrap_or(absent))
    }

    /// The positions of the output of this name, if the signature has one.
    pub(super) fn outputs(&self, name: &str) -> Option<Range<usize>> {
        Some(self.outputs[self.signature.output_index(name)?].clone())
    }

    /// The name of the output at this position, if it is wanted.
    pub(super) fn wanted(&self, position: usize) -> Option<&'a str> {
        self.node.outputs.get(position).copied().flatten()
    }

    /// Whether the node states an input, output or attribute of this name.
    pub(super) fn has(&self, name: &str) -> bool {
        match (self.inputs(name), self.outputs(name)) {
            (Some(values), _) => values.iter().any(Option::is_some),
            (_, Some(mut positions)) => positions.any(|position| self.wanted(position).is_some()),
            _ => self.node.attrs.get(name).is_some(),
        }
    }

    /// How many values an input or output stands for, or the number that an attribute gives.
    pub(super) fn count(&self, name: &str) -> Option<usize> {
        let inputs = self.inputs(name).map(|values| values.iter().flatten().count());
        let outputs = || self.outputs(name).map(|positions| positions.len());
        inputs.or_else(outputs).or_else(|| length(self.attr(name)?))
    }
}

/// Whether a parameter stands for any number of values.
pub(super) fn is_list(param: &Param) -> bool {
    matches!(param.arity, Arity::Variadic | Arity::Counted(_))
}

fn length(attr: &Attr) -> Option<usize> {
    match attr {
        Attr::Int(count) => usize::try_from(*count).ok(),
        Attr::Ints(items) => Some(items.len()),
        Attr::Floats(items) => Some(items.len()),
        Attr::Strings(items) => Some(items.len()),
        Attr::Types(items) => Some(items.len()),
        Attr::Tensors(items) => Some(items.len()),
        Attr::Graphs(items) => Some(items.len()),
        _ => None,
    }
}
