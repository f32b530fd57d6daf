//! Graphs and nodes on the wire.

use std::sync::Arc;

use inferry_proto::ir;

use super::value::{read_type, read_value, write_type, write_value};
use super::{Load, Result, Store, attr};
use crate::error::invalid;
use crate::{Fact, Graph, MAX_NESTING, Node, Origin, Output, ValueId, ValueInfo};

const OMITTED: i64 = -1;

pub(super) fn write(graph: &Graph, store: Store) -> ir::Graph {
    let values = graph.values.iter().map(|info| ir::ValueInfo {
        name: info.name.to_string(),
        r#type: info.fact.value().is_none().then(|| write_type(info.fact.value_type())),
        constant: info.fact.value().map(|value| write_value(value, store)),
        default: info.default.as_ref().map(|value| write_value(value, store)),
    });
    let outputs = graph.outputs.iter().map(|output| ir::Output {
        name: output.name.to_string(),
        value: output.value.index() as u32,
        declared: Some(write_type(output.declared.value_type())),
    });
    ir::Graph {
        values: values.collect(),
        nodes: graph.nodes.iter().map(|node| write_node(node, store)).collect(),
        inputs: graph.inputs.iter().map(|id| id.index() as u32).collect(),
        outputs: outputs.collect(),
        captures: graph.captures as u32,
    }
}

fn write_node(node: &Node, store: Store) -> ir::Node {
    let id = |id: &Option<ValueId>| id.map_or(OMITTED, |id| id.index() as i64);
    ir::Node {
        op: node.op.to_string(),
        inputs: node.inputs.iter().map(id).collect(),
        outputs: node.outputs.iter().map(id).collect(),
        attributes: node
            .attrs
            .iter()
            .map(|(name, value)| attr::write(name, value, store))
            .collect(),
        origin: node.origin.as_deref().map(|Origin { framework, op, name }| ir::Origin {
            framework: framework.to_string(),
            op: op.to_string(),
            name: name.to_string(),
        }),
    }
}

pub(super) fn read(proto: &ir::Graph, load: Load, depth: usize) -> Result<Graph> {
    if depth > MAX_NESTING {
        return Err(invalid!("subgraphs are nested more than {MAX_NESTING} deep").into());
    }
    let captures = proto.captures as usize;
    if captures > proto.inputs.len() {
        return Err(invalid!("a graph captures {captures} of {} inputs", proto.inputs.len()).into());
    }
    let mut graph = Graph { captures, ..Graph::default() };
    for info in &proto.values {
        let fact = match &info.constant {
            Some(constant) => Fact::constant(read_value(constant, load)?),
            None => read_type(info.r#type.as_ref())?.into(),
        };
        let default = info.default.as_ref().map(|value| read_value(value, load)).transpose()?;
        graph.values.push(ValueInfo { name: info.name.as_str().into(), fact, default });
    }

    let mut ids = Ids { values: &proto.values, defined: vec![false; proto.values.len()] };
    for &input in &proto.inputs {
        graph.inputs.push(ids.define(input.into())?);
    }
    for node in &proto.nodes {
        graph.nodes.push(read_node(node, &mut ids, load, depth)?);
    }
    for output in &proto.outputs {
        graph.outputs.push(Output {
            name: output.name.as_str().into(),
            value: ids.get(output.value.into())?,
            declared: read_type(output.declared.as_ref())?.into(),
        });
    }
    Ok(graph)
}

fn read_node(proto: &ir::Node, ids: &mut Ids, load: Load, depth: usize) -> Result<Node> {
    let inputs = proto.inputs.iter().map(|&id| (id != OMITTED).then(|| ids.get(id)).transpose());
    let inputs = inputs.collect::<Result<_>>()?;
    let outputs =
        proto.outputs.iter().map(|&id| (id != OMITTED).then(|| ids.define(id)).transpose());
    let attrs = proto.attributes.iter().map(|one| Ok((&one.name, attr::read(one, load, depth)?)));
    let node = Node {
        op: proto.op.as_str().into(),
        inputs,
        outputs: outputs.collect::<Result<_>>()?,
        attrs: attrs.collect::<Result<_>>()?,
        origin: proto.origin.as_ref().map(|ir::Origin { framework, op, name }| {
            let [framework, op, name] = [framework, op, name].map(|text| text.as_str().into());
            Arc::new(Origin { framework, op, name })
        }),
    };
    if node.attrs.graphs().any(|graph| graph.captures > node.inputs.len()) {
        return Err(invalid!("{node} has fewer inputs than its subgraph captures").into());
    }
    Ok(node)
}

/// Checks value ids as they are met.
struct Ids<'a> {
    values: &'a [ir::ValueInfo],
    defined: Vec<bool>,
}

impl Ids<'_> {
    fn get(&self, id: i64) -> Result<ValueId> {
        let index = self.index(id)?;
        if !self.defined[index] && self.values[index].constant.is_none() {
            return Err(
                invalid!("{:?} is used before it is defined", self.values[index].name).into()
            );
        }
        Ok(ValueId::from_index(index))
    }

    fn define(&mut self, id: i64) -> Result<ValueId> {
        let index = self.index(id)?;
        if std::mem::replace(&mut self.defined[index], true) {
            return Err(invalid!("{:?} is defined twice", self.values[index].name).into());
        }
        Ok(ValueId::from_index(index))
    }

    fn index(&self, id: i64) -> Result<usize> {
        let count = self.values.len();
        let index = usize::try_from(id).ok().filter(|index| *index < count);
        Ok(index.ok_or_else(|| invalid!("there is no value {id} in a graph of {count}"))?)
    }
}
