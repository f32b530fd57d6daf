//! Decides from a run's values which tokens must be computed.

use inferry_ir::Fact;
use inferry_tensor::{DType, Tensor};

use super::{Bias, Selection};
use crate::error::ensure;
use crate::{Call, Registry, Result, Site, args};

/// A key whose bias is this far below the largest of its row is masked. Its weight is then 0 in
/// float32 unless scores differ by thousands. The mildest mask that exporters use is -10,000.
const MASKED_BELOW: f32 = 9000.0;

pub(super) fn register(ops: &mut Registry) {
    // The tokens at `positions`, and those for which any weights are not all zeros. The first
    // `biases` of `tensors` are attention biases, and the rest are the weights.
    ops.add(
        "WantedTokens(like, tensors...) -> (selection) {positions: ints, biases: int}",
        infer,
        wanted,
    );
    // The `wanted` tokens, the keys that they do not mask, the keys that those do not mask, and so
    // on. With `all_queries`, every token's keys count.
    ops.add(
        "AttendedTokens(wanted, biases...) -> (selection) {all_queries: int = 0}",
        infer,
        attended,
    );
}

fn infer(site: &Site) -> Fact {
    Fact::partial(DType::Bool, site.shape(0).and_then(|dims| Some(dims.get(..2)?.to_vec())))
}

fn wanted(call: &mut Call) -> Result<Tensor> {
    let tokens @ Selection { batches, positions, .. } = Selection::dense(call.tensor(0)?)?;
    let tensors = call.tensors(1)?;
    let (biases, all_weights) =
        tensors.split_at(tensors.len().min(call.attr::<i64>("biases") as usize));
    let mut selection = call.memory().zeroed(DType::Bool, [batches, positions])?;
    let flags = selection.as_mut_slice::<bool>()?;
    // A position out of range is for the op that reads it to report.
    for position in call
        .attr::<&[i64]>("positions")
        .iter()
        .filter_map(|&at| args::from_either_end(at, positions))
    {
        flags.iter_mut().skip(position).step_by(positions).for_each(|flag| *flag = true);
    }
    for bias in biases {
        // A row of NaN spreads from a masked token to the others, and survives a weight of 0.
        let bias = Bias::new(bias, &tokens)?;
        let sequences = flags.chunks_mut(positions.max(1)).enumerate();
        sequences
            .filter(|(batch, _)| gives_nan(&bias, *batch))
            .for_each(|(_, flags)| flags.fill(true));
    }
    for weights in all_weights {
        ensure!(
            weights.shape().starts_with(&[batches, positions]),
            "weights of shape {:?} do not fit the tokens",
            weights.shape()
        );
        let rows = weights
            .as_slice::<f32>()?
            .chunks(weights.shape()[2..].iter().product::<usize>().max(1));
        flags
            .iter_mut()
            .zip(rows)
            .for_each(|(flag, row)| *flag |= row.iter().any(|weight| *weight != 0.0));
    }
    Ok(selection.finish())
}

fn attended(call: &mut Call) -> Result<Tensor> {
    let tokens = Selection::dense(call.tensor(0)?)?;
    ensure!(call.tensor(0)?.rank() == 2, "a selection of tokens has rank 2");
    let biases: Vec<Bias> =
        call.tensors(1)?.iter().map(|bias| Bias::new(bias, &tokens)).collect::<Result<_>>()?;
    let mut selection = call.memory().make_mut(call.tensor(0)?.clone())?;
    let all_queries = call.attr::<bool>("all_queries");
    for (batch, flags) in
        selection.as_mut_slice::<bool>()?.chunks_mut(tokens.positions.max(1)).enumerate()
    {
        let mut visited = vec![false; flags.len()];
        // The row that each bias last gave: a padding mask repeats one row for every query.
        let mut latest: Vec<&[f32]> = vec![&[]; biases.len()];
        let mut start = 0;
        while let Some(query) = (start..flags.len())
            .chain(0..start)
            .find(|&at| !visited[at] && (all_queries || flags[at]))
        {
            (visited[query], start) = (true, query);
            for (bias, latest) in biases.iter().zip(&mut latest) {
                for row in (0..bias.shape[1]).map(|head| bias.row(batch, head, query)) {
                    if bytemuck::cast_slice::<_, u32>(std::mem::replace(latest, row))
                        != bytemuck::cast_slice::<_, u32>(row)
                    {
                        mark_unmasked(row, flags);
                    }
                }
            }
        }
    }
    Ok(selection.finish())
}

/// Whether the softmax of some row of one sequence is NaN whatever the scores.
fn gives_nan(bias: &Bias, batch: usize) -> bool {
    let mut rows = (0..bias.shape[1])
        .flat_map(|head| (0..bias.shape[2]).map(move |query| bias.row(batch, head, query)));
    rows.any(|row| {
        let poisoned =
            row.iter().fold(false, |any, bias| any | bias.is_nan() | (*bias == f32::INFINITY));
        poisoned || !row.iter().any(|bias| bias.is_finite())
    })
}

/// A row that is masked alike throughout masks nothing.
fn mark_unmasked(row: &[f32], flags: &mut [bool]) {
    let largest = row.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    if row.len() < flags.len() {
        return flags.fill(true);
    }
    for (flag, bias) in flags.iter_mut().zip(row) {
        *flag |= largest - bias < MASKED_BELOW;
    }
}
