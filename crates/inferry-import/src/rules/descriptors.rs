//! Checks a table against another runtime's op descriptors, such as ND4J's.
//!
//! Such a table cannot be resolved as Inferry's are: its functions may be unknown, and its targets
//! reuse names and leave arguments unset. So only the names and types of targets are checked.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use inferry_proto::Message;
use inferry_proto::nd4j::arg_descriptor::ArgType;
use inferry_proto::nd4j::{
    MAPPER_SCHEMA, MapperDeclaration, MappingRule, OpDescriptor, OpDescriptorList,
};
use inferry_tensor::Memory;

use super::check::faults_of;
use super::functions::{CONSTANTS, function_name};
use super::table::malformed;
use super::{Fault, RuleTable, Rules, near};
use crate::text_format::Schema;
use crate::{Result, file};

/// The ops that a table of another runtime maps onto.
#[derive(Clone, Debug)]
pub struct Descriptors(BTreeMap<String, OpDescriptor>);

impl From<OpDescriptorList> for Descriptors {
    fn from(list: OpDescriptorList) -> Descriptors {
        Descriptors(list.op_list.into_iter().map(|op| (op.name.clone(), op)).collect())
    }
}

impl Descriptors {
    /// Reads an `OpDescriptorList`, in text or binary as for a [`RuleTable`].
    pub fn read(path: impl AsRef<Path>) -> Result<Descriptors> {
        let path = path.as_ref();
        let (name, bytes) = (path.display().to_string(), file::read(path, &Memory::default())?);
        let list: Result<OpDescriptorList> = if RuleTable::is_binary(path) {
            Message::decode(&*bytes).map_err(|fault| malformed(&name, &bytes, "binary", &fault))
        } else {
            let schema = Schema::new(MAPPER_SCHEMA, "org.nd4j.ir.OpDescriptorList");
            schema.parse(&bytes).map_err(|fault| malformed(&name, &bytes, "text", &fault))
        };
        list.map(Descriptors::from)
    }

    fn faults(&self, declaration: &MapperDeclaration) -> BTreeSet<String> {
        let name = declaration.op_name.as_str();
        let Some(op) = self.0.get(name) else {
            let hint = near::hint(name, self.0.keys().map(String::as_str));
            return [format!("the descriptors have no op {name:?}{hint}")].into();
        };
        let targets = declaration.rule.iter().flat_map(targets);
        targets.filter_map(|(name, arg_type)| argument_fault(op, name, arg_type)).collect()
    }
}

impl Rules {
    /// Checks a table whose targets are `ops`, not the IR's: for unknown ops and arguments, for
    /// arguments of another type, and for entries that overlap.
    pub fn check_against(&self, table: &RuleTable, ops: &Descriptors) -> Vec<Fault> {
        faults_of(table, |entry| {
            let declaration = entry.declaration();
            let own =
                Some(declaration).filter(|own| own.steps.is_empty() && own.expander.is_empty());
            let targets = own.into_iter().chain(&declaration.steps);
            targets.flat_map(|target| ops.faults(target)).chain(self.overlap(entry)).collect()
        })
    }
}

/// The arguments that a rule sets, each with its type if the rule states one.
fn targets(rule: &MappingRule) -> Vec<(&str, Option<ArgType>)> {
    let arg_type = (rule.rule_type == "tensor").then_some(ArgType::InputTensor);
    let mapped = rule.input_to_output.keys().map(|name| (name.as_str(), arg_type));
    let constants = rule.transformer_args.last().filter(|_| function_name(rule) == CONSTANTS);
    let constants = constants.into_iter().flat_map(|entry| &entry.transformer_args);
    mapped.chain(constants.map(|arg| (arg.name.as_str(), Some(arg.arg_type())))).collect()
}

fn argument_fault(op: &OpDescriptor, name: &str, given: Option<ArgType>) -> Option<String> {
    let namesakes = op.arg_descriptor.iter().filter(|arg| arg.name == name);
    let types: Vec<ArgType> = namesakes.map(|arg| arg.arg_type()).collect();
    let Some(declared) = types.first() else {
        let hint = near::hint(name, op.arg_descriptor.iter().map(|arg| arg.name.as_str()));
        return Some(format!("{} has no argument {name:?}{hint}", op.name.escape_debug()));
    };
    let given = given.filter(|given| !types.iter().any(|declared| fits(*given, *declared)))?;
    let (op, given, declared) =
        (op.name.escape_debug(), given.as_str_name(), declared.as_str_name());
    Some(format!("{name:?} of {op} takes type {declared}, but is given type {given}"))
}

/// Numbers of either width go to the same list of an op's arguments.
fn fits(given: ArgType, declared: ArgType) -> bool {
    let widened = |arg_type| match arg_type {
        ArgType::Int32 => ArgType::Int64,
        ArgType::Float => ArgType::Double,
        other => other,
    };
    widened(given) == widened(declared)
}
