//! Reinterpret, which reads a tensor's bytes as elements of another type.

use std::cmp::Ordering;

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Tensor};

use crate::error::{ensure, invalid};
use crate::{Call, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    // The narrow elements that make up one wide element lie along a last axis of their own.
    ops.add("Reinterpret(input) -> (output) {to: type}", infer, eval);
}

/// Whether every pattern of a type's bytes is one of its values.
fn is_plain(dtype: DType) -> bool {
    (dtype.is_integer() || dtype.is_float() || dtype.is_complex()) && dtype.bits() >= 8
}

fn new_dims<D>(dims: &[D], from: DType, to: DType, size: fn(usize) -> D) -> Option<Vec<D>>
where
    D: Clone,
{
    match from.size().cmp(&to.size()) {
        Ordering::Equal => Some(dims.to_vec()),
        Ordering::Greater => Some([dims, &[size(from.size().checked_div(to.size())?)]].concat()),
        Ordering::Less => Some(dims.split_last()?.1.to_vec()),
    }
}

fn infer(site: &Site) -> Fact {
    let to: DType = site.attr("to");
    let input = site.shape(0).zip(site.dtype(0));
    Fact::partial(to, input.and_then(|(dims, from)| new_dims(dims, from, to, Dim::of)))
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let (input, to) = (call.tensor(0)?, call.attr::<DType>("to"));
    let from = input.dtype();
    ensure!(is_plain(from) && is_plain(to), "cannot read the bytes of {from} as {to}");
    let parts = to.size() / from.size();
    let shape = new_dims(input.shape(), from, to, |size| size)
        .filter(|_| parts <= 1 || input.shape().last() == Some(&parts))
        .ok_or_else(|| {
            invalid!("{from} as {to} needs a last axis of {parts}, found {:?}", input.shape())
        })?;
    let mut out = call.memory().uninit(to, shape)?;
    out.as_bytes_mut().copy_from_slice(input.as_bytes()?);
    Ok(out.finish())
}
