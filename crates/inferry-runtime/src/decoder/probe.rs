//! Finds out which keys an export lets each query see, by running its masks.
//!
//! Exporters spell a causal mask in many ways, so none is recognised. A mask that depends only on
//! sizes is computed at the start, the middle and the end of the context, and must be the same band
//! at each.

use inferry_ir::{Graph, Value, ValueId};
use inferry_tensor::{DType, Tensor};

use super::{IDS, MASK, POSITIONS, refusal};
use crate::executor::Executor;
use crate::plan::Plan;
use crate::prune::prune;
use crate::{Engine, Result, RunOptions};

/// The least that an exporter hides a key with: the lowest float16.
const HIDDEN: f32 = -65504.0;

/// What decides the keys that one attention sees.
#[derive(Clone, Copy)]
pub(super) struct Mask {
    pub(super) bias: Option<ValueId>,
    /// A GroupQueryAttention's `seqlens_k`. That op hides later keys itself.
    pub(super) lengths: Option<ValueId>,
    pub(super) window: usize,
}

/// The window of each attention, or `usize::MAX` where it sees all earlier keys.
pub(super) fn windows(
    graph: &Graph,
    engine: &Engine,
    masks: &[Mask],
    context: usize,
) -> Result<Vec<usize>> {
    let mut probed =
        Vec::from_iter(masks.iter().flat_map(|mask| [mask.bias, mask.lengths]).flatten());
    probed.sort_unstable();
    probed.dedup();
    let mut graph = Graph { outputs: Vec::new(), ..graph.clone() };
    probed.iter().for_each(|&id| graph.add_output("", id));
    let is_read = prune(&mut graph);
    let plan = Plan::new(&graph, &engine.registry)?;

    let mut windows = Vec::from_iter(masks.iter().map(|mask| mask.window));
    let sizes = [(context.saturating_sub(1), 1), (context / 2 + 1, 3), (3, 5), (1, 1)];
    let sizes = sizes.into_iter().filter(|(past, new)| *past > 0 && past + new <= context);
    for (turn, (past, new)) in sizes.enumerate() {
        let inputs = graph.inputs.iter().map(|&id| {
            is_read[id.index()].then(|| example(&graph, engine, id, [past, new])).transpose()
        });
        let executor = Executor { context: &engine.context, options: &RunOptions::default() };
        let values = executor.run(&plan, inputs.collect::<Result<Vec<_>>>()?.into_iter())?;
        let value = |id: ValueId, dtype| -> Result<Tensor> {
            let value = &values[probed.partition_point(|other| *other < id)];
            Ok(value.tensor()?.cast(dtype, &engine.context.memory)?)
        };
        for (mask, window) in masks.iter().zip(&mut windows) {
            if let Some(lengths) = mask.lengths
                && value(lengths, DType::I64)?.as_slice::<i64>()? != [(past + new - 1) as i64]
            {
                return Err(refusal("seqlens_k is not the number of tokens less one"));
            }
            let Some(bias) = mask.bias else { continue };
            let bias = value(bias, DType::F32)?;
            let hidden = bias.as_slice::<f32>()?.iter().take_while(|bias| **bias <= HIDDEN).count();
            if turn == 0 && (1..context).contains(&hidden) {
                *window = mask.window.min(context - hidden);
            }
            if !is_band(&bias, mask, [past, new], *window)? {
                return Err(refusal(
                    "its attention adds more to the scores than a causal mask with a sliding window",
                ));
            }
        }
    }
    Ok(windows)
}

/// An input for one sequence with `past` tokens and `new` ones.
fn example(graph: &Graph, engine: &Engine, id: ValueId, [past, new]: [usize; 2]) -> Result<Value> {
    let (fact, memory) = (&graph[id].fact, &engine.context.memory);
    let dtype = fact.dtype().unwrap_or(DType::I64);
    let positions = |positions: &mut [i64]| {
        positions.iter_mut().zip(past..).for_each(|(out, position)| *out = position as i64);
    };
    if let Some(constant) = fact.value() {
        return Ok(constant.clone());
    }
    let tensor = match (&*graph[id].name, fact.shape()) {
        (IDS, _) => memory.zeroed(dtype, [1, new])?.finish(),
        (MASK, _) => memory.build([1, past + new], |mask: &mut [i64]| mask.fill(1))?,
        (POSITIONS, _) => memory.build([1, new], positions)?,
        ("cache_position", _) => memory.build([new], positions)?,
        (_, Some([_, heads, _, width])) => {
            let [heads, width] = [heads, width].map(|dim| dim.size().unwrap_or(1));
            memory.zeroed(dtype, [1, heads, past, width])?.finish()
        }
        (name, _) => return Err(refusal(format!("its masks depend on the input {name:?}"))),
    };
    Ok(tensor.cast(dtype, memory)?.into())
}

/// Whether `bias` is 0 for the last `window` keys of each query, and hides those that the op does not.
fn is_band(bias: &Tensor, mask: &Mask, [past, new]: [usize; 2], window: usize) -> Result<bool> {
    let (keys, &[.., queries, columns]) = (past + new, bias.shape()) else { return Ok(false) };
    if columns != keys || (queries != new && queries != 1) {
        return Ok(false);
    }
    let holds = |row: &[f32], position: usize| {
        row.iter().enumerate().all(|(key, &bias)| match position.checked_sub(key) {
            None => mask.lengths.is_some() || bias <= HIDDEN,
            Some(distance) if distance < window => bias == 0.0,
            Some(distance) => distance >= mask.window || bias <= HIDDEN,
        })
    };
    let mut heads = bias.as_slice::<f32>()?.chunks(queries * keys);
    Ok(heads.all(|rows| (0..new).all(|at| holds(&rows[at % queries * keys..][..keys], past + at))))
}
