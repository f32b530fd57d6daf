//! TensorScatter, which writes new positions into a cache of fixed size.

use inferry_tensor::{Appender, DType, Tensor};

use crate::error::ensure;
use crate::{Call, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        r#"TensorScatter(past_cache, update, write_indices?) -> (present_cache)
            {axis: int = -2, mode: string = "linear"}"#,
        Site::like_input,
        eval,
    );
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let circular = call.attrs().choice("mode", &[("linear", false), ("circular", true)])?;
    let (cache, update) = (call.take(0)?, call.take(1)?);
    update.expect(cache.dtype())?;
    let (shape, new) = (cache.shape(), update.shape());
    let axis = args::axis(call.attr("axis"), shape.len())?;
    ensure!(axis > 0, "axis 0 is the batch, so positions must lie along a later one");
    let fits = |i: usize| if i == axis { new[i] <= shape[i] } else { new[i] == shape[i] };
    ensure!(
        new.len() == shape.len() && (0..shape.len()).all(fits),
        "an update of shape {new:?} does not fit a cache of shape {shape:?} along axis {axis}"
    );
    if update.is_empty() {
        return Ok(cache);
    }
    let ((outer, capacity, inner), batches) = (args::around_axis(shape, axis), shape[0]);
    let starts = call.optional_ints(2)?;
    if let Some(starts) = &starts {
        ensure!(starts.len() == batches, "{} write_indices for a batch of {batches}", starts.len());
        let last = (capacity - new[axis]) as i64;
        ensure!(
            circular || starts.iter().all(|start| (0..=last).contains(start)),
            "write_indices are {starts:?}, but the update only fits at 0 to {last}"
        );
    }

    // In each row of the cache, the update's first `ahead` elements go to `start`, and the rest wrap.
    let (row_len, written) = (capacity * inner, new[axis] * inner);
    let rows = (0..outer).map(|row| {
        let start = starts.as_ref().map_or(0, |starts| starts[row / (outer / batches)]);
        let start = start.rem_euclid(capacity as i64) as usize * inner;
        (row * row_len, row * written, start, written.min(row_len - start))
    });
    if cache.dtype() == DType::String {
        let mut out = Appender::new(call.memory(), DType::String, shape)?;
        for (to, from, start, ahead) in rows {
            out.append(&update, from + ahead..from + written)?;
            out.append(&cache, to + written - ahead..to + start)?;
            out.append(&update, from..from + ahead)?;
            out.append(&cache, to + start + ahead..to + row_len)?;
        }
        return Ok(out.finish()?);
    }
    let (size, source) = (cache.dtype().size(), update.as_bytes()?);
    let mut out = call.memory().make_mut(cache)?;
    for (to, from, start, ahead) in rows {
        let (first, wrapped) = source[from * size..][..written * size].split_at(ahead * size);
        let row = &mut out.as_bytes_mut()[to * size..];
        row[start * size..][..first.len()].copy_from_slice(first);
        row[..wrapped.len()].copy_from_slice(wrapped);
    }
    Ok(out.finish())
}
