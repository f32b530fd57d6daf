//! Pad.

mod border;
mod center;

use inferry_ir::{Dim, Fact};
use inferry_tensor::Tensor;

use self::border::Fill;
pub(crate) use self::border::pad_with_zeros;
use crate::error::ensure;
use crate::slicing::{self, OutputAxis, Slicing};
use crate::{Attributes, Call, Registry, Result, Site, args};

pub(crate) fn register(ops: &mut Registry) {
    center::register(ops);
    // With `paired`, `pads` has a row of two sizes for each axis, and cannot crop.
    ops.add(
        r#"Pad(data, pads, constant_value?, axes?) -> (output)
           {mode: string = "constant", paired: int = 0}"#,
        infer,
        eval,
    )
    .sliced_by(unpadded_axes);
}

/// The amounts before and after each of `rank` axes, of which those not in `axes` get `none`.
fn by_axis<T: Clone>(
    attrs: Attributes,
    pads: &[T],
    axes: Option<&[i64]>,
    rank: usize,
    none: T,
) -> Result<Vec<[T; 2]>> {
    let count = axes.map_or(rank, <[i64]>::len);
    ensure!(pads.len() == 2 * count, "{count} axes need {} pads, found {}", 2 * count, pads.len());
    args::axis_mask(axes.unwrap_or_default(), rank)?;
    let mut amounts = vec![[none.clone(), none]; rank];
    for i in 0..count {
        let axis = axes.map_or(Ok(i), |axes| args::axis(axes[i], rank))?;
        let places = if attrs.get("paired") { [2 * i, 2 * i + 1] } else { [i, count + i] };
        amounts[axis] = places.map(|place| pads[place].clone());
    }
    Ok(amounts)
}

fn infer(site: &Site) -> Fact {
    let padded = |dims: &[Dim]| {
        let pads = site.input(1).elements().or_else(|| site.integers(1))?;
        let axes = if site.has(3) { Some(site.input(3).ints()?) } else { None };
        let amounts = by_axis(site.attrs(), &pads, axes.as_deref(), dims.len(), Dim::of(0)).ok()?;
        let each = dims.iter().zip(amounts);
        Some(
            each.map(|(dim, [before, after])| args::as_size(dim.clone() + before + after))
                .collect(),
        )
    };
    site.shaped(site.shape(0).map(|d| padded(d).unwrap_or_else(|| args::unknown_dims(d.len()))))
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let (data, pads, axes) = (call.tensor(0)?, call.ints(1)?, call.optional_ints(3)?);
    if call.attr("paired") {
        let shape = call.tensor(1)?.shape();
        ensure!(matches!(shape, [_, 2]), "pads must have shape [axes, 2], found {shape:?}");
        ensure!(pads.iter().all(|pad| *pad >= 0), "pads are {pads:?}, but none can be negative");
    }
    // An empty value is how some exporters leave it out.
    let value = call.optional(2)?.filter(|value| !value.is_empty());
    let modes = [
        ("constant", Fill::Constant(value)),
        ("edge", Fill::Edge),
        ("reflect", Fill::Reflect),
        ("symmetric", Fill::Symmetric),
        ("wrap", Fill::Wrap),
    ];
    let amounts = by_axis(call.attrs(), &pads, axes.as_deref(), data.rank(), 0)?;
    border::pad(call, data, &amounts, call.attrs().choice("mode", &modes)?)
}

fn unpadded_axes(site: &Site, axis: OutputAxis) -> Slicing {
    let axes = if site.has(3) { Some(site.input(3).ints()?) } else { None };
    let (pads, rank) = (site.input(1).ints()?, axis.dims.len());
    let amounts = by_axis(site.attrs(), &pads, axes.as_deref(), rank, 0).ok()?;
    (amounts[axis.index] == [0, 0]).then(|| slicing::outside(site, axis, &[]))?
}
