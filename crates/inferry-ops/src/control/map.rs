//! SequenceMap.

use inferry_ir::{Fact, Graph, Value, ValueType};

use super::{take_captures, take_range};
use crate::error::{ensure, invalid};
use crate::{Call, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    ops.add("SequenceMap(sequence, others...) -> (outputs...) {body: graph}", infer, eval);
}

fn infer(site: &Site) -> Vec<Fact> {
    let body: &Graph = site.attr("body");
    let items = body.outputs.iter().map(|output| body[output.value].fact.value_type());
    items.map(|item| ValueType::Sequence(item.without_shapes().into()).into()).collect()
}

/// Each turn gets an item of every sequence, and the whole of every other input.
fn eval(call: &mut Call) -> Result<Vec<Value>> {
    let body: &Graph = call.attr("body");
    let (own, captured) = take_captures(call, body)?;
    let inputs = take_range(call, 0..own)?;
    let Some(Value::Sequence(first)) = inputs.first() else {
        return Err(invalid!("the first input must be a sequence"));
    };
    for input in &inputs {
        if let Value::Sequence(items) = input {
            ensure!(
                items.len() == first.len(),
                "the sequences differ in length: {} and {}",
                first.len(),
                items.len()
            );
        }
    }
    call.memory().check(first.len(), body.outputs.len() * size_of::<Value>())?;
    let mut outputs = vec![Vec::new(); body.outputs.len()];
    for turn in 0..first.len() {
        let items = inputs.iter().map(|input| match input {
            Value::Sequence(items) => &items[turn],
            whole => whole,
        });
        let results = call.run_subgraph("body", 0, items.chain(&captured).cloned().collect())?;
        outputs.iter_mut().zip(results).for_each(|(output, result)| output.push(result));
    }
    Ok(outputs.into_iter().map(Value::sequence).collect())
}
