//! Squeeze and Unsqueeze.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{Shape, Tensor};

use crate::error::ensure;
use crate::reduce::reduced_dims;
use crate::{Call, Registry, Result, Site, args, slicing};

pub(super) fn register(ops: &mut Registry) {
    ops.add("Squeeze(data, axes?) -> (squeezed)", infer_squeeze, squeeze)
        .rearranges()
        .sliced_by(slicing::same_order);
    ops.add("Unsqueeze(data, axes) -> (expanded)", infer_unsqueeze, unsqueeze)
        .rearranges()
        .sliced_by(slicing::same_order);
}

fn without_axes<D: Clone, Dims: FromIterator<D>>(dims: &[D], axes: &[i64]) -> Result<Dims> {
    Ok(reduced_dims(dims, &args::axis_mask(axes, dims.len())?, None))
}

fn with_axes<D: Clone, Dims: FromIterator<D>>(dims: &[D], axes: &[i64], one: D) -> Result<Dims> {
    let (added, mut old) = (args::axis_mask(axes, dims.len() + axes.len())?, dims.iter());
    Ok(added
        .into_iter()
        .filter_map(|added| if added { Some(&one) } else { old.next() })
        .cloned()
        .collect())
}

fn infer_squeeze(site: &Site) -> Fact {
    let dims = if site.has(1) {
        site.shape(0)
            .zip(site.input(1).ints())
            .and_then(|(dims, axes)| without_axes(dims, &axes).ok())
    } else {
        let sizes = site.input(0).known_shape();
        sizes.map(|sizes| sizes.into_iter().filter(|size| *size != 1).map(Dim::of).collect())
    };
    site.shaped(dims).with_elements(site.input(0).elements())
}

fn squeeze(call: &mut Call) -> Result<Tensor> {
    let data = call.tensor(0)?;
    let shape: Shape = match call.optional_ints(1)? {
        None => data.shape().iter().copied().filter(|size| *size != 1).collect(),
        Some(axes) => {
            for &axis in &axes {
                let size = data.shape()[args::axis(axis, data.rank())?];
                ensure!(
                    size == 1,
                    "cannot squeeze axis {axis} of shape {:?}: its size is not 1",
                    data.shape()
                );
            }
            without_axes(data.shape(), &axes)?
        }
    };
    Ok(data.reshape(shape)?)
}

fn infer_unsqueeze(site: &Site) -> Fact {
    let known = site.shape(0).zip(site.input(1).ints());
    let dims = known.and_then(|(dims, axes)| with_axes(dims, &axes, Dim::from(1)).ok());
    site.shaped(dims).with_elements(site.input(0).elements())
}

fn unsqueeze(call: &mut Call) -> Result<Tensor> {
    let data = call.tensor(0)?;
    Ok(data.reshape(with_axes::<_, Shape>(data.shape(), &call.ints(1)?, 1)?)?)
}
