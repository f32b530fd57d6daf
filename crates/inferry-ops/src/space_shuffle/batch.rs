//! SpaceToBatch and BatchToSpace. The spatial axes follow the batch axis, and each position
//! within a block has its own copy of the batch.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{Shape, Tensor, element_count};

use super::regroup;
use crate::error::ensure;
use crate::pad::pad_with_zeros;
use crate::{Call, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        "SpaceToBatch(input, block_shape, paddings) -> (output)",
        |site| infer(site, true),
        space_to_batch,
    );
    ops.add(
        "BatchToSpace(input, block_shape, crops) -> (output)",
        |site| infer(site, false),
        batch_to_space,
    );
}

fn infer(site: &Site, to_batch: bool) -> Fact {
    let moved = |dims: &[Dim]| {
        let blocks = site.input(1).ints().filter(|blocks| blocks.iter().all(|size| *size > 0))?;
        let margins = site.input(2).elements();
        let count = blocks.iter().try_fold(1i64, |count, size| count.checked_mul(*size))?;
        let mut dims = dims.to_vec();
        let (batch, rest) = dims.split_first_mut()?;
        *batch = if to_batch { batch.clone() * Dim::from(count) } else { batch.floor_div(count) };
        for (axis, (dim, &block)) in rest.iter_mut().zip(&blocks).enumerate() {
            *dim = match margins.as_ref().and_then(|all| all.get(2 * axis..2 * axis + 2)) {
                Some([before, after]) => {
                    let margin = before.clone() + after.clone();
                    args::as_size(match to_batch {
                        true => (dim.clone() + margin).floor_div(block),
                        false => dim.clone() * Dim::from(block) - margin,
                    })
                }
                _ => Dim::unknown(),
            };
        }
        Some(dims)
    };
    site.shaped(site.shape(0).map(|d| moved(d).unwrap_or_else(|| args::unknown_dims(d.len()))))
}

/// The block's sizes, and the margins of every axis of the input times `sign`.
fn blocks_and_margins(call: &Call, sign: i64) -> Result<(Shape, Vec<[i64; 2]>)> {
    let (x, blocks, margins) = (call.tensor(0)?, call.sizes(1)?, call.sizes(2)?);
    ensure!(
        blocks.len() < x.rank() && !blocks.contains(&0),
        "block_shape {blocks:?} must be positive, and have fewer sizes than shape {:?}",
        x.shape()
    );
    let given = call.tensor(2)?.shape();
    ensure!(
        given == [blocks.len(), 2],
        "{} must have shape [{}, 2], found {given:?}",
        call.name(2),
        blocks.len()
    );
    let mut amounts = vec![[0; 2]; x.rank()];
    for (amounts, pair) in amounts[1..].iter_mut().zip(margins.chunks_exact(2)) {
        *amounts = [pair[0] as i64 * sign, pair[1] as i64 * sign];
    }
    Ok((blocks, amounts))
}

fn space_to_batch(call: &mut Call) -> Result<Tensor> {
    let (blocks, paddings) = blocks_and_margins(call, 1)?;
    let x = pad_with_zeros(call, call.tensor(0)?, &paddings)?;
    let (rank, mut shape) = (blocks.len(), Shape::from_slice(x.shape()));
    let mut split = vec![shape[0]];
    for (size, &block) in shape[1..].iter_mut().zip(&blocks) {
        ensure!(
            *size % block == 0,
            "the padded size {size} does not divide into blocks of {block}"
        );
        *size /= block;
        split.extend([*size, block]);
    }
    split.push(shape[rank + 1..].iter().product());
    shape[0] = shape[0].saturating_mul(element_count(&blocks)?);
    let within_blocks = (0..rank).map(|axis| 2 * axis + 2);
    let order: Shape =
        within_blocks.chain([0]).chain((0..=rank).map(|axis| 2 * axis + 1)).collect();
    regroup(call, &x, &split, &order, &shape)
}

fn batch_to_space(call: &mut Call) -> Result<Tensor> {
    let (x, (blocks, crops)) = (call.tensor(0)?, blocks_and_margins(call, -1)?);
    let (rank, count, mut shape) =
        (blocks.len(), element_count(&blocks)?, Shape::from_slice(x.shape()));
    ensure!(shape[0] % count == 0, "a batch of {} does not divide by {count}", shape[0]);
    shape[0] /= count;
    let split = [&blocks, &shape[..=rank], &[shape[rank + 1..].iter().product()]].concat();
    shape[1..]
        .iter_mut()
        .zip(&blocks)
        .for_each(|(size, block)| *size = size.saturating_mul(*block));
    let spatial = (0..rank).flat_map(|axis| [rank + 1 + axis, axis]);
    let order: Shape = [rank].into_iter().chain(spatial).chain([2 * rank + 1]).collect();
    pad_with_zeros(call, &regroup(call, x, &split, &order, &shape)?, &crops)
}
