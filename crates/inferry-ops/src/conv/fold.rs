//! Col2Im, which adds the windows of an image back into it.

use inferry_ir::{Dim, Fact};
use inferry_tensor::Tensor;

use super::placement::{ATTRIBUTES, Placement};
use crate::error::invalid;
use crate::numeric::{self, Number, Types, with_number};
use crate::{Call, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    let signature = format!("Col2Im(input, image_shape, block_shape) -> (output) {{{ATTRIBUTES}}}");
    ops.add(&signature, infer, |call| {
        let dtype = Types::NumbersOrBooleans.check(call, 0)?;
        let images = with_number!(numeric::widened(dtype), T => fold::<T>(call))?;
        numeric::convert(call, images, dtype)
    });
}

fn infer(site: &Site) -> Fact {
    let batch = site.dim(0, 0);
    site.shaped(site.integers(1).map(|sizes| {
        [batch, Dim::unknown()].into_iter().chain(sizes.into_iter().map(args::as_size)).collect()
    }))
}

fn fold<T: Number>(call: &mut Call) -> Result<Tensor> {
    let (x, sizes) = (numeric::take_as(call, 0, T::DTYPE)?, call.sizes(1)?);
    let placement = Placement::new(call.attrs(), &sizes, &call.sizes(2)?)?;
    let Placement { taps, windows, .. } = placement;
    let outer = match *x.shape() {
        [batch, rows, columns] if rows.is_multiple_of(taps) && columns == windows => {
            [batch, rows / taps]
        }
        ref shape => {
            return Err(invalid!(
                "the input must be [batch, channels * {taps}, {windows}], found {shape:?}"
            ));
        }
    };
    let mut y = call.memory().zeroed(T::DTYPE, [&outer[..], &sizes[..]].concat())?;
    if x.is_empty() {
        return Ok(y.finish());
    }
    let (x, out, plane) =
        (x.as_slice::<T>()?, y.as_mut_slice::<T>()?, sizes.iter().product::<usize>());
    for tap in 0..taps {
        let places = call.memory().build([windows], |places: &mut [i64]| {
            for (window, out) in places.iter_mut().enumerate() {
                let place = placement.locate(tap, window).try_fold(0, |place, (size, at)| {
                    (0..size as i64).contains(&at).then(|| place * size as i64 + at)
                });
                *out = place.unwrap_or(-1);
            }
        })?;
        for (out, row) in
            out.chunks_mut(plane.max(1)).zip(x.chunks(windows).skip(tap).step_by(taps))
        {
            for (&place, &value) in places.as_slice::<i64>()?.iter().zip(row) {
                if let Ok(place) = usize::try_from(place) {
                    out[place] = out[place].add(value);
                }
            }
        }
    }
    Ok(y.finish())
}
