//! Reshape and Flatten.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{Shape, Tensor, ToSize, element_count};

use crate::error::{ensure, invalid};
use crate::{Call, Reads, Registry, Result, Site, args, slicing};

pub(super) fn register(ops: &mut Registry) {
    // Beside a size of 0, any size would do for -1. With `skip_zeros` it is not refused, but worked
    // out from the sizes that are not 0, so that an empty batch keeps the shape of its items.
    ops.add(
        "Reshape(data, shape) -> (reshaped) {allowzero: int = 0, skip_zeros: int = 0}",
        infer_reshape,
        reshape,
    )
    .rearranges()
    .sliced_by(|site, axis| Some(vec![slicing::same_order(site, axis)?[0], Reads::Sizes]));
    ops.add("Flatten(input) -> (output) {axis: int = 1}", infer_flatten, flatten)
        .rearranges()
        .sliced_by(slicing::same_order);
}

fn infer_reshape(site: &Site) -> Fact {
    site.shaped(reshaped_dims(site)).with_elements(site.input(0).elements())
}

fn reshaped_dims(site: &Site) -> Option<Vec<Dim>> {
    let (input, mut dims) = (site.shape(0), site.integers(1)?);
    let least_literal = if site.attr("allowzero") { 0 } else { 1 };
    let rest = dims.iter().position(|dim| dim.value() == Some(-1));
    for (axis, dim) in dims.iter_mut().enumerate() {
        let own = input.and_then(|input| input.get(axis));
        // An expression that might turn out to be 0 or -1 does not mean itself.
        if !dim.is_at_least(least_literal) && own != Some(dim) {
            *dim = own.filter(|_| dim.value() == Some(0)).cloned().unwrap_or_else(Dim::unknown);
        }
    }
    if let (Some(rest), Some(input)) = (rest, input) {
        dims[rest] = Dim::from(1);
        let size = input.iter().product::<Dim>().exact_div(&dims.iter().product());
        dims[rest] = size.unwrap_or_else(Dim::unknown);
    }
    Some(dims)
}

fn reshape(call: &mut Call) -> Result<Tensor> {
    let (data, asked) = (call.tensor(0)?, call.ints(1)?);
    let mismatch = || {
        invalid!(
            "cannot reshape {:?}, which has {} elements, to {asked:?}",
            data.shape(),
            data.len()
        )
    };
    let (mut shape, mut rest) = (Shape::new(), None);
    for (axis, &size) in asked.iter().enumerate() {
        shape.push(match size {
            -1 if rest.replace(axis).is_none() => 1,
            0 if !call.attr::<bool>("allowzero") => *data.shape().get(axis).ok_or_else(mismatch)?,
            _ => size.try_into().map_err(|_| mismatch())?,
        });
    }
    if let Some(rest) = rest {
        let skips = shape.contains(&0) && call.attr("skip_zeros");
        let count = |sizes: &[usize]| {
            element_count(
                &sizes.iter().copied().filter(|size| !skips || *size > 0).collect::<Shape>(),
            )
        };
        shape[rest] = count(data.shape())?.checked_div(count(&shape)?).ok_or_else(mismatch)?;
    }
    data.reshape(shape).map_err(|_| mismatch())
}

/// Unlike other axes, Flatten's may be the rank itself.
fn flatten_axis(axis: i64, rank: usize) -> Result<usize> {
    ensure!(axis <= rank as i64, "axis {axis} is out of range for rank {rank}");
    if axis >= 0 { Ok(axis.to_size()) } else { args::axis(axis, rank) }
}

fn infer_flatten(site: &Site) -> Fact {
    let dims = site.shape(0).and_then(|dims| {
        let (rows, columns) = dims.split_at(flatten_axis(site.attr("axis"), dims.len()).ok()?);
        Some(vec![rows.iter().product(), columns.iter().product()])
    });
    site.shaped(dims.or_else(|| Some(args::unknown_dims(2))))
}

fn flatten(call: &mut Call) -> Result<Tensor> {
    let input = call.tensor(0)?;
    let (rows, columns) = input.shape().split_at(flatten_axis(call.attr("axis"), input.rank())?);
    Ok(input.reshape([rows.iter().product(), columns.iter().product()])?)
}
