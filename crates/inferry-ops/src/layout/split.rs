//! Split.

use std::ops::Sub;

use inferry_ir::{Dim, Fact};
use inferry_tensor::{Shape, Tensor};

use super::View;
use crate::error::{ensure, invalid};
use crate::{Call, Registry, Result, Site, args, slicing};

pub(super) fn register(ops: &mut Registry) {
    // `along` takes the place of `axis`.
    // With `allow_rest`, one size may be -1, for what the others leave.
    ops.add("Split(input, split?, along?) -> (outputs...) {axis: int = 0, num_outputs: int?, allow_rest: int = 0}", infer, eval).rearranges().sliced_by(|site, axis| slicing::outside(site, axis, &[site.axis(2)?]));
}

/// Parts as equal as can be, where only the last ones are shorter.
fn even_parts(size: usize, count: usize) -> Shape {
    let longest = size.div_ceil(count.max(1));
    (0..count).map(|part| longest.min(size.saturating_sub(part * longest))).collect()
}

/// `sizes`, with the first -1 replaced by what the others leave of `total`.
fn with_rest(sizes: &[i64], total: usize) -> Result<Shape> {
    let given = sizes.iter().filter_map(|&size| usize::try_from(size).ok());
    let mut rest = total.checked_sub(given.fold(0, usize::saturating_add));
    let parts =
        sizes.iter().map(|&size| if size == -1 { rest.take() } else { size.try_into().ok() });
    parts.collect::<Option<_>>().ok_or_else(|| invalid!("sizes {sizes:?} do not split {total}"))
}

fn infer(site: &Site) -> Vec<Fact> {
    let count = site.output_count();
    let part_dims = |part: usize| {
        let mut dims = site.shape(0)?.to_vec();
        let Some(axis) = site.axis(2) else { return Some(args::unknown_dims(dims.len())) };
        let axis = args::from_either_end(axis, dims.len())?;
        let len = match dims[axis].size() {
            _ if site.has(1) => site.input(1).elements().and_then(|sizes| {
                let size = sizes.get(part)?;
                let rest =
                    || sizes.iter().cloned().fold(dims[axis].clone() + size.clone(), Dim::sub);
                Some(if size.value() == Some(-1) { rest() } else { size.clone() })
            }),
            Some(size) if count <= Fact::MOST_ELEMENTS => {
                Some(Dim::of(even_parts(size, count)[part]))
            }
            _ => dims[axis].exact_div(&Dim::of(count)),
        };
        dims[axis] = len.map_or_else(Dim::unknown, args::as_size);
        Some(dims)
    };
    (0..count).map(|part| site.shaped(part_dims(part))).collect()
}

fn eval(call: &mut Call) -> Result<Vec<Tensor>> {
    let (input, count) = (call.tensor(0)?, call.output_count());
    let axis = args::axis(call.axis(2)?, input.rank())?;
    let size = input.shape()[axis];
    let sizes = match call.attr::<Option<i64>>("num_outputs") {
        _ if call.has(1) && call.attr("allow_rest") => with_rest(&call.ints(1)?, size)?,
        _ if call.has(1) => call.sizes(1)?,
        Some(asked) => {
            ensure!(
                asked == count as i64,
                "num_outputs is {asked}, but the node has {count} outputs"
            );
            even_parts(size, count)
        }
        None => {
            ensure!(
                size.is_multiple_of(count),
                "size {size} does not split into {count} equal parts"
            );
            even_parts(size, count)
        }
    };
    let total = sizes.iter().try_fold(0usize, |sum, &part| sum.checked_add(part));
    ensure!(
        sizes.len() == count && total == Some(size),
        "sizes {sizes:?} do not split {size} into {count} parts"
    );
    let mut end = 0;
    let parts = sizes.iter().map(|&len| {
        end += len;
        View::of(input).sliced(axis, end - len, len, 1).to_tensor(call)
    });
    parts.collect()
}
