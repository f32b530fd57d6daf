//! One IR op of a declaration, with a source settled for each of its arguments.

use std::collections::BTreeSet;
use std::sync::Arc;

use inferry_ir::{Arity, AttrDefault, AttrKind, AttrSpec, Signature};
use inferry_proto::nd4j::{Condition, MapperDeclaration, MappingRule};
use inferry_tensor::DType;

use super::convert::can_coerce;
use super::functions::{Function, function_name};
use super::operand::{Operand, literal_text, source_and_parameters};
use super::plan::Names;
use super::source::is_list;
use super::{Rules, near};
use crate::Result;
use crate::error::unsupported;

pub(super) struct NodeTemplate<'r> {
    pub(super) op: Arc<str>,
    pub(super) target: &'r Signature,
    pub(super) when: &'r [Condition],
    /// By position; one operand may spread into several inputs.
    pub(super) inputs: Vec<Option<Operand>>,
    pub(super) attrs: Vec<(&'r AttrSpec, Operand)>,
    pub(super) outputs: Vec<Destination>,
}

/// Where one or more of a step's results go.
pub(super) enum Destination {
    Dropped,
    /// The source node's output of this name.
    Output(String),
    /// A name for later steps, and for a list, the source argument that gives its length.
    Local(String, Option<String>),
}

struct Resolver<'r, 'a> {
    rules: &'r Rules,
    names: &'a mut Names,
    step: NodeTemplate<'r>,
    /// The source arguments that do not pass by position or by name.
    withheld: BTreeSet<String>,
}

impl<'r> NodeTemplate<'r> {
    /// Without `lists_are_wiring`, the entry's `inputs` and `outputs` describe the source op instead.
    pub(super) fn new(
        rules: &'r Rules,
        names: &mut Names,
        entry: &MapperDeclaration,
        ignored: &[String],
        lists_are_wiring: bool,
    ) -> Result<NodeTemplate<'r>> {
        let op = entry.op_name.as_str();
        let target = rules.ops.get(op).ok_or_else(|| {
            let hint = near::hint(op, rules.ops.iter().map(|known| known.name.as_str()));
            unsupported!("the IR has no op {op:?}{hint}")
        })?;
        let (inputs, attrs, outputs) = Default::default();
        let step = NodeTemplate { op: op.into(), target, when: &[], inputs, attrs, outputs };
        let withheld = ignored.iter().chain(&entry.ignore).cloned().collect();
        let mut resolver = Resolver { rules, names, step, withheld };

        let (inputs, outputs): (&[_], &[_]) =
            if lists_are_wiring { (&entry.inputs, &entry.outputs) } else { (&[], &[]) };
        for text in inputs {
            let operand = Operand::parse(text, None)?;
            resolver.note_reads(&operand, false)?;
            resolver.step.inputs.push((!text.is_empty()).then_some(operand));
        }
        entry.rule.iter().try_for_each(|rule| resolver.add_rule(rule))?;
        for (&to, &from) in &entry.index_overrides {
            resolver.add_override(to, from)?;
        }
        if inputs.is_empty() {
            resolver.pass_inputs()?;
        }
        resolver.pass_attrs()?;
        resolver.add_outputs(outputs)?;
        resolver.check_complete()?;
        Ok(resolver.step)
    }

    /// Makes the step conditional. When skipped, it hands its first input on as its result.
    pub(super) fn only_when(self, when: &'r [Condition]) -> Result<NodeTemplate<'r>> {
        let can_be_skipped = self.outputs.len() == 1 && matches!(self.inputs[..], [Some(_), ..]);
        if !when.is_empty() && !can_be_skipped {
            return Err(unsupported!("a step with a condition needs an input and one output"));
        }
        Ok(NodeTemplate { when, ..self })
    }
}

impl Resolver<'_, '_> {
    fn add_rule(&mut self, rule: &MappingRule) -> Result<()> {
        self.check_name_lists(rule)?;
        let (name, functions) = (function_name(rule), &self.rules.functions);
        let function = *functions.get(name).ok_or_else(|| {
            let hint = near::hint(name, functions.keys().map(String::as_str));
            unsupported!("there is no rule function {name:?}{hint}")
        })?;
        if let Function::Constants = function {
            let constants = rule.transformer_args.last().map(|entry| &entry.transformer_args[..]);
            return constants.unwrap_or_default().iter().try_for_each(|constant| {
                self.set_text(&constant.name, &format!("={}", literal_text(constant)))
            });
        }
        for (target, value) in &rule.input_to_output {
            match function {
                Function::Copy | Function::Constants => self.set_text(target, value)?,
                Function::Literal => self.set_text(target, &format!("={value}"))?,
                Function::Computed(apply) | Function::ComputedFromTwo(apply, _) => {
                    let (source, parameters) = source_and_parameters(rule, target, value);
                    if let Function::ComputedFromTwo(_, position) = function
                        && let Some(second) = parameters.get(position)
                    {
                        self.note_argument(second)?;
                    }
                    let source = source.to_owned();
                    self.set(target, Operand::Computed { function: apply, source, parameters })?;
                }
            }
        }
        Ok(())
    }

