//! MaxUnpool, which puts values back at the places that MaxPool found them.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{Shape, Tensor};

use crate::error::{ensure, invalid};
use crate::numeric::Types;
use crate::sliding::per_axis;
use crate::{Attributes, Call, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        "MaxUnpool(X, I, output_shape?) -> (output) {kernel_shape: ints, pads: ints?, strides: ints?}",
        infer,
        eval,
    );
}

/// The least dimensions that pool to `dims`.
fn unpooled(attrs: Attributes, dims: &[Dim]) -> Result<Vec<Dim>> {
    let rank = dims.len().saturating_sub(2);
    let kernel = per_axis(attrs, "kernel_shape", rank, 1)?;
    let (strides, pads) =
        (per_axis(attrs, "strides", rank, 1)?, per_axis(attrs, "pads", 2 * rank, 0)?);
    let mut dims = dims.to_vec();
    for (axis, dim) in dims.iter_mut().skip(2).enumerate() {
        let rest = kernel[axis] - strides[axis] - pads[axis] - pads[rank + axis];
        *dim = dim.clone() * Dim::from(strides[axis]) + Dim::from(rest);
    }
    Ok(dims)
}

fn infer(site: &Site) -> Fact {
    let dims = match site.has(2) {
        true => site.integers(2).or(site.shape(0).map(|dims| args::unknown_dims(dims.len()))),
        false => site.shape(0).and_then(|dims| unpooled(site.attrs(), dims).ok()),
    };
    site.shaped(dims.map(|dims| dims.into_iter().map(args::as_size).collect()))
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let (dtype, x, places) = (Types::Numbers.check(call, 0)?, call.tensor(0)?, call.indices(1)?);
    ensure!(x.shape() == places.shape(), "X is {:?}, but I is {:?}", x.shape(), places.shape());
    let shape = if call.has(2) {
        call.sizes(2)?
    } else {
        let dims: Vec<Dim> = x.shape().iter().copied().map(Dim::of).collect();
        let shape: Option<Shape> = unpooled(call.attrs(), &dims)?.iter().map(Dim::size).collect();
        shape.ok_or_else(|| invalid!("the window gives no valid size for shape {:?}", x.shape()))?
    };
    ensure!(shape.len() == x.rank(), "output_shape {shape:?} does not fit rank {}", x.rank());
    let mut y = call.memory().zeroed(dtype, shape)?;
    let (out, size) = (y.as_bytes_mut(), dtype.size());
    let len = out.len() / size;
    for (value, &place) in x.as_bytes()?.chunks(size).zip(places.as_slice::<i64>()?) {
        ensure!(
            (0..len as i64).contains(&place),
            "index {place} is out of range for {len} elements"
        );
        out[place as usize * size..][..size].copy_from_slice(value);
    }
    Ok(y.finish())
}
