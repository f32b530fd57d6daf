//! EnsureShape.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{Tensor, ToSize};

use crate::error::ensure;
use crate::{Call, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    // A negative size admits any size, and no shape admits any rank.
    ops.add("EnsureShape(input) -> (output) {shape: ints?}", infer, eval);
}

fn infer(site: &Site) -> Fact {
    let Some(wanted) = site.attr::<Option<&[i64]>>("shape") else { return site.input(0).clone() };
    let known = site.shape(0).filter(|dims| dims.len() == wanted.len());
    let mut dims = known.map_or_else(|| args::unknown_dims(wanted.len()), <[Dim]>::to_vec);
    for (dim, &size) in dims.iter_mut().zip(wanted).filter(|(_, size)| **size >= 0) {
        *dim = Dim::from(size);
    }
    // Elements are handed on only if the check is sure to pass, lest it be folded away.
    let elements = site.input(0).elements().filter(|_| known == Some(&dims));
    site.shaped(Some(dims)).with_elements(elements)
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let input = call.take(0)?;
    if let Some(wanted) = call.attr::<Option<&[i64]>>("shape") {
        let shape = input.shape();
        let fits = |(&size, &wanted): (&usize, &i64)| wanted < 0 || wanted.to_size() == size;
        ensure!(
            shape.len() == wanted.len() && shape.iter().zip(wanted).all(fits),
            "expected shape {wanted:?}, found {shape:?}"
        );
    }
    Ok(input)
}