    fn check_name_lists(&self, rule: &MappingRule) -> Result<()> {
        let lists = [
            (&rule.input_string_attr_name, &rule.output_string_attr_name),
            (&rule.input_int_name, &rule.output_int_name),
            (&rule.input_float_name, &rule.output_float_name),
            (&rule.input_double_name, &rule.output_double_name),
            (&rule.input_boolean_name, &rule.output_boolean_name),
            (&rule.input_tensor_name, &rule.output_tensor_name),
            (&rule.input_data_type_name, &rule.output_data_type_name),
        ];
        lists.iter().try_for_each(|(sources, targets)| {
            sources.iter().try_for_each(|name| self.names.expect_argument(name))?;
            targets.iter().try_for_each(|name| self.target_kind(name).map(drop))
        })
    }

    fn add_override(&mut self, to: i64, from: i64) -> Result<()> {
        let name_at = |signature: &Signature, position: i64| {
            let param = usize::try_from(position).ok().and_then(|at| signature.inputs.get(at));
            let name = param.map(|param| param.name.clone());
            name.ok_or_else(|| unsupported!("{} has no input {position}", signature.name))
        };
        let source = name_at(&self.names.source, from)?;
        self.set(&name_at(self.step.target, to)?, Operand::Named(source))
    }

    /// The type of the target's attribute of this name; `None` for an input.
    fn target_kind(&self, name: &str) -> Result<Option<AttrKind>> {
        let target = self.step.target;
        if target.attr(name).is_none() && target.input_index(name).is_none() {
            let inputs = target.inputs.iter().map(|param| &param.name);
            let known: Vec<_> = inputs.chain(target.attrs.iter().map(|spec| &spec.name)).collect();
            let (op, hint) = (&target.name, near::hint(name, known.iter().map(|k| k.as_str())));
            return Err(unsupported!("{op} has no argument {name:?}{hint}; it has {known:?}"));
        }
        Ok(target.attr(name).map(|spec| spec.kind))
    }

    fn set_text(&mut self, target: &str, text: &str) -> Result<()> {
        let operand = Operand::parse(text, self.target_kind(target)?);
        self.set(target, operand.map_err(|error| error.within(format_args!("{target:?}")))?)
    }

    fn set(&mut self, name: &str, operand: Operand) -> Result<()> {
        let kind = self.target_kind(name)?.unwrap_or(AttrKind::Tensor);
        if self.is_set(name) {
            return Err(unsupported!("{name:?} is given a value twice"));
        }
        if let Operand::Named(source) = &operand
            && let Some(spec) = self.names.source.attr(source)
            && !can_coerce(spec.kind, kind)
        {
            let found = spec.kind;
            return Err(unsupported!(
                "{name:?} takes type {kind}, but {source:?} has type {found}"
            ));
        }
        self.note_reads(&operand, self.names.is_open)?;
        match (self.step.target.attr(name), self.step.target.input_index(name)) {
            (Some(spec), _) => self.step.attrs.push((spec, operand)),
            (_, position) => *self.slot(position.unwrap_or_default()) = Some(operand),
        }
        Ok(())
    }

    fn is_set(&self, name: &str) -> bool {
        let slot = self.step.target.input_index(name).and_then(|at| self.step.inputs.get(at));
        slot.is_some_and(Option::is_some)
            || self.step.attrs.iter().any(|(spec, _)| spec.name == name)
    }

    fn slot(&mut self, position: usize) -> &mut Option<Operand> {
        let inputs = &mut self.step.inputs;
        inputs.resize_with(inputs.len().max(position + 1), || None);
        &mut inputs[position]
    }

