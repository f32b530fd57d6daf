//! Transpose.

use inferry_ir::Fact;
use inferry_tensor::{Shape, Tensor};

use super::View;
use crate::{Attributes, Call, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    ops.add("Transpose(data) -> (transposed) {perm: ints?}", infer, eval);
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
