//! Expand, BroadcastTo and Tile.

use inferry_ir::Fact;
use inferry_tensor::{Shape, Tensor, element_count};

use super::View;
use crate::error::ensure;
use crate::slicing::{self, OutputAxis, Reads, Slicing};
use crate::{Call, Registry, Result, Site, args, numeric};

pub(super) fn register(ops: &mut Registry) {
    ops.add("Expand(input, shape) -> (output)", infer_expand, expand)
        .rearranges()
        .sliced_by(repeated);
    // Unlike Expand's, this result has exactly the shape that is asked for.
    ops.add("BroadcastTo(input, shape) -> (output)", infer_broadcast_to, broadcast_to)
        .rearranges()
        .sliced_by(repeated);
    ops.add("Tile(input, repeats) -> (output)", infer_tile, tile).rearranges();
}

fn infer_expand(site: &Site) -> Fact {
    site.shaped(site.shape(0).zip(site.integers(1)).and_then(|(dims, asked)| {
        args::broadcast_dims(dims, &asked.into_iter().map(args::as_size).collect::<Vec<_>>())
    }))
}

fn expand(call: &mut Call) -> Result<Tensor> {
    let input = call.tensor(0)?;
    View::broadcast(input, &args::broadcast_shape(input.shape(), &call.sizes(1)?)?).to_tensor(call)
}

fn infer_broadcast_to(site: &Site) -> Fact {
    site.shaped(site.integers(1).map(|asked| asked.into_iter().map(args::as_size).collect()))
}

fn broadcast_to(call: &mut Call) -> Result<Tensor> {
    let shape = call.sizes(1)?;
    element_count(&shape)?;
    numeric::check_broadcasts_to(call, 0, &shape)?;
    View::broadcast(call.tensor(0)?, &shape).to_tensor(call)
}

fn infer_tile(site: &Site) -> Fact {
    site.shaped(site.shape(0).map(|dims| {
        match site.integers(1).filter(|repeats| repeats.len() == dims.len()) {
            Some(repeats) => dims
                .iter()
                .zip(repeats)
                .map(|(dim, times)| args::as_size(dim.clone() * times))
                .collect(),
            None => args::unknown_dims(dims.len()),
        }
    }))
}

fn tile(call: &mut Call) -> Result<Tensor> {
    let (input, repeats) = (call.tensor(0)?, call.sizes(1)?);
    ensure!(
        repeats.len() == input.rank(),
        "repeats {repeats:?} do not fit shape {:?}",
        input.shape()
    );
    let tiles: Shape =
        repeats.iter().zip(input.shape()).flat_map(|(&times, &size)| [times, size]).collect();
    element_count(&tiles)?;
    let single =
        input.reshape(input.shape().iter().flat_map(|&size| [1, size]).collect::<Shape>())?;
    let shape: Shape = tiles.chunks(2).map(|pair| pair[0] * pair[1]).collect();
    Ok(View::broadcast(&single, &tiles).to_tensor(call)?.reshape(shape)?)
}

fn repeated(site: &Site, axis: OutputAxis) -> Slicing {
    Some(vec![slicing::aligned(site, 0, axis.index, axis.dims.len())?, Reads::Sizes])
}
