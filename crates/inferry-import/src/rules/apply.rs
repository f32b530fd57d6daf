//! Carries out a plan's steps for one node.

use std::collections::BTreeMap;

use inferry_ir::{Arity, Attr, AttrKind, Attrs, Node, ValueId, ValueInfo};
use inferry_tensor::DType;

use super::convert::{coerce, to_tensor};
use super::functions::constant;
use super::operand::Operand;
use super::plan::Plan;
use super::source::is_list;
use super::step::{Destination, NodeTemplate};
use super::{Call, Expansion, condition};
use crate::Result;
use crate::error::invalid;

type Values = Vec<Option<ValueId>>;

/// What an operand comes to for one node.
enum Argument {
    Absent,
    Fixed(Attr),
    Values(Values),
}

struct Run<'p, 'e, 'a> {
    plan: &'p Plan<'p>,
    expansion: &'e mut Expansion<'a>,
    results: BTreeMap<&'p str, Values>,
}

pub(super) fn run_steps(plan: &Plan, expansion: &mut Expansion) -> Result<()> {
    let mut run = Run { plan, expansion, results: BTreeMap::new() };
    plan.steps.iter().try_for_each(|step| run.step(step))
}

impl<'p> Run<'p, '_, '_> {
    fn step(&mut self, step: &'p NodeTemplate) -> Result<()> {
        if !condition::hold(step.when, self.expansion.arguments) {
            return self.skip(step);
        }
        if !step.outputs.is_empty() && step.outputs.iter().all(|to| self.is_declined(to)) {
            return Ok(());
        }

        let mut inputs = Values::new();
        for (position, operand) in step.inputs.iter().enumerate() {
            let param = step.target.inputs.get(position).or(step.target.inputs.last());
            match (operand, param) {
                (Some(operand), Some(param)) => inputs.extend(
                    self.values(operand, &param.name)
                        .map_err(|error| error.within(format_args!("input {:?}", param.name)))?,
                ),
                (None, Some(param)) if !is_list(param) => inputs.push(None),
                _ => {}
            }
        }
        let mut attrs = Attrs::default();
        for (spec, operand) in &step.attrs {
            let value = self.attr(operand, spec.kind);
            let place = format_args!("attribute {:?}", spec.name);
            if let Some(value) = value.map_err(|error| error.within(place))? {
                attrs.set(&spec.name, value);
            }
        }
        let mut outputs = Values::new();
        for destination in &step.outputs {
            outputs.extend(self.define(destination)?);
        }
        self.expansion.emit(Node { op: step.op.clone(), inputs, outputs, attrs, origin: None })
    }

    /// Makes a step's first input stand for its result.
    fn skip(&mut self, step: &'p NodeTemplate) -> Result<()> {
        let ([Some(first), ..], [destination]) = (&step.inputs[..], &step.outputs[..]) else {
            return Ok(());
        };
        let values = self.values(first, "input")?;
        if let Destination::Local(name, _) = destination {
            self.results.insert(name, values);
            return Ok(());
        }
        // An output keeps its own name, by which callers may ask for it.
        let outputs = self.define(destination)?;
        values.into_iter().zip(outputs).try_for_each(|(input, output)| {
            self.expansion.emit(Node::new("Identity", [input], [output]))
        })
    }

    /// Whether this is an optional output that neither the node nor a later step wants.
    fn is_declined(&self, destination: &Destination) -> bool {
        let Destination::Output(name) = destination else { return false };
        let source = &self.plan.names.source;
        source.output_index(name).is_some_and(|at| source.outputs[at].arity == Arity::Optional)
            && !self.expansion.arguments.has(name)
            && !self.plan.names.reread.contains(name)
    }

