//! OneHot.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{Appender, DType, Shape, Tensor, element_count};

use super::{Indexing, gather_runs};
use crate::error::{ensure, invalid};
use crate::{Call, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        "OneHot(indices, depth, values) -> (output) {axis: int = -1, negative_indices: int = 1}",
        infer,
        eval,
    );
}

fn infer(site: &Site) -> Fact {
    let depth = site.input(1).elements().and_then(|mut depth| depth.pop());
    let dims = site.shape(0).and_then(|indices| {
        let (before, after) =
            indices.split_at(args::from_either_end(site.attr("axis"), indices.len() + 1)?);
        Some([before, &[depth.map_or_else(Dim::unknown, args::as_size)], after].concat())
    });
    Fact::partial(site.dtype(2), dims)
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let (indices, values) = (call.tensor(0)?.cast(DType::I64, call.memory())?, call.tensor(2)?);
    ensure!(values.len() == 2, "values must be [off, on], found shape {:?}", values.shape());
    let depth = call.float(1)? as i64;
    let depth = usize::try_from(depth).map_err(|_| invalid!("depth {depth} is negative"))?;
    let axis = args::axis(call.attr("axis"), indices.rank() + 1)?;
    let mut shape = Shape::from_slice(indices.shape());
    shape.insert(axis, depth);
    let len = element_count(&shape)?;

    // Strings cannot be written over, so for them the pattern is made of positions in `values`.
    let is_text = values.dtype() == DType::String;
    let written = if is_text { &Tensor::vector([0u8, 1]) } else { values };
    let mut all_off = Appender::new(call.memory(), written.dtype(), &shape)?;
    all_off.append_repeated(written, 0..1, len)?;
    let mut out = call.memory().make_mut(all_off.finish()?)?;
    let (bytes, on) = (out.as_bytes_mut(), &written.as_bytes()?[written.dtype().size()..]);
    let (indexing, inner) = (Indexing::of(call.attrs()), args::around_axis(&shape, axis).2);
    for (block, row) in indices.as_slice::<i64>()?.chunks(inner.max(1)).enumerate() {
        for (column, &index) in row.iter().enumerate() {
            let Some(class) = indexing.find(index, depth) else { continue };
            let place = (block * depth + class) * inner + column;
            bytes[place * on.len()..][..on.len()].copy_from_slice(on);
        }
    }
    if !is_text {
        return Ok(out.finish());
    }
    let mut positions = bytes.iter();
    gather_runs(call.memory(), values, &shape, 1, || Ok(positions.next().map_or(0, |&p| p.into())))
}
