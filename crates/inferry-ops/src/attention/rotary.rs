//! RotaryEmbedding.

use inferry_tensor::{Appender, Tensor, ToSize};

use super::operand::{self, HeadedInput};
use crate::error::{ensure, invalid};
use crate::numeric::{self, Number, Types, with_float};
use crate::slicing::{self, OutputAxis, Reads, Slicing};
use crate::{Call, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    // With `accepts_offset`, a scalar or a vector of one position is where every row starts to count.
    // A `num_heads` of 0 makes each head as wide as the caches can rotate.
    ops.add(
        "RotaryEmbedding(X, cos_cache, sin_cache, position_ids?) -> (Y)
            {interleaved: int = 0, num_heads: int?, rotary_embedding_dim: int = 0,
             accepts_offset: int = 0}",
        Site::like_input,
        eval,
    )
    .sliced_by(by_batch_and_position)
    .bounded_by(|_, bound| bound(0) * (bound(1) + bound(2)));
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let shape = shape_by_head(call)?;
    let (dtype, features) = (call.tensor(0)?.dtype(), shape[3]);
    let rotated = match call.attr::<i64>("rotary_embedding_dim") {
        0 => features as i64,
        given => given,
    };
    ensure!(
        (0..=features as i64).contains(&rotated) && rotated % 2 == 0,
        "cannot rotate {rotated} features: it must be an even number, at most a head's {features}"
    );
    let pairs = rotated.to_size() / 2;
    let [cos, sin] = [1, 2].map(|index| {
        call.tensor(index)?.expect(dtype)?;
        numeric::convert(call, by_token(call, index, shape, pairs)?, numeric::widened(dtype))
    });
    let (cos, sin) = (cos?, sin?);
    ensure!(cos.shape() == sin.shape(), "cos_cache and sin_cache must have one shape");
    let x = numeric::take_as(call, 0, cos.dtype())?;
    let y = with_float!(x.dtype(), T => rotate::<T>(call, x, shape, &cos, &sin))?;
    numeric::convert(call, y, dtype)
}

/// The input's shape as batch, head, position and feature.
fn shape_by_head(call: &Call) -> Result<[usize; 4]> {
    let is_unstated = call.attr::<Option<i64>>("num_heads") == Some(0)
        && call.attr::<i64>("rotary_embedding_dim") == 0;
    match (call.tensor(0)?.shape(), call.tensor(1)?.shape()) {
        (&[batches, positions, width], &[.., pairs]) if is_unstated => {
            Types::Floats.check(call, 0)?;
            let features = pairs.saturating_mul(2);
            ensure!(
                features > 0 && width.is_multiple_of(features),
                "the caches rotate heads of {features} features, but the input has {width}"
            );
            Ok([batches, width / features, positions, features])
        }
        _ => Ok(HeadedInput::read(call, 0, "num_heads")?.shape),
    }
}

/// The position of each token, in a shape that broadcasts to `tokens`.
fn position_ids(call: &Call, tokens: [usize; 2]) -> Result<Tensor> {
    if call.attr("accepts_offset") && call.tensor(3)?.rank() < 2 {
        let offset = call.int(3)?;
        ensure!(offset >= 0, "the first position is {offset}, but cannot be negative");
        return Ok(call.memory().build([tokens[1]], |ids: &mut [i64]| {
            ids.iter_mut().zip(0..).for_each(|(id, step)| *id = offset.saturating_add(step));
        })?);
    }
    numeric::check_broadcasts_to(call, 3, &tokens)?;
    call.indices(3)
}