    fn note_reads(&mut self, operand: &Operand, may_be_unlisted: bool) -> Result<()> {
        match operand {
            Operand::Omitted | Operand::Literal(_) => Ok(()),
            Operand::Named(name) if self.names.defined.contains(name) => {
                self.names.reread.insert(name.clone());
                Ok(())
            }
            Operand::Named(name) => {
                let source = &self.names.source;
                if may_be_unlisted
                    || source.input_index(name).is_some()
                    || source.attr(name).is_some()
                {
                    self.note_argument(name)
                } else {
                    Err(self.names.unknown(name))
                }
            }
            Operand::Computed { source, .. } => self.note_argument(source),
            Operand::Like(inner, model) => {
                // Lending its type does not use an input up.
                if self.names.source.input_index(model).is_none()
                    || self.names.defined.contains(model)
                {
                    self.note_reads(&Operand::Named(model.clone()), false)?;
                }
                self.note_reads(inner, may_be_unlisted)
            }
            Operand::As(inner, dtype) => {
                if DType::from_name(dtype).is_none() {
                    self.names.expect_argument(dtype)?;
                    self.names.used.insert(dtype.clone());
                }
                self.note_reads(inner, may_be_unlisted)
            }
        }
    }

    fn note_argument(&mut self, name: &str) -> Result<()> {
        self.names.expect_argument(name)?;
        self.names.used.insert(name.into());
        self.withheld.insert(name.into());
        Ok(())
    }

    /// Fills the inputs that no rule has, by position and then from attributes of the same name.
    fn pass_inputs(&mut self) -> Result<()> {
        let params = &self.step.target.inputs;
        let room = if params.iter().any(is_list) { usize::MAX } else { params.len() };
        for (position, param) in self.names.source.inputs.clone().into_iter().enumerate().take(room)
        {
            if !self.withheld.contains(&param.name) && self.slot(position).is_none() {
                self.names.used.insert(param.name.clone());
                *self.slot(position) = Some(Operand::Named(param.name));
            }
        }
        params.iter().try_for_each(|param| self.pass_by_name(&param.name, false))
    }

    fn pass_attrs(&mut self) -> Result<()> {
        let specs = &self.step.target.attrs;
        specs.iter().try_for_each(|spec| self.pass_by_name(&spec.name, self.names.is_open))
    }

    fn pass_by_name(&mut self, name: &str, may_be_unlisted: bool) -> Result<()> {
        let is_attr = self.names.source.attr(name).is_some()
            || (may_be_unlisted && !self.names.is_argument(name));
        if !is_attr || self.withheld.contains(name) || self.is_set(name) {
            return Ok(());
        }
        self.set(name, Operand::Named(name.into()))
    }

    fn add_outputs(&mut self, listed: &[String]) -> Result<()> {
        let Signature { name: op, outputs: params, .. } = self.step.target;
        let room = if params.iter().any(is_list) { usize::MAX } else { params.len() };
        if listed.len() > room {
            return Err(unsupported!("{} outputs are listed, but {op} has {room}", listed.len()));
        }
        let by_position =
            self.names.source.outputs.iter().take(room).map(|param| param.name.clone());
        let texts = if listed.is_empty() { by_position.collect() } else { listed.to_vec() };
        for text in texts {
            let (name, count) =
                text.split_once("...").map_or((&*text, None), |(n, c)| (n, Some(c)));
            let destination = match count {
                None if name.is_empty() => Destination::Dropped,
                _ if self.names.source.output_index(name).is_some() => {
                    Destination::Output(name.into())
                }
                _ if self.names.is_argument(name) => {
                    return Err(unsupported!(
                        "the result {name:?} hides an argument of the source"
                    ));
                }
                Some(count) => {
                    self.note_argument(count)?;
                    Destination::Local(name.into(), Some(count.into()))
                }
                None => Destination::Local(name.into(), None),
            };
            if !name.is_empty() && !self.names.defined.insert(name.into()) {
                return Err(unsupported!("two steps define {name:?}"));
            }
            self.step.outputs.push(destination);
        }
        Ok(())
    }

    fn check_complete(&self) -> Result<()> {
        let NodeTemplate { target, inputs, .. } = &self.step;
        let op = &target.name;
        if inputs.iter().skip(target.inputs.len()).any(Option::is_some)
            && !target.inputs.iter().any(is_list)
        {
            return Err(unsupported!("too many inputs: {op} has {}", target.inputs.len()));
        }
        // Where a list spreads, only the node can show whether every input is filled.
        let spreads = self.names.source.inputs.iter().any(is_list)
            || self.names.source.outputs.iter().any(is_list);
        let inputs = target.inputs.iter().filter(|param| param.arity == Arity::One && !spreads);
        let attrs = target.attrs.iter().filter(|spec| spec.default == AttrDefault::Required);
        let mut required = inputs.map(|param| &param.name).chain(attrs.map(|spec| &spec.name));
        match required.find(|name| !self.is_set(name)) {
            Some(name) => Err(unsupported!("nothing gives {op} its {name:?}")),
            None => Ok(()),
        }
    }
}
