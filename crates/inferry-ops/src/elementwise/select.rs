//! Ops that choose each element from among their inputs: Where, Select and Clip.

use inferry_ir::{Dim, Fact};
use inferry_kernels::Activation;
use inferry_kernels::broadcast::{Walk, zip3};
use inferry_tensor::{Appender, DType, Shape, Tensor};

use super::symbolic;
use crate::error::ensure;
use crate::numeric::{self, Number, Types, with_number};
use crate::{Call, Registry, Result, Site, args, magnitude};

pub(super) fn register(ops: &mut Registry) {
    ops.add("Where(condition, X, Y) -> (output)", infer_where, |call| {
        select(call, call.tensor(0)?)
    })
    .elementwise()
    .bounded_by(magnitude::of_largest);
    // Nothing broadcasts here, except that the condition may be a scalar or have one flag per row.
    ops.add("Select(condition, X, Y) -> (output)", infer_select, select_rows);
    ops.add("Clip(input, min?, max?) -> (output)", Site::like_input, clip)
        .activation(|_| Some("Clip"))
        .elementwise()
        .bounded_by(magnitude::of_largest);
}

fn infer_where(site: &Site) -> Fact {
    let output = symbolic::broadcast(site, site.dtype(1).or(site.dtype(2)));
    let well_typed = site.dtype(0) == Some(DType::Bool) && site.dtype(1) == site.dtype(2);
    let [Some(conditions), Some(x), Some(y)] =
        [0, 1, 2].map(|index| symbolic::elements(site, index, &output))
    else {
        return output;
    };
    let chosen =
        conditions.iter().zip(x).zip(y).map(|((condition, x), y)| match condition.value() {
            Some(0) => y,
            Some(_) => x,
            None if x == y => x,
            None => Dim::unknown_integer(),
        });
    output.with_elements(well_typed.then(|| chosen.collect()))
}

fn infer_select(site: &Site) -> Fact {
    let dims = site.shape(1).or(site.shape(2));
    if dims.is_some_and(|dims| dims.len() <= 1) && site.shape(1) == site.shape(2) {
        return infer_where(site);
    }
    Fact::partial(site.dtype(1).or(site.dtype(2)), dims.map(<[Dim]>::to_vec))
}

fn select_rows(call: &mut Call) -> Result<Tensor> {
    let (condition, x, y) = (call.tensor(0)?, call.tensor(1)?.shape(), call.tensor(2)?.shape());
    ensure!(x == y, "shapes {x:?} and {y:?} differ");
    let mut shape = Shape::from_slice(condition.shape());
    ensure!(
        x.starts_with(&shape) && (shape.len() <= 1 || shape.len() == x.len()),
        "a condition of shape {shape:?} fits neither the rows nor the elements of shape {x:?}"
    );
    shape.resize(x.len(), 1);
    select(call, &condition.reshape(shape)?)
}

fn select(call: &Call, condition: &Tensor) -> Result<Tensor> {
    Types::Booleans.check(call, 0)?;
    let dtype = numeric::shared_type(call, 1)?;
    let (x, y) = (call.tensor(1)?, call.tensor(2)?);
    let shape =
        args::broadcast_shape(condition.shape(), &args::broadcast_shape(x.shape(), y.shape())?)?;
    inferry_tensor::element_count(&shape)?;
    let walk = Walk::broadcast(&shape, &[condition.shape(), x.shape(), y.shape()]);
    let condition = condition.as_bytes()?;
    if dtype == DType::String {
        let mut out = Appender::new(call.memory(), dtype, &shape)?;
        for run in walk.runs(0, walk.size()) {
            for index in 0..run.len as isize {
                let at = |operand: usize| {
                    (run.offsets[operand] + index * walk.steps()[operand]) as usize
                };
                let (source, at) = if condition[at(0)] != 0 { (x, at(1)) } else { (y, at(2)) };
                out.append(source, at..at + 1)?;
            }
        }
        return Ok(out.finish()?);
    }
    let select = match dtype.size() {
        1 => select_sized::<1>,
        2 => select_sized::<2>,
        4 => select_sized::<4>,
        8 => select_sized::<8>,
        _ => select_sized::<16>,
    };
    let mut out = call.memory().uninit(dtype, &shape)?;
    select(&walk, condition, x.as_bytes()?, y.as_bytes()?, out.as_bytes_mut());
    Ok(out.finish())
}

fn select_sized<const N: usize>(walk: &Walk, condition: &[u8], x: &[u8], y: &[u8], out: &mut [u8]) {
    let (x, y, out) = (x.as_chunks::<N>().0, y.as_chunks().0, out.as_chunks_mut().0);
    zip3(walk, condition, x, y, out, |&condition, &x, &y| if condition != 0 { x } else { y });
}

fn clip(call: &mut Call) -> Result<Tensor> {
    let dtype = Types::Numbers.check_all(call)?;
    let x = numeric::take_as(call, 0, numeric::widened(dtype))?;
    let clipped = if x.dtype() == DType::F32 {
        let (min, max) = bounds(call, dtype)?;
        numeric::map_kernel(call, Activation::Clip { min, max }.into(), x)
    } else {
        with_number!(x.dtype(), T => {
            let (min, max) = bounds::<T>(call, dtype)?;
            numeric::map(call, x, |x: T| {
                let x = if x < min { min } else { x };
                if x > max { max } else { x }
            })
        }; F64: f64, U64: u64; i64)
    };
    numeric::convert(call, clipped?, dtype)
}

fn bounds<T: Number>(call: &Call, dtype: DType) -> Result<(T, T)> {
    let bound = |index, default| {
        let Some(bound) = call.optional(index)? else { return Ok(default) };
        ensure!(
            bound.len() == 1,
            "{} must hold one element, found shape {:?}",
            call.name(index),
            bound.shape()
        );
        Ok(bound.cast(T::DTYPE, call.memory())?.item()?)
    };
    let (least, most) = numeric::finite_range(dtype);
    Ok((bound(1, least)?, bound(2, most)?))
}
