//! GroupNormalization and InstanceNormalization.

use inferry_kernels::{GroupNorm, Norm};
use inferry_tensor::{DType, Element, Tensor};

use crate::channels::Channels;
use crate::error::{ensure, invalid};
use crate::numeric::{self, Types};
use crate::{Call, Layout, Registry, Result, Site};

/// Enough elements to repay waking a thread.
const TASK_LEN: usize = 1 << 14;

pub(super) fn register(ops: &mut Registry) {
    // With `per_group`, the weights have an element for each group instead of each channel.
    ops.add(
        "GroupNormalization(X, scale, bias) -> (Y)
            {num_groups: int, epsilon: float = 1e-5, stash_type: int = 1, per_group: int = 0,
             channels_last: int = 0}",
        Site::like_input,
        |call| {
            let given: i64 = call.attr("num_groups");
            let groups = usize::try_from(given).ok().filter(|groups| *groups > 0);
            let groups = groups.ok_or_else(|| invalid!("num_groups is {given}, not positive"))?;
            let precise = call.attr::<i64>("stash_type") == DType::F64.code() as i64;
            let per_group = call.attr("per_group");
            normalize(call, Some(groups), per_group, precise)
        },
    )
    .layout(|site| if site.attr::<i64>("stash_type") == 1 { layout(site) } else { Layout::Fixed })
    .row_wise(&["X"]);
    ops.add(
        "InstanceNormalization(input, scale, B) -> (output)
            {epsilon: float = 1e-5, channels_last: int = 0}",
        Site::like_input,
        |call| normalize(call, None, false, false),
    )
    .layout(layout)
    .row_wise(&["input"]);
}

/// Without `groups`, each channel is a group.
fn normalize(
    call: &mut Call,
    groups: Option<usize>,
    per_group: bool,
    precise: bool,
) -> Result<Tensor> {
    let dtype = Types::Floats.check_all(call)?;
    let shape = call.tensor(0)?.shape();
    ensure!(shape.len() >= 2, "the input needs a batch and channels, found shape {shape:?}");
    let layout = Channels::of(call.attrs());
    let (batch, channels) = (shape[0], shape[layout.axis(shape.len())]);
    let groups = groups.unwrap_or(channels);
    ensure!(channels.is_multiple_of(groups), "{channels} channels do not make {groups} groups");
    let weights = if per_group { groups } else { channels };
    for index in 1..3 {
        let found = call.tensor(index)?.shape();
        ensure!(found == [weights], "{} has shape {found:?}, not [{weights}]", call.name(index));
    }
    let len = call.tensor(0)?.len();
    if len == 0 {
        return call.take(0);
    }
    let (group_len, run_len) = (len / batch / groups, len / batch / weights);
    let wide = if precise { DType::F64 } else { numeric::widened(dtype) };
    let x = numeric::take_as(call, 0, wide)?;
    let (scale, bias) = (numeric::take_as(call, 1, wide)?, numeric::take_as(call, 2, wide)?);
    let y = if layout == Channels::Last {
        with_channels_last(call, x, groups, [&scale, &bias])?
    } else if wide == DType::F32 {
        rescale::<f32>(call, standardize_f32(call, x, group_len)?, &scale, &bias, run_len)?
    } else {
        rescale::<f64>(call, standardize_f64(call, x, group_len)?, &scale, &bias, run_len)?
    };
    numeric::convert(call, y, dtype)
}

fn with_channels_last(
    call: &Call,
    x: Tensor,
    groups: usize,
    weights: [&Tensor; 2],
) -> Result<Tensor> {
    x.expect(DType::F32)?;
    let (image_len, channels) = (x.len() / x.shape()[0], x.shape()[x.rank() - 1]);
    let per_channel = |weights: &Tensor| {
        let repeat = |&weight| std::iter::repeat_n(weight, channels / weights.len());
        Result::Ok(weights.as_slice::<f32>()?.iter().flat_map(repeat).collect::<Vec<_>>())
    };
    let (gain, bias) = (per_channel(weights[0])?, per_channel(weights[1])?);
    let norm = GroupNorm { groups, gain: &gain, bias: &bias, epsilon: call.attr("epsilon") };
    let mut out = call.memory().make_mut(x)?;
    out.as_mut_slice()?.chunks_mut(image_len).for_each(|image| norm.apply(call.pool(), image));
    Ok(out.finish())
}

fn standardize_f32(call: &Call, x: Tensor, group_len: usize) -> Result<Tensor> {
    let ones = call.memory().build([group_len], |out: &mut [f32]| out.fill(1.0))?;
    let norm = Norm::layer(ones.as_slice()?, None, call.attr("epsilon"));
    numeric::rewrite(
        call,
        x,
        |values| norm.apply_in_place(call.pool(), values),
        |x, out| norm.apply(call.pool(), x, out),
    )
}

fn standardize_f64(call: &Call, x: Tensor, group_len: usize) -> Result<Tensor> {
    let (count, epsilon) = (group_len as f64, f64::from(call.attr::<f32>("epsilon")));
    let mut out = call.memory().make_mut(x)?;
    for group in out.as_mut_slice::<f64>()?.chunks_mut(group_len) {
        let mean = group.iter().sum::<f64>() / count;
        let variance = group.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / count;
        let inverse = (variance + epsilon).sqrt().recip();
        group.iter_mut().for_each(|x| *x = (*x - mean) * inverse);
    }
    Ok(out.finish())
}

/// Gives each run of `run_len` elements the next scale and bias, round and round.
fn rescale<T>(
    call: &Call,
    x: Tensor,
    scale: &Tensor,
    bias: &Tensor,
    run_len: usize,
) -> Result<Tensor>
where
    T: Element + std::ops::Mul<Output = T> + std::ops::Add<Output = T>,
{
    let (scale, bias) = (scale.as_slice::<T>()?, bias.as_slice::<T>()?);
    let mut out = call.memory().make_mut(x)?;
    let task_len = TASK_LEN.next_multiple_of(run_len);
    call.pool().for_each_chunk(out.as_mut_slice::<T>()?, task_len, |start, values| {
        for (run, index) in values.chunks_mut(run_len).zip(start / run_len..) {
            let (scale, bias) = (scale[index % scale.len()], bias[index % bias.len()]);
            run.iter_mut().for_each(|x| *x = *x * scale + bias);
        }
    });
    Ok(out.finish())
}

fn layout(site: &Site) -> Layout {
    /// With fewer channels, moments are summed faster with the channels first.
    const VECTOR_CHANNELS: usize = 16;
    let is_wide = site.dim(0, 1).size().is_some_and(|channels| channels >= VECTOR_CHANNELS);
    if is_wide && site.dtype(0) == Some(DType::F32) { Layout::Follows } else { Layout::Fixed }
}
