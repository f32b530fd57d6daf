//! GroupQueryAttention: causal attention that takes the keys and values so far, and gives them back
//! with the new ones.
//!
//! `seqlens_k` is each row's length less one, with its new tokens. If those are all of
//! `total_sequence_length`, they are a prompt, which may be padded on the right. A past may be
//! longer than what it holds, and the present is then as long.

use inferry_ir::{Dim, Fact};
use inferry_kernels::attention::{PAGE, PagedSequence};
use inferry_tensor::{DType, Tensor, ToSize};

use super::projections::{self, ATTRIBUTES, INPUTS, Projections};
use crate::error::{ensure, invalid};
use crate::{Call, Registry, Result, Site, args, numeric};

const PAST: [usize; 2] = [7, 8];
const LENGTHS: usize = 9;
const TOTAL: usize = 10;
const BIAS: usize = 11;

pub(super) fn register(ops: &mut Registry) {
    let signature = format!(
        "GroupQueryAttention({INPUTS}, past_key?, past_value?, seqlens_k, total_sequence_length,
            attention_bias?) -> (output, present_key?, present_value?) {ATTRIBUTES}"
    );
    ops.add(&signature, infer, eval);
}

fn infer(site: &Site) -> [Fact; 3] {
    let (output, width) = projections::infer(site);
    let heads = args::as_size(site.attr::<i64>("kv_num_heads").into());
    let present = site.shaped(Some(vec![site.dim(0, 0), heads, Dim::unknown(), width]));
    [output, present.clone(), present]
}

fn eval(call: &mut Call) -> Result<Vec<Tensor>> {
    let &[batches, queries, _] = call.tensor(0)?.shape() else {
        return Err(invalid!("the query has shape {:?}, expected rank 3", call.tensor(0)?.shape()));
    };
    let new = Projections::take(call, 2)?;
    let (layout, total) = (new.layout, call.int(TOTAL)?);
    ensure!(total >= queries as i64, "total_sequence_length is {total}, with {queries} new tokens");
    let (total, past) = (total.to_size(), read_past(call, &new, batches)?);
    let room = past.as_ref().map_or(0, |[keys, _]| keys.shape()[2]);
    let spans = spans(call, [batches, queries], total, room)?;
    let new = new.rotated(call, spans.iter().flat_map(|(first, _)| *first..first + queries))?;

    let (capacity, width) = (total.max(room), layout.width);
    let shape = [batches, layout.heads, capacity, width];
    let mut present =
        [call.memory().zeroed(DType::F32, shape)?, call.memory().zeroed(DType::F32, shape)?];
    let per_row = total.div_ceil(PAGE);
    let mut pages = call.memory().zeroed(DType::F32, [batches, per_row, layout.page_len()])?;
    let [keys, values] = &mut present;
    let (keys, values) = (keys.as_mut_slice::<f32>()?, values.as_mut_slice::<f32>()?);
    let paged = pages.as_mut_slice::<f32>()?;
    for (batch, &(first, _)) in spans.iter().enumerate() {
        for (head, position) in
            (0..layout.heads).flat_map(|h| (0..first + queries).map(move |p| (h, p)))
        {
            let at = |length: usize| ((batch * layout.heads + head) * length + position) * width;
            let [key, value] = match &past {
                Some([keys, values]) if position < first => {
                    [keys.as_slice()?, values.as_slice()?].map(|all| &all[at(room)..][..width])
                }
                _ => new.entry(batch * queries + position - first, head)?,
            };
            keys[at(capacity)..][..width].copy_from_slice(key);
            values[at(capacity)..][..width].copy_from_slice(value);
            let page = &mut paged[(batch * per_row + position / PAGE) * layout.page_len()..];
            layout.store(page, position, head, key, value);
        }
    }

    let bias = read_bias(call, [batches, new.heads, queries], total)?;
    let steps = bias.as_ref().map(|bias| args::broadcast_strides(bias.shape(), 4));
    let bias = bias.as_ref().map(Tensor::as_slice::<f32>).transpose()?.zip(steps);
    let paged = Vec::from_iter(paged.chunks(layout.page_len()));
    let sequences = spans.iter().enumerate().map(|(batch, &(first, keys))| PagedSequence {
        pages: &paged[batch * per_row..][..keys.div_ceil(PAGE)],
        keys,
        queries: (first, first + queries),
        bias: bias.as_ref().map(|(all, steps)| (&all[batch * steps[0]..], [steps[1], steps[2]])),
    });
    let output = new.attend(call, &Vec::from_iter(sequences), [batches, queries]);
    let present = present.map(|cache| numeric::convert(call, cache.finish(), new.dtype));
    [output].into_iter().chain(present).collect()
}

fn read_past(call: &mut Call, new: &Projections, batches: usize) -> Result<Option<[Tensor; 2]>> {
    if !PAST.iter().any(|&index| call.has(index)) {
        return Ok(None);
    }
    let room = call.tensor(PAST[0])?.shape().get(2).copied().unwrap_or(0);
    let expected = [batches, new.layout.heads, room, new.layout.width];
    let [keys, values] = PAST.map(|index| {
        let past = call.tensor(index)?;
        past.expect(new.dtype)?;
        let (name, shape) = (call.name(index), past.shape());
        ensure!(shape == expected, "{name} has shape {shape:?}, expected {expected:?}");
        numeric::take_as(call, index, DType::F32)
    });
    Ok(Some([keys?, values?]))
}

/// For each row, the position of its first new token and how many keys it then has.
fn spans(
    call: &Call,
    [batches, queries]: [usize; 2],
    total: usize,
    room: usize,
) -> Result<Vec<(usize, usize)>> {
    let lengths = call.ints(LENGTHS)?;
    ensure!(lengths.len() == batches, "{} seqlens_k for a batch of {batches}", lengths.len());
    let allowed = match queries == total {
        true => total.min(1)..=total,
        false => queries..=total.min(room + queries),
    };
    let span = |&last: &i64| match usize::try_from(last.saturating_add(1)) {
        Ok(keys) if allowed.contains(&keys) => Ok((keys.saturating_sub(queries), keys)),
        _ => Err(invalid!(
            "seqlens_k holds {last}, which does not fit {queries} new tokens, a past of {room} and a total of {total}"
        )),
    };
    lengths.iter().map(span).collect()
}

fn read_bias(call: &Call, rows: [usize; 3], total: usize) -> Result<Option<Tensor>> {
    let Some(bias) = call.optional(BIAS)?.filter(|_| !rows.contains(&0)) else { return Ok(None) };
    let fits =
        |sizes: &[usize]| sizes.iter().zip(rows).all(|(&size, full)| size == full || size == 1);
    ensure!(
        matches!(bias.shape(), [sizes @ .., keys] if sizes.len() == 3 && fits(sizes) && *keys >= total),
        "attention_bias has shape {:?}, expected {rows:?} by {total} keys",
        bias.shape()
    );
    numeric::convert(call, bias.clone(), DType::F32).map(Some)
}
