//! Finds what a model's outputs need.

use std::collections::{BTreeMap, BTreeSet};

use inferry_proto::tensorflow::NodeDef;
use inferry_tensor::Memory;

use super::body::{Edge, origin};
use super::flow::{Flow, Kind, Port, Traced};
use super::{FRAMEWORK, attribute};
use crate::rules::{Rules, Sample};
use crate::{MissingOp, Result};

/// For each step, the results that are needed.
pub(super) struct Live(Vec<BTreeSet<usize>>);

impl Live {
    /// Fails if something that is needed cannot be imported, and lists all missing ops at once.
    pub(super) fn of(model: &Traced, rules: &Rules, memory: &Memory) -> Result<Live> {
        let Traced { flow, outputs, overwritten, .. } = model;
        let live = Live::mark(flow, outputs.iter().map(|output| output.port).collect());
        let needed = || flow.steps.iter().zip(&live.0).filter(|(_, outputs)| !outputs.is_empty());

        let mut missing = BTreeMap::new();
        for (step, outputs) in needed().filter(|(step, _)| matches!(step.kind, Kind::Rule)) {
            if !rules.covers(FRAMEWORK, "", &step.node.op, 0) {
                missing.entry(&step.node.op).or_insert_with(|| sample(step.node, outputs, memory));
            }
        }
        if !missing.is_empty() {
            return Err(rules.missing(FRAMEWORK, missing.into_values().collect()));
        }
        for (step, _) in needed() {
            if let Kind::Fault(error) = &step.kind {
                return Err(error.clone().at(origin(step.node)));
            }
        }
        match overwritten.iter().find(|(port, _)| live.0[port.step].contains(&port.output)) {
            Some((_, refusal)) => Err(refusal.clone()),
            None => Ok(live),
        }
    }

    fn mark(flow: &Flow, mut pending: Vec<Port>) -> Live {
        let mut loops = vec![0; flow.steps.len()];
        for (index, step) in flow.steps.iter().enumerate() {
            if let Kind::Loop { state, .. } = step.kind {
                loops[state] = index;
            }
        }
        let mut live = vec![BTreeSet::new(); flow.steps.len()];
        while let Some(port) = pending.pop() {
            let port @ Port { step, output } = flow.source(port);
            let is_first = live[step].is_empty();
            if !live[step].insert(output) {
                continue;
            }
            match &flow[port].kind {
                Kind::State => {
                    pending.extend([flow[port].inputs[output], Port { step: loops[step], output }]);
                    continue;
                }
                Kind::Loop { state, cond, body } => {
                    let turn = Port { step: *state, output };
                    pending.extend([turn, cond.results[0], body.results[output]]);
                }
                Kind::Branch(arms) => pending.extend(arms.iter().map(|arm| arm.results[output])),
                _ => {}
            }
            if is_first {
                pending.extend(&flow[port].inputs);
            }
        }
        Live(live)
    }

    /// The positions of a step's needed results.
    pub(super) fn outputs(&self, step: usize) -> &BTreeSet<usize> {
        &self.0[step]
    }
}

/// A node does not say how many outputs it has, so it is taken to end with the last that is needed.
fn sample<'m>(node: &'m NodeDef, needed: &BTreeSet<usize>, memory: &Memory) -> Sample<'m> {
    let edges = node.input.iter().map(|text| Edge::parse(text)).filter(|edge| !edge.is_control);
    let attrs = attribute::all(node, None, memory).unwrap_or_default();
    let kind_of = |name: &'m String| Some((name.as_str(), attrs.get(name)?.kind()));
    Sample {
        op: MissingOp { domain: String::new(), op: node.op.clone(), version: 0 },
        inputs: edges.map(|edge| edge.source).collect(),
        outputs: vec![&node.name; needed.last().map_or(1, |last| last + 1)],
        attrs: node.attr.keys().filter_map(kind_of).collect(),
    }
}
