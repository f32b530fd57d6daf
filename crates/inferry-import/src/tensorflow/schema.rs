//! What TensorFlow's ops declare: their attributes, and the names and number of their outputs.

use std::collections::HashMap;
use std::rc::Rc;

use inferry_ir::{Arity, Attr, Param, Signature};
use inferry_proto::tensorflow::NodeDef;
use inferry_proto::tensorflow::attr_value::Value;

use super::{FRAMEWORK, attribute};
use crate::Result;
use crate::error::invalid;
use crate::rules::Rules;

/// Far more than any real node has, so that a forged count costs no memory.
pub(super) const MAX_OUTPUTS: usize = 1 << 16;

/// The signatures of the ops that a model uses, each parsed once.
pub(super) struct Schemas<'m> {
    rules: &'m Rules,
    parsed: HashMap<&'m str, Option<Rc<Signature>>>,
}

impl<'m> Schemas<'m> {
    pub(super) fn new(rules: &'m Rules) -> Self {
        Schemas { rules, parsed: HashMap::new() }
    }

    /// The signature of an op that TensorFlow itself defines.
    pub(super) fn get(&mut self, op: &'m str) -> Option<Rc<Signature>> {
        let parse = || self.rules.framework(FRAMEWORK)?.signature("", op, 0).ok()?.map(Rc::new);
        self.parsed.entry(op).or_insert_with(parse).clone()
    }

    /// How many outputs a node has, if its op is known.
    pub(super) fn output_count(&mut self, node: &'m NodeDef) -> Result<Option<usize>> {
        let Some(signature) = self.get(&node.op) else { return Ok(None) };
        let widths = signature.outputs.iter().map(|param| width(node, &signature, param));
        widths.sum::<Result<usize>>().map(Some)
    }

    /// The position of what a function's body calls `node:name:index`.
    pub(super) fn position(
        &mut self,
        node: &'m NodeDef,
        name: &str,
        index: usize,
    ) -> Result<usize> {
        let Some(signature) = self.get(&node.op) else {
            return Ok(self.declared_position(&node.op, name).saturating_add(index));
        };
        let at = signature.output_index(name);
        let at = at.ok_or_else(|| invalid!("{} has no output {name:?}", node.op))?;
        let before = signature.outputs[..at].iter().map(|param| width(node, &signature, param));
        Ok(before.sum::<Result<usize>>()?.saturating_add(index))
    }

    /// A custom op's outputs are those that its table entry names.
    fn declared_position(&self, op: &str, name: &str) -> usize {
        (self.rules.tables().rev().flat_map(|table| &table.message().mappings))
            .filter(|entry| {
                entry.framework_name == FRAMEWORK && entry.input_framework_op_name == op
            })
            .find_map(|entry| {
                entry.outputs.iter().position(|own| own.split(['.', '?']).next() == Some(name))
            })
            .unwrap_or(0)
    }
}

/// How many of a node's outputs one parameter stands for.
fn width(node: &NodeDef, signature: &Signature, param: &Param) -> Result<usize> {
    let Arity::Counted(counter) = &param.arity else { return Ok(1) };
    let count = match (attribute::get(node, counter), signature.default_of(counter)) {
        (Some(Value::I(count)), _) | (None, Some(Attr::Int(count))) => (*count).try_into().ok(),
        (Some(Value::List(list)), _) => Some(list.r#type.len()),
        (None, Some(Attr::Types(types))) => Some(types.len()),
        _ => node.attr.contains_key(counter).then_some(0),
    };
    count.filter(|count| *count <= MAX_OUTPUTS).ok_or_else(|| {
        invalid!("its attribute {counter:?} must count its outputs, from 0 to {MAX_OUTPUTS}")
    })
}
