//! ReverseSequence.

use inferry_tensor::Tensor;

use super::gather_runs;
use crate::error::ensure;
use crate::{Call, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        "ReverseSequence(input, sequence_lens) -> (Y) {batch_axis: int = 1, time_axis: int = 0}",
        Site::like_input,
        eval,
    );
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let (input, lens) = (call.tensor(0)?, call.indices(1)?);
    let shape = input.shape();
    let batch = args::axis(call.attr("batch_axis"), shape.len())?;
    let time = args::axis(call.attr("time_axis"), shape.len())?;
    ensure!(batch != time, "the batch axis and the time axis are both {time}");
    ensure!(
        lens.shape() == [shape[batch]],
        "lengths of shape {:?} do not fit a batch of {}",
        lens.shape(),
        shape[batch]
    );
    let (lens, steps) = (lens.as_slice::<i64>()?, shape[time]);
    for len in lens {
        ensure!((0..=steps as i64).contains(len), "length {len} is not between 0 and {steps}");
    }
    let (moved, kept) = shape.split_at(batch.max(time) + 1);
    let [batch_stride, time_stride] = [batch, time].map(|axis| args::around_axis(moved, axis).2);
    let mut next = 0;
    gather_runs(call.memory(), input, shape, kept.iter().product(), || {
        let (own, step) = (next, next / time_stride % steps);
        let len = lens[own / batch_stride % lens.len()] as usize;
        next += 1;
        Ok(if step < len { own - step * time_stride + (len - 1 - step) * time_stride } else { own })
    })
}
