//! Finds what a model's outputs need.

use std::collections::BTreeSet;

use super::FRAMEWORK;
use super::body::origin;
use super::flow::{Flow, Kind, Port, Traced};
use crate::rules::Rules;
use crate::{ImportError, MissingOp, Result};

/// For each step, the results that are needed.
pub(super) struct Live(Vec<BTreeSet<usize>>);

impl Live {
    /// Fails if something that is needed cannot be imported, and lists all missing ops at once.
    pub(super) fn of(model: &Traced, rules: &Rules) -> Result<Live> {
        let Traced { flow, outputs, overwritten, .. } = model;
        let live = Live::mark(flow, outputs.iter().map(|output| output.port).collect());
        let needed = || flow.steps.iter().zip(&live.0).filter(|(_, outputs)| !outputs.is_empty());

        let mapped = needed().filter(|(step, _)| matches!(step.kind, Kind::Rule));
        let mut missing: BTreeSet<&str> = mapped.map(|(step, _)| &*step.node.op).collect();
        missing.retain(|op| !rules.covers(FRAMEWORK, "", op, 0));
        if !missing.is_empty() {
            let describe =
                |op: &str| MissingOp { domain: String::new(), op: op.into(), version: 0 };
            return Err(ImportError::missing(FRAMEWORK, missing.into_iter().map(describe)));
        }
        for (step, _) in needed() {
            if let Kind::Fault(error) = &step.kind {
                return Err(error.clone().within(origin(step.node)));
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
