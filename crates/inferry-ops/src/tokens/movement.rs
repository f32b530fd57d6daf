//! MoveTokens: packs, unpacks or repacks a tensor.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{Appender, Shape, Tensor};

use super::Selection;
use crate::error::ensure;
use crate::{Call, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    // A token that `to` has and `from` lacks becomes zeros.
    ops.add("MoveTokens(input, from?, to?) -> (output)", infer, eval);
}

fn infer(site: &Site) -> Fact {
    let packed = [Dim::from(1), Dim::unknown()];
    let leading = if site.has(2) { Some(&packed[..]) } else { site.shape(1) };
    site.shaped(
        leading
            .zip(site.shape(0))
            .and_then(|(leading, dims)| Some([leading, dims.get(2..)?].concat())),
    )
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let input = call.tensor(0)?;
    let from = Selection::of(call, 1, input)?;
    let to = Selection::read(call, 2)?.unwrap_or(Selection { flags: None, ..from });
    ensure!(
        (from.batches, from.positions) == (to.batches, to.positions),
        "the two selections differ in shape"
    );
    let shape: Shape = to.leading().iter().chain(&input.shape()[2..]).copied().collect();
    let (count, width) = (from.batches * from.positions, shape[2..].iter().product::<usize>());
    if width == 0 || (0..count).all(|token| from.has(token) == to.has(token)) {
        return Ok(input.reshape(shape)?);
    }
    let (mut out, mut token, mut row) = (Appender::new(call.memory(), input.dtype(), shape)?, 0, 0);
    while token < count {
        let kind = |token| (from.has(token), to.has(token));
        let run = (token..count).take_while(|&next| kind(next) == kind(token)).count();
        match kind(token) {
            (true, true) => out.append(input, row * width..(row + run) * width)?,
            (false, true) => out.append_zeros(run * width)?,
            (_, false) => {}
        }
        row += if from.has(token) { run } else { 0 };
        token += run;
    }
    Ok(out.finish()?)
}
