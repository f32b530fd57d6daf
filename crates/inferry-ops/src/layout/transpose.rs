//! Transpose, and two forms that the optimiser turns into it once it knows their order of axes.

use inferry_ir::Fact;
use inferry_tensor::{Shape, Tensor};

use super::View;
use crate::error::invalid;
use crate::slicing::{OutputAxis, Reads, Slicing};
use crate::{Attributes, Call, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    ops.add("Transpose(data) -> (transposed) {perm: ints?}", infer, eval)
        .rearranges()
        .sliced_by(source_axis);
    ops.add("Permute(data, perm) -> (transposed)", infer_permute, |call| {
        let data = call.tensor(0)?;
        View::of(data).permuted(&args::permutation(&call.ints(1)?, data.rank())?).to_tensor(call)
    });
    ops.add("MatrixTranspose(data) -> (transposed)", infer_matrices, transpose_matrices);
}

fn order(attrs: Attributes, rank: usize) -> Result<Shape> {
    match attrs.get("perm") {
        Some(perm) => args::permutation(perm, rank),
        None => Ok((0..rank).rev().collect()),
    }
}

fn infer(site: &Site) -> Fact {
    let perm_len = site.attr::<Option<&[i64]>>("perm").map(<[i64]>::len);
    let dims = site.shape(0).map(<[_]>::to_vec).or_else(|| perm_len.map(args::unknown_dims));
    site.shaped(dims.and_then(|dims| {
        Some(order(site.attrs(), dims.len()).ok()?.iter().map(|&axis| dims[axis].clone()).collect())
    }))
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let data = call.tensor(0)?;
    View::of(data).permuted(&order(call.attrs(), data.rank())?).to_tensor(call)
}

fn infer_permute(site: &Site) -> Fact {
    let rank = site.input(0).rank().or_else(|| Some(site.integers(1)?.len()));
    let known = site.shape(0).zip(site.input(1).ints()).and_then(|(dims, perm)| {
        let order = args::permutation(&perm, dims.len()).ok()?;
        Some(order.iter().map(|&axis| dims[axis].clone()).collect())
    });
    site.shaped(known.or_else(|| rank.map(args::unknown_dims)))
}

fn last_two_swapped<D>(mut dims: Vec<D>) -> Option<Vec<D>> {
    let rows = dims.len().checked_sub(2)?;
    dims.swap(rows, rows + 1);
    Some(dims)
}

fn infer_matrices(site: &Site) -> Fact {
    site.shaped(site.shape(0).and_then(|dims| last_two_swapped(dims.to_vec())))
}

fn transpose_matrices(call: &mut Call) -> Result<Tensor> {
    let data = call.tensor(0)?;
    let order = last_two_swapped((0..data.rank()).collect())
        .ok_or_else(|| invalid!("shape {:?} does not hold matrices", data.shape()))?;
    View::of(data).permuted(&order).to_tensor(call)
}

fn source_axis(site: &Site, axis: OutputAxis) -> Slicing {
    let source = match site.attr::<Option<&[i64]>>("perm") {
        Some(perm) => args::permutation(perm, axis.dims.len()).ok()?[axis.index],
        None => axis.dims.len() - 1 - axis.index,
    };
    Some(vec![Reads::Slice(source)])
}
