//! Decides from a run's values which tokens must be computed.

use std::slice::Chunks;

use inferry_ir::Fact;
use inferry_kernels::attention::is_masked;
use inferry_tensor::{DType, Tensor};

use super::{Bias, Selection};
use crate::error::ensure;
use crate::{Call, Registry, Result, Site, args};

/// A caller's value beyond this may overflow in a product, and spread NaN from a masked token.
const LARGEST_TAME: f32 = 1e15;

pub(super) fn register(ops: &mut Registry) {
    // The tokens at `positions` along `axis`, those for which any weights are not all zeros, and
    // whole sequences in which NaN may spread. `tensors` are that many attention `biases`, that
    // many `weights`, and then the token vectors that the caller gave.
    ops.add(
        "WantedTokens(like, tensors...) -> (selection) {axis: int, positions: ints, biases: int, weights: int}",
        infer,
        wanted,
    );
    // The `wanted` tokens, the keys that they do not mask, the keys that those do not mask, and so
    // on. With `all_queries`, every token's keys count. Each bias comes with a bound on the scores
    // that it is added to.
    ops.add(
        "AttendedTokens(wanted, biases...) -> (selection) {score_bounds: floats, all_queries: int = 0}",
        Site::like_input,
        attended,
    );
}

fn infer(site: &Site) -> Fact {
    Fact::tensor(DType::Bool, [0, site.attr::<i64>("axis") as usize].map(|axis| site.dim(0, axis)))
}

/// A row of floats for each token.
fn token_rows<'a>(tensor: &'a Tensor, tokens: &Selection) -> Result<Chunks<'a, f32>> {
    let shape = tensor.shape();
    ensure!(shape.starts_with(&tokens.sizes()), "shape {shape:?} does not fit the tokens");
    Ok(tensor.as_slice()?.chunks(shape[2..].iter().product::<usize>().max(1)))
}

fn wanted(call: &mut Call) -> Result<Tensor> {
    let tokens @ Selection { batches, positions, .. } =
        Selection::dense(call.tensor(0)?, call.attr::<i64>("axis") as usize)?;
    let tensors = call.tensors(1)?;
    let (biases, rest) = tensors.split_at(tensors.len().min(call.attr::<i64>("biases") as usize));
    let (all_weights, given) = rest.split_at(rest.len().min(call.attr::<i64>("weights") as usize));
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
        let rows = flags.iter_mut().zip(token_rows(weights, &tokens)?);
        rows.for_each(|(flag, row)| *flag |= row.iter().any(|weight| *weight != 0.0));
    }
    for vectors in given {
        for (token, row) in token_rows(vectors, &tokens)?.enumerate() {
            if !row.iter().fold(true, |tame, value| tame & (value.abs() <= LARGEST_TAME)) {
                flags[token - token % positions..][..positions].fill(true);
            }
        }
    }
    Ok(selection.finish())
}

fn attended(call: &mut Call) -> Result<Tensor> {
    let tokens = Selection::dense(call.tensor(0)?, 1)?;
    let bounds: &[f32] = call.attr("score_bounds");
    ensure!(bounds.len() + 1 == call.input_count(), "each bias needs a bound");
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
            for ((bias, latest), &bound) in biases.iter().zip(&mut latest).zip(bounds) {
                for row in (0..bias.shape[1]).map(|head| bias.row(batch, head, query)) {
                    if bytemuck::cast_slice::<_, u32>(std::mem::replace(latest, row))
                        != bytemuck::cast_slice::<_, u32>(row)
                    {
                        mark_unmasked(row, bound, flags);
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
fn mark_unmasked(row: &[f32], score_bound: f32, flags: &mut [bool]) {
    let largest = row.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    if row.len() < flags.len() {
        return flags.fill(true);
    }
    for (flag, &bias) in flags.iter_mut().zip(row) {
        *flag |= !is_masked(bias, largest, score_bound);
    }
}