    fn define(&mut self, destination: &'p Destination) -> Result<Values> {
        let (name, mut values) = match destination {
            Destination::Dropped => return Ok(vec![None]),
            Destination::Output(name) => (name, self.expansion.outputs(name)),
            Destination::Local(name, None) => (name, vec![None]),
            Destination::Local(name, Some(counter)) => {
                let count = self.expansion.arguments.count(counter);
                let count = count.ok_or_else(|| invalid!("{counter:?} does not give a count"))?;
                self.expansion.memory.check(count, size_of::<ValueInfo>())?;
                (name, vec![None; count])
            }
        };
        if self.plan.names.reread.contains(name) {
            for value in &mut values {
                value.get_or_insert_with(|| self.expansion.add_value(name));
            }
            self.results.insert(name, values.clone());
        }
        Ok(values)
    }

    fn values(&mut self, operand: &Operand, role: &str) -> Result<Values> {
        Ok(match self.evaluate(operand, None)? {
            Argument::Absent => vec![None],
            Argument::Fixed(attr) => {
                vec![Some(self.expansion.add_constant(role, to_tensor(attr)?))]
            }
            Argument::Values(values) => values,
        })
    }

    fn attr(&mut self, operand: &Operand, kind: AttrKind) -> Result<Option<Attr>> {
        let value = match self.evaluate(operand, Some(kind))? {
            Argument::Absent => None,
            Argument::Fixed(attr) => Some(attr),
            Argument::Values(values) => constant(self.expansion.graph, &values)?,
        };
        value.map(|value| coerce(value, kind, self.expansion.memory)).transpose()
    }

    fn evaluate(&mut self, operand: &Operand, target: Option<AttrKind>) -> Result<Argument> {
        let Expansion { arguments, memory, .. } = *self.expansion;
        Ok(match operand {
            Operand::Omitted => Argument::Absent,
            Operand::Literal(value) => Argument::Fixed(value.clone()),
            Operand::Named(name) => {
                let result = self.results.get(name.as_str()).map(Vec::as_slice);
                match result.or_else(|| arguments.inputs(name)) {
                    Some(values) => Argument::Values(values.to_vec()),
                    None => arguments.attr(name).cloned().map_or(Argument::Absent, Argument::Fixed),
                }
            }
            Operand::Computed { function, source, parameters } => {
                let graph = &*self.expansion.graph;
                let call = Call { arguments, graph, memory, source, parameters, target };
                function(&call)?.map_or(Argument::Absent, Argument::Fixed)
            }
            Operand::Like(inner, name) => {
                let model = self.values(&Operand::Named(name.clone()), name)?;
                let model = model.first().copied().flatten();
                let model = model.ok_or_else(|| invalid!("its input {name:?} is missing"))?;
                self.map(inner, |expansion, value| {
                    expansion.apply("CastLike", &[value, model], Attrs::default())
                })?
            }
            Operand::As(inner, name) => self.cast(inner, name)?,
        })
    }

    fn cast(&mut self, operand: &Operand, type_name: &str) -> Result<Argument> {
        let dtype = match DType::from_name(type_name) {
            Some(dtype) => dtype,
            None => match self.attr(&Operand::Named(type_name.into()), AttrKind::Type)? {
                Some(Attr::Type(dtype)) => dtype,
                _ => return Err(invalid!("its attribute {type_name:?} is missing")),
            },
        };
        if let Argument::Fixed(attr) = self.evaluate(operand, None)? {
            return Ok(Argument::Fixed(
                to_tensor(attr)?.cast(dtype, self.expansion.memory)?.into(),
            ));
        }
        self.map(operand, |expansion, value| {
            expansion.apply("Cast", &[value], Attrs::from_iter([("to", dtype.into())]))
        })
    }

    /// Passes each of an operand's values through `emit`.
    fn map(
        &mut self,
        operand: &Operand,
        emit: impl Fn(&mut Expansion, ValueId) -> Result<ValueId>,
    ) -> Result<Argument> {
        let values = self.values(operand, "constant")?.into_iter();
        let mapped = values.map(|value| value.map(|value| emit(self.expansion, value)).transpose());
        Ok(Argument::Values(mapped.collect::<Result<_>>()?))
    }
}
