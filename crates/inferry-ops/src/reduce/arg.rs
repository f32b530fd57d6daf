//! ArgMax and ArgMin.

use std::cmp::Ordering;

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Shape, Tensor};

use super::reduced_dims;
use crate::error::ensure;
use crate::numeric::{self, Number, Types, with_number};
use crate::{Call, Registry, Result, Site, args, slicing};

pub(super) fn register(ops: &mut Registry) {
    for (name, wanted) in [("ArgMax", Ordering::Greater), ("ArgMin", Ordering::Less)] {
        // `along` takes the place of `axis`.
        let signature = format!(
            "{name}(data, along?) -> (reduced) {{axis: int = 0, keepdims: int = 1, select_last_index: int = 0, skip_nan: int = 0}}"
        );
        ops.add(&signature, infer, move |call| eval(call, wanted)).sliced_by(|site, axis| {
            slicing::reduction(site, axis, &[site.axis(1)?], site.attr("keepdims"))
        });
    }
}

fn infer(site: &Site) -> Fact {
    let dims = site.shape(0).and_then(|dims| {
        let keep: bool = site.attr("keepdims");
        let Some(axis) = site.axis(1) else {
            return Some(args::unknown_dims(dims.len().checked_sub((!keep).into())?));
        };
        let reduced = args::axis_mask(&[axis], dims.len()).ok()?;
        Some(reduced_dims(dims, &reduced, keep.then(|| Dim::from(1))))
    });
    Fact::partial(DType::I64, dims)
}

fn eval(call: &mut Call, wanted: Ordering) -> Result<Tensor> {
    let wide = numeric::widened(Types::Numbers.check(call, 0)?);
    let x = numeric::take_as(call, 0, wide)?;
    let axis = call.axis(1)?;
    let (_, len, inner) = args::around_axis(x.shape(), args::axis(axis, x.rank())?);
    let kept = call.attr::<bool>("keepdims").then_some(1);
    let shape: Shape = reduced_dims(x.shape(), &args::axis_mask(&[axis], x.rank())?, kept);
    ensure!(
        len > 0 || shape.contains(&0),
        "axis {axis} of shape {:?} has no element to choose",
        x.shape()
    );
    let mut out = call.memory().uninit(DType::I64, shape)?;
    if !x.is_empty() {
        let (last, skip_nan) = (call.attr("select_last_index"), call.attr("skip_nan"));
        let (choice, out) = (Choice { wanted, last, skip_nan }, out.as_mut_slice()?);
        with_number!(wide, T => search(x.as_slice::<T>()?, len, inner, choice, out));
    }
    Ok(out.finish())
}

/// Which element a search settles on.
#[derive(Clone, Copy)]
struct Choice {
    wanted: Ordering,
    /// Whether the last of equal elements wins, rather than the first.
    last: bool,
    /// Whether every number beats NaN. Otherwise, as in NumPy, NaN beats every number.
    skip_nan: bool,
}

/// Searches the middle axis of `[outer, len, inner]`.
fn search<T: Number>(
    x: &[T],
    len: usize,
    inner: usize,
    Choice { wanted, last, skip_nan }: Choice,
    out: &mut [i64],
) {
    let beats = |value: T, best: T| match value.partial_cmp(&best) {
        Some(Ordering::Equal) => last,
        Some(order) => order == wanted,
        None if value.is_nan() && best.is_nan() => last,
        None => value.is_nan() != skip_nan,
    };
    for (block, out) in x.chunks_exact(len * inner).zip(out.chunks_exact_mut(inner)) {
        for (column, out) in out.iter_mut().enumerate() {
            let candidates = (0..).zip(block[column..].iter().step_by(inner).copied());
            let best =
                candidates.reduce(|best, next| if beats(next.1, best.1) { next } else { best });
            *out = best.map_or(0, |(index, _)| index);
        }
    }
}
