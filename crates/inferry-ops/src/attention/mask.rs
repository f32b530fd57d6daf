//! Merges all that hides keys from Attention's queries into one bias for the scores.

use std::ops::Range;

use inferry_tensor::{DType, Tensor};

use crate::error::ensure;
use crate::numeric::{self, Number, with_float};
use crate::{Call, Result, args};

const MASK: usize = 3;
pub(super) const LENGTHS: usize = 6;

/// The keys that each query may see, going by positions alone.
struct Band {
    left: Option<i64>,
    right: Option<i64>,
    /// For each batch item, or once for all: the first query's position, and the number of keys.
    spans: Vec<(i64, i64)>,
}

impl Band {
    fn read(call: &Call, [batches, _, queries, keys]: [usize; 4], past: usize) -> Result<Band> {
        let window = |name: &str| -> Result<Option<i64>> {
            let size: i64 = call.attr(name);
            ensure!(size >= -1, "{name} is {size}, but must be a size, or -1 for no bound");
            Ok((size >= 0).then_some(size))
        };
        let (left, right) = (window("left_window_size")?, window("right_window_size")?);
        let right = if call.attr("is_causal") { Some(0) } else { right };
        let Some(lengths) = call.optional_ints(LENGTHS)? else {
            return Ok(Band { left, right, spans: vec![(past as i64, keys as i64)] });
        };
        ensure!(
            lengths.len() == batches && lengths.iter().all(|len| (0..=keys as i64).contains(len)),
            "nonpad_kv_seqlen is {lengths:?}, expected {batches} lengths from 0 to {keys}"
        );
        let spans = lengths.iter().map(|&len| (len - queries as i64, len)).collect();
        Ok(Band { left, right, spans })
    }

    fn visible(&self, batch: usize, query: usize) -> Range<usize> {
        let (first, len) = self.spans[batch % self.spans.len()];
        let position = first.saturating_add(query as i64);
        let end = self.right.map_or(len, |right| position.saturating_add(right).saturating_add(1));
        let start = self.left.map_or(0, |left| position.saturating_sub(left));
        let end = end.clamp(0, len);
        start.clamp(0, end) as usize..end as usize
    }

    /// Both ends only move forward, so the first query and the last one decide.
    fn hides_nothing(&self, queries: usize, keys: usize) -> bool {
        (0..self.spans.len()).all(|batch| {
            [0, queries.saturating_sub(1)].iter().all(|&q| self.visible(batch, q) == (0..keys))
        })
    }
}

/// A bias in the widened type `wide`, for scores of shape `scores` whose first `past` keys are
/// cached. It has rank 4 and a value for each key, and broadcasts along the other axes.
pub(super) fn bias(
    call: &Call,
    scores: [usize; 4],
    past: usize,
    wide: DType,
) -> Result<Option<Tensor>> {
    let [_, _, queries, keys] = scores;
    let band = Band::read(call, scores, past)?;
    let mask = call.optional(MASK)?.map(|mask| additive(call, mask, scores, wide)).transpose()?;
    if scores.contains(&0) {
        return Ok(None);
    }
    if band.hides_nothing(queries, keys) && mask.as_ref().is_none_or(|m| m.shape()[3] == keys) {
        return Ok(mask);
    }
    let broadcasts =
        !call.attr::<bool>("pad_mask") || !call.has(MASK) || call.tensor(MASK)?.rank() == 0;
    let mask = match mask {
        Some(mask) => mask,
        None => call.memory().zeroed(wide, [1; 4])?.finish(),
    };
    let rows = if band.left.or(band.right).is_some() { queries } else { mask.shape()[2] };
    let shape = [band.spans.len().max(mask.shape()[0]), mask.shape()[1], rows, keys];
    with_float!(wide, T => merge::<T>(call, &band, &mask, broadcasts, shape)).map(Some)
}

/// The mask as numbers to add, with rank 4.
fn additive(call: &Call, mask: &Tensor, scores: [usize; 4], wide: DType) -> Result<Tensor> {
    let mut shape = [1; 4];
    shape.iter_mut().rev().zip(mask.shape().iter().rev()).for_each(|(to, from)| *to = *from);
    let keys_fit =
        shape[3] == 1 || shape[3] == scores[3] || (call.attr("pad_mask") && shape[3] < scores[3]);
    ensure!(
        mask.rank() <= 4 && keys_fit && (0..3).all(|axis| [1, scores[axis]].contains(&shape[axis])),
        "attn_mask has shape {:?}, which does not broadcast to the scores' {scores:?}",
        mask.shape()
    );
    if mask.dtype() != DType::Bool {
        numeric::Types::Numbers.check(call, MASK)?;
        return numeric::convert(call, mask.reshape(shape)?, wide);
    }
    let allowed = mask.as_slice::<bool>()?;
    let bias = call.memory().build(shape, |out: &mut [f32]| {
        for (out, &allowed) in out.iter_mut().zip(allowed) {
            *out = if allowed { 0.0 } else { f32::NEG_INFINITY };
        }
    })?;
    numeric::convert(call, bias, wide)
}

/// Keys past the end of the mask are hidden, unless it `broadcasts` its one column.
fn merge<T: Number>(
    call: &Call,
    band: &Band,
    mask: &Tensor,
    broadcasts: bool,
    shape: [usize; 4],
) -> Result<Tensor> {
    let [_, heads, queries, keys] = shape;
    let (values, width) = (mask.as_slice::<T>()?, mask.shape()[3]);
    let strides = args::broadcast_strides(mask.shape(), 4);
    Ok(call.memory().build(shape, |out: &mut [T]| {
        for (index, row) in out.chunks_exact_mut(keys).enumerate() {
            let (batch, head, query) =
                (index / queries / heads, index / queries % heads, index % queries);
            let given = &values[batch * strides[0] + head * strides[1] + query * strides[2]..];
            let visible = band.visible(batch, query);
            row.fill(T::from_f64(f64::NEG_INFINITY));
            if broadcasts && width == 1 {
                row[visible].fill(given[0]);
            } else {
                let visible = visible.start.min(width)..visible.end.min(width);
                row[visible.clone()].copy_from_slice(&given[visible]);
            }
        }
    })?)
}

/// Zeroes each row of `out` whose query sees no key. `shape` and `strides` describe `out`.
pub(super) fn zero_masked_rows(
    bias: &Tensor,
    out: &mut [f32],
    [batches, heads, queries, width]: [usize; 4],
    strides: [usize; 4],
) -> Result<()> {
    let [_, bias_heads, bias_queries, keys] = std::array::from_fn(|axis| bias.shape()[axis]);
    let served =
        |axis: usize, at: usize, all| if bias.shape()[axis] == 1 { 0..all } else { at..at + 1 };
    for (index, row) in bias.as_slice::<f32>()?.chunks_exact(keys).enumerate() {
        if row.iter().any(|value| *value != f32::NEG_INFINITY) {
            continue;
        }
        for batch in served(0, index / bias_queries / bias_heads, batches) {
            for head in served(1, index / bias_queries % bias_heads, heads) {
                for query in served(2, index % bias_queries, queries) {
                    let start = batch * strides[0] + head * strides[1] + query * strides[2];
                    out[start..start + width].fill(0.0);
                }
            }
        }
    }
    Ok(())
}
