//! Loop.

use inferry_ir::{Fact, Graph, Value, ValueType};
use inferry_tensor::Tensor;

use super::collect::{Column, Unrun, stacked_fact};
use super::{carried_fact, is_true, take_captures, take_range};
use crate::error::ensure;
use crate::{Call, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    ops.add("Loop(M?, cond?, v_initial...) -> (outputs...) {body: graph}", infer, eval);
}

fn infer(site: &Site) -> Vec<Fact> {
    let body: &Graph = site.attr("body");
    let carried = body.parameters().len().saturating_sub(2);
    let fact = |output: usize| match output < carried {
        true => carried_fact(site.input(2 + output), body, 1 + output),
        false => stacked_fact(body, 1 + output, 0),
    };
    (0..site.output_count()).map(fact).collect()
}

fn eval(call: &mut Call) -> Result<Vec<Value>> {
    let body: &Graph = call.attr("body");
    let (own, captured) = take_captures(call, body)?;
    let most = call.has(0).then(|| call.int(0)).transpose()?;
    let mut cond = if call.has(1) { call.take_value(1)? } else { Tensor::scalar(true).into() };
    let mut state = take_range(call, 2..own)?;
    let carried = state.len();
    ensure!(
        body.parameters().len() == 2 + carried && body.outputs.len() > carried,
        "the loop carries {carried} values, but its body has {} inputs and {} outputs",
        body.parameters().len(),
        body.outputs.len()
    );

    let mut columns = vec![Column::default(); body.outputs.len() - 1 - carried];
    let mut turn = 0i64;
    while most.is_none_or(|most| turn < most) && is_true(cond.tensor()?)? {
        state.splice(..0, [Tensor::scalar(turn).into(), cond]);
        state.extend_from_slice(&captured);
        state = call.run_subgraph("body", 0, state)?;
        cond = state.remove(0);
        for (index, (column, item)) in columns.iter_mut().zip(state.drain(carried..)).enumerate() {
            if call.wants(carried + index) {
                column.push(&item, call.memory())?;
            }
        }
        turn += 1;
    }

    let unrun = (turn == 0 && !columns.is_empty()).then(|| {
        let counters = [Tensor::scalar(turn).into(), cond];
        Unrun::new(body, counters.iter().chain(&state).chain(&captured).map(ValueType::of))
    });
    for column in columns {
        state.push(match &unrun {
            _ if !call.wants(state.len()) => Value::Optional(None),
            Some(unrun) => unrun.stack(call, 1 + state.len(), 0)?.into(),
            None => column.stack(0, false, call)?.into(),
        });
    }
    Ok(state)
}
