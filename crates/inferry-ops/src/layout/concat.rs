//! Concat, and a form that the optimiser turns into it once it knows the axis.

use inferry_ir::{Dim, Fact};
use inferry_kernels::ThreadPool;
use inferry_tensor::{Appender, Shape, Tensor};

use crate::error::{ensure, invalid};
use crate::slicing::{self, OutputAxis, Reads, Slicing};
use crate::{Call, Registry, Result, Site, args, magnitude};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        "Concat(inputs...) -> (concat_result) {axis: int}",
        |site| infer(site, site.attr("axis")),
        |call| concat(call, &call.tensors(0)?, call.attr("axis")),
    )
    .sliced_by(other_axes)
    .bounded_by(magnitude::of_largest);
    ops.add("ConcatAlong(axis, inputs...) -> (concat_result)", infer_along, |call| {
        concat(call, &call.tensors(1)?, call.int(0)?)
    });
}

fn infer_along(site: &Site) -> Fact {
    let parts = Site { inputs: site.inputs.get(1..).unwrap_or_default(), ..*site };
    match site.input(0).ints().as_deref() {
        Some(&[axis]) => infer(&parts, axis),
        _ => parts.shaped(parts.inputs().find_map(Fact::rank).map(args::unknown_dims)),
    }
}

fn infer(site: &Site, axis: i64) -> Fact {
    let dims = site.inputs().find_map(Fact::shape).and_then(|first| {
        let axis = args::from_either_end(axis, first.len())?;
        let along = |input: &Fact| input.shape().and_then(|dims| dims.get(axis).cloned());
        let mut dims = first.to_vec();
        let total = site
            .inputs()
            .fold(Dim::from(0), |sum, input| sum + along(input).unwrap_or_else(Dim::unknown));
        dims[axis] = args::as_size(total);
        Some(dims)
    });
    let parts: Option<Vec<_>> =
        site.inputs().map(|input| input.elements().filter(|_| input.rank() == Some(1))).collect();
    Fact::partial(site.inputs().find_map(Fact::dtype), dims)
        .with_elements(parts.map(|parts| parts.concat()))
}

/// Joins tensors of one type whose shapes differ only along `axis`.
pub(crate) fn concat(call: &Call, parts: &[&Tensor], axis: i64) -> Result<Tensor> {
    let memory = call.memory();
    let first = parts.first().ok_or_else(|| invalid!("there is nothing to concatenate"))?;
    let axis = args::axis(axis, first.rank())?;
    let mut shape = Shape::from_slice(first.shape());
    shape[axis] = 0;
    for part in parts {
        part.expect(first.dtype())?;
        let fits = part.rank() == shape.len()
            && (0..shape.len()).all(|i| i == axis || part.shape()[i] == shape[i]);
        ensure!(
            fits,
            "shapes {:?} and {:?} cannot be joined along axis {axis}",
            first.shape(),
            part.shape()
        );
        shape[axis] = shape[axis].saturating_add(part.shape()[axis]);
    }
    if let Some(whole) = parts.iter().find(|part| part.shape() == &shape[..]) {
        return Ok((*whole).clone());
    }
    inferry_tensor::element_count(&shape)?;
    let (outer, _, inner) = args::around_axis(&shape, axis);
    if outer > 1 && first.dtype().size() > 0 && !shape.contains(&0) {
        let mut out = memory.uninit(first.dtype(), &shape)?;
        let parts: Vec<&[u8]> =
            parts.iter().map(|part| part.as_bytes()).collect::<std::result::Result<_, _>>()?;
        interleave(call.pool(), &parts, outer, out.as_bytes_mut());
        return Ok(out.finish());
    }
    let mut out = Appender::new(memory, first.dtype(), &shape)?;
    for row in 0..if shape.contains(&0) { 0 } else { outer } {
        for part in parts {
            let run = part.shape()[axis] * inner;
            out.append(part, row * run..(row + 1) * run)?;
        }
    }
    Ok(out.finish()?)
}

/// Writes the first of the `rows` rows of each part, then the second of each, and so on.
///
/// Joining channels makes rows a few dozen bytes long, so it works on a band of rows that stays in
/// cache, one part at a time.
fn interleave(pool: &ThreadPool, parts: &[&[u8]], rows: usize, out: &mut [u8]) {
    const BAND_BYTES: usize = 32 << 10;
    let width = out.len() / rows;
    let band_rows = BAND_BYTES.div_ceil(width);
    pool.for_each_chunk(out, band_rows * width, |offset, out| {
        let mut start = 0;
        for part in parts.iter().filter(|part| !part.is_empty()) {
            let len = part.len() / rows;
            let sources = part[offset / width * len..].chunks_exact(len);
            for (row, source) in out.chunks_exact_mut(width).zip(sources) {
                row[start..start + len].copy_from_slice(source);
            }
            start += len;
        }
    });
}

fn other_axes(site: &Site, axis: OutputAxis) -> Slicing {
    // A part of another rank is an error, which the Concat itself must report.
    let ranks_agree = site.inputs().all(|part| part.rank() == Some(axis.dims.len()));
    slicing::outside_axis(site, axis).filter(|_| ranks_agree)?;
    Some(vec![Reads::Slice(axis.index); site.inputs().len()])
}
