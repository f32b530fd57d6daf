//! While.

use inferry_ir::{Fact, Graph, Value};
use inferry_tensor::{DType, Tensor};

use super::{is_truthy, take_captures, take_range};
use crate::error::{ensure, invalid};
use crate::{Call, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    ops.add("While(state...) -> (final_state...) {cond: graph, body: graph}", infer, eval);
}

/// The state may change its shapes, but not its element types.
fn infer(site: &Site) -> Vec<Fact> {
    let typed = |fact: &Fact| fact.dtype().map(|dtype| Fact::partial(dtype, None));
    site.inputs().map(|fact| typed(fact).unwrap_or_default()).collect()
}

fn eval(call: &mut Call) -> Result<Vec<Value>> {
    let body: &Graph = call.attr("body");
    let (len, captured) = take_captures(call, body)?;
    let mut state = take_range(call, 0..len)?;
    let dtypes: Vec<_> = state.iter().map(dtype).collect();
    // The condition has dropped its clones by the time the body runs, so the body owns the state.
    while holds(call, [&state[..], &captured].concat())? {
        state.extend_from_slice(&captured);
        state = call.run_subgraph("body", 0, state)?;
        ensure!(state.len() == len, "the body takes {len} values, but gives {}", state.len());
        for (position, (value, &before)) in state.iter().zip(&dtypes).enumerate() {
            if let Some(before) = before.filter(|&before| dtype(value) != Some(before)) {
                return Err(invalid!("the body turns state {position} from {before} into {value}"));
            }
        }
    }
    Ok(state)
}

fn dtype(value: &Value) -> Option<DType> {
    value.as_tensor().map(Tensor::dtype)
}

fn holds(call: &Call, inputs: Vec<Value>) -> Result<bool> {
    match &call.run_subgraph("cond", 0, inputs)?[..] {
        [answer] => is_truthy(answer.tensor()?, call.memory()),
        all => Err(invalid!("the condition must give one value, but gives {}", all.len())),
    }
}
