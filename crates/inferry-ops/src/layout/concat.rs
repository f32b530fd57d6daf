//! Concat, and a form that the optimiser turns into it once it knows the axis.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{Appender, Memory, Shape, Tensor};

use crate::error::{ensure, invalid};
use crate::{Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        "Concat(inputs...) -> (concat_result) {axis: int}",
        |site| infer(site, site.attr("axis")),
        |call| concat(call.memory(), &call.tensors(0)?, call.attr("axis")),
    );
    ops.add("ConcatAlong(axis, inputs...) -> (concat_result)", infer_along, |call| {
        concat(call.memory(), &call.tensors(1)?, call.int(0)?)
    });
}

fn infer_along(site: &Site) -> Fact {
    let parts = Site { inputs: site.inputs.get(1..).unwrap_or_default(), ..*site };
    match site.input(0).ints().as_deref() {
        Some(&[axis]) => infer(&parts, axis),
        _ => parts.shaped(parts.inputs().find_map(Fact::rank).map(args::unknown_dims)),
    }
}

fn infer(site: &Site, axis: i64) -> Fact {
    let dims = site.inputs().find_map(Fact::shape).and_then(|first| {
        let axis = args::from_either_end(axis, first.len())?;
        let along = |input: &Fact| input.shape().and_then(|dims| dims.get(axis).cloned());
        let mut dims = first.to_vec();
        let total = site
            .inputs()
            .fold(Dim::from(0), |sum, input| sum + along(input).unwrap_or_else(Dim::unknown));
        dims[axis] = args::as_size(total);
        Some(dims)
    });
    let parts: Option<Vec<_>> =
        site.inputs().map(|input| input.elements().filter(|_| input.rank() == Some(1))).collect();
    Fact::partial(site.inputs().find_map(Fact::dtype), dims)
        .with_elements(parts.map(|parts| parts.concat()))
}

/// Joins tensors of one type whose shapes differ only along `axis`.
pub(crate) fn concat(memory: &Memory, parts: &[&Tensor], axis: i64) -> Result<Tensor> {
    let first = parts.first().ok_or_else(|| invalid!("there is nothing to concatenate"))?;
    let axis = args::axis(axis, first.rank())?;
    let mut shape = Shape::from_slice(first.shape());
    shape[axis] = 0;
    for part in parts {
        part.expect(first.dtype())?;
        let fits = part.rank() == shape.len()
            && (0..shape.len()).all(|i| i == axis || part.shape()[i] == shape[i]);
        ensure!(
            fits,
            "shapes {:?} and {:?} cannot be joined along axis {axis}",
            first.shape(),
            part.shape()
        );
        shape[axis] = shape[axis].saturating_add(part.shape()[axis]);
    }
    if let Some(whole) = parts.iter().find(|part| part.shape() == &shape[..]) {
        return Ok((*whole).clone());
    }
    let mut out = Appender::new(memory, first.dtype(), &shape)?;
    let (outer, _, inner) = args::around_axis(&shape, axis);
    for row in 0..if shape.contains(&0) { 0 } else { outer } {
        for part in parts {
            let run = part.shape()[axis] * inner;
            out.append(part, row * run..(row + 1) * run)?;
        }
    }
    Ok(out.finish()?)
}
