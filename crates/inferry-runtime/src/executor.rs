//! Runs a plan.

use std::cell::Cell;
use std::time::{Duration, Instant};

use inferry_ir::{ErrorKind, Value};
use inferry_ops::{Context, Outputs, Subgraphs};

use crate::plan::{Argument, Plan, Step};
use crate::{Error, Result, RunOptions};

/// What one run's steps have in common.
#[derive(Clone, Copy)]
pub(crate) struct Executor<'a> {
    pub(crate) context: &'a Context,
    pub(crate) options: &'a RunOptions,
}

impl Executor<'_> {
    /// Runs `plan`. An input that nothing reads may be absent.
    pub(crate) fn run(
        self,
        plan: &Plan,
        inputs: impl ExactSizeIterator<Item = Option<Value>>,
    ) -> Result<Vec<Value>> {
        if inputs.len() != plan.inputs.len() {
            let message = format!(
                "a graph takes {} inputs, but is given {}",
                plan.inputs.len(),
                inputs.len()
            );
            return Err(Error::new(ErrorKind::InvalidModel, message));
        }
        self.options.check()?;
        let mut slots = vec![None; plan.slot_count];
        for (value, slot) in inputs.zip(&plan.inputs) {
            if let Some(slot) = *slot {
                slots[slot] = value;
            }
        }
        let mut arguments = Vec::new();
        for step in &plan.steps {
            arguments.extend(step.inputs.iter().map(|argument| fetch(argument, &mut slots)));
            let mut results = self
                .eval(step, &mut arguments)
                .map_err(|error| error.within(step.label()).with_node(step.origin.as_ref()))?
                .into_iter();
            arguments.clear();
            for slot in &step.outputs {
                match (slot, results.next()) {
                    (Some(slot), Some(value)) => slots[*slot] = Some(value),
                    (Some(_), None) => return Err(too_few_outputs(&step.label())),
                    (None, _) => {}
                }
            }
            self.options.check()?;
        }
        let outputs = plan.outputs.iter().map(|argument| fetch(argument, &mut slots));
        outputs.collect::<Option<_>>().ok_or_else(|| too_few_outputs("the graph"))
    }

    fn eval(self, step: &Step, arguments: &mut [Option<Value>]) -> inferry_ops::Result<Outputs> {
        let nested = Nested { executor: self, step, time: Cell::default() };
        let start = self.options.profile.as_ref().map(|profile| (profile, Instant::now()));
        let (outputs, flops) =
            step.op.eval_in_graph(self.context, arguments, &step.constants, Some(&nested))?;
        if let Some((profile, start)) = start {
            profile.record(step, start.elapsed().saturating_sub(nested.time.get()), flops);
        }
        Ok(outputs)
    }
}

fn fetch(argument: &Argument, slots: &mut [Option<Value>]) -> Option<Value> {
    match argument {
        Argument::Absent => None,
        Argument::Constant(value) => Some(Value::clone(value)),
        Argument::Share(slot) => slots[*slot].clone(),
        Argument::Move(slot) => slots[*slot].take(),
    }
}

fn too_few_outputs(label: &str) -> Error {
    Error::new(
        ErrorKind::InvalidModel,
        format!("{label}: it gave fewer outputs than the model reads"),
    )
}

/// Runs the subgraphs of one step.
struct Nested<'a> {
    executor: Executor<'a>,
    step: &'a Step,
    /// Spent in subgraphs, whose nodes the profile already counts.
    time: Cell<Duration>,
}

impl Subgraphs for Nested<'_> {
    fn run(&self, attr: &str, index: usize, inputs: Vec<Value>) -> inferry_ops::Result<Vec<Value>> {
        let plans = self.step.subgraphs.iter().find(|(name, _)| name == attr);
        let plan = plans.and_then(|(_, plans)| plans.get(index)).ok_or_else(|| {
            Error::new(
                ErrorKind::InvalidModel,
                format!("attribute {attr:?} has no graph at position {index}"),
            )
        })?;
        let start = self.executor.options.profile.is_some().then(Instant::now);
        let outputs = self.executor.run(plan, inputs.into_iter().map(Some));
        self.time.set(self.time.get() + start.map_or(Duration::ZERO, |start| start.elapsed()));
        outputs
    }
}