/// A cache's rows by batch item and position. Either axis may be left to broadcast.
fn by_token(call: &Call, index: usize, shape: [usize; 4], pairs: usize) -> Result<Tensor> {
    let (cache, tokens) = (call.tensor(index)?, [shape[0], shape[2]]);
    let misfit = |wanted: &str| {
        invalid!("{} has shape {:?}, expected [{wanted}, {pairs}]", call.name(index), cache.shape())
    };
    if !call.has(3) {
        numeric::check_broadcasts_to(call, index, &[tokens[0], tokens[1], pairs])?;
        let fits = cache.rank() == 3 && cache.shape()[2] == pairs;
        return if fits { Ok(cache.clone()) } else { Err(misfit("batch, positions")) };
    }
    if cache.rank() != 2 || cache.shape()[1] != pairs {
        return Err(misfit("positions"));
    }
    let ids = position_ids(call, tokens)?;
    let shape = [ids.shape(), &[pairs]].concat();
    let mut rows = Appender::new(call.memory(), cache.dtype(), shape)?;
    for &id in ids.as_slice::<i64>()? {
        let row = args::index(id, cache.shape()[0])?;
        rows.append(cache, row * pairs..(row + 1) * pairs)?;
    }
    Ok(rows.finish()?)
}

fn rotate<T: Number>(
    call: &Call,
    x: Tensor,
    shape: [usize; 4],
    cos: &Tensor,
    sin: &Tensor,
) -> Result<Tensor> {
    if x.is_empty() {
        return Ok(x);
    }
    let [batches, heads, positions, _] = shape;
    let (strides, steps) =
        (operand::strides(shape, x.rank() == 3), args::broadcast_strides(cos.shape(), 3));
    let (pairs, interleaved) = (cos.shape()[cos.rank() - 1], call.attr::<bool>("interleaved"));
    let (cos, sin) = (cos.as_slice::<T>()?, sin.as_slice::<T>()?);
    let mut y = call.memory().make_mut(x)?;
    let values = y.as_mut_slice::<T>()?;
    for (batch, position) in (0..batches).flat_map(|b| (0..positions).map(move |p| (b, p))) {
        let row = batch * steps[0] + position * steps[1];
        let angles = [&cos[row..row + pairs], &sin[row..row + pairs]];
        for head in 0..heads {
            let start = batch * strides[0] + head * strides[1] + position * strides[2];
            rotate_head(&mut values[start..], angles, interleaved);
        }
    }
    Ok(y.finish())
}

/// Turns the first features of a head, a pair for each angle.
#[inline]
pub(super) fn rotate_head<T: Number>(head: &mut [T], [cos, sin]: [&[T]; 2], interleaved: bool) {
    let turn = |a: &mut T, b: &mut T, (&cos, &sin): (&T, &T)| {
        (*a, *b) =
            (cos.multiply(*a).subtract(sin.multiply(*b)), sin.multiply(*a).add(cos.multiply(*b)));
    };
    let (features, angles) = (&mut head[..2 * cos.len()], cos.iter().zip(sin));
    if interleaved {
        let neighbours = features.as_chunks_mut().0.iter_mut();
        neighbours.zip(angles).for_each(|([a, b], angle)| turn(a, b, angle));
    } else {
        let (low, high) = features.split_at_mut(cos.len());
        low.iter_mut().zip(high).zip(angles).for_each(|((a, b), angle)| turn(a, b, angle));
    }
}

fn by_batch_and_position(site: &Site, axis: OutputAxis) -> Slicing {
    let token_axis = match (axis.dims.len(), axis.index) {
        (_, 0) => 0,
        (3, 1) | (4, 2) => 1,
        _ => return None,
    };
    let angles = if site.has(3) {
        // After an offset, a token's angles depend on its own place.
        let counts = site.attr("accepts_offset") && site.input(3).rank()? < 2;
        (!counts || token_axis == 0).then_some(())?;
        vec![(3, slicing::aligned(site, 3, token_axis, 2)?)]
    } else {
        let cache = |input| Some((input, slicing::aligned(site, input, token_axis, 3)?));
        vec![cache(1)?, cache(2)?]
    };
    slicing::reading(site, angles.into_iter().chain([(0, Reads::Slice(axis.index))]))
}
