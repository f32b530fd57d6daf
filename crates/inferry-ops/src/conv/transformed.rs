//! The second form of constant 3 x 3 filters, for Winograd's method.

use inferry_kernels::conv::FilterShape;
use inferry_kernels::conv::winograd::{Tile, Transformed, channel_weights, transform_filters};
use inferry_kernels::window::{Axis, Windows};
use inferry_tensor::{Tensor, ToSize};

use super::filters::Filters;
use super::packed::described;
use crate::error::invalid;
use crate::{Call, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    // `expected` is the likely batch, height and width of the convolution's result. If direct sums
    // are about as fast there, or the filters have a structure that the method would spoil, nothing
    // is transformed and the output is empty.
    ops.add(
        "TransformFilters(packed) -> (transformed) {weight_shape: ints, group: int, expected: ints}",
        Site::typed_like_input,
        transform,
    );
}

/// The 3 x 3 windows that give a result of the size in the attribute `expected`.
pub(crate) fn expected_windows(call: &Call) -> Result<Windows> {
    let expected: &[i64] = call.attrs().get("expected");
    let &[batch @ 0..=i64::MAX, height @ 0..=i64::MAX, width @ 0..=i64::MAX] = expected else {
        return Err(invalid!("{expected:?} is not a batch, a height and a width"));
    };
    let axes = [height.to_size(), width.to_size()].map(|size| Axis {
        input: size,
        output: size,
        kernel: 3,
        stride: 1,
        dilation: 1,
        pad_before: 1,
        pad_after: 1,
    });
    Ok(Windows { batch: batch.to_size(), axes: axes.into() })
}

fn transform(call: &mut Call) -> Result<Tensor> {
    let Filters { shape, values } = described(call.attrs(), call.tensor(0)?.clone())?;
    let windows = expected_windows(call)?;
    let packed = values.as_slice()?;
    let method = Tile::fastest(shape, &windows)
        .and_then(|tile| Some((tile, channel_weights(shape, packed)?)));
    let Some((tile, weights)) = method else { return Ok(Tensor::vector(Vec::<f32>::new())) };
    let transform =
        |out: &mut [f32]| transform_filters(call.pool(), tile, shape, packed, &weights, out);
    Ok(call.memory().build([tile.transformed_len(shape)], transform)?)
}

/// What TransformFilters made of filters of this shape.
pub(super) fn view(shape: FilterShape, values: &Tensor) -> Result<Transformed<'_>> {
    Transformed::new(shape, values.as_slice()?)
        .ok_or_else(|| invalid!("{} values are not transformed filters of {shape:?}", values.len()))
}
