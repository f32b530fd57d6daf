//! Copying equally long runs from scattered places.

use inferry_tensor::{Appender, DType, Memory, Tensor};

use crate::Result;

/// A tensor of `shape` made of runs of `run` elements of `source`.
///
/// `locate` gives, in order, where each run starts in `source`, counted in runs. Each must exist.
pub(crate) fn gather_runs(
    memory: &Memory,
    source: &Tensor,
    shape: &[usize],
    run: usize,
    mut locate: impl FnMut() -> Result<usize>,
) -> Result<Tensor> {
    if source.dtype() == DType::String || shape.contains(&0) {
        let mut out = Appender::new(memory, source.dtype(), shape)?;
        // Runs that follow each other are copied together, as they are when a mask drops few.
        let mut pending = 0..0;
        for _ in 0..shape.iter().product::<usize>() / run.max(1) {
            let start = locate()? * run;
            if start != pending.end {
                out.append(source, std::mem::replace(&mut pending, start..start))?;
            }
            pending.end += run;
        }
        out.append(source, pending)?;
        return Ok(out.finish()?);
    }
    let mut tensor = memory.uninit(source.dtype(), shape)?;
    let (bytes, out) = (source.as_bytes()?, tensor.as_bytes_mut());
    // A length that the compiler knows turns a call to memcpy into one move.
    match run * source.dtype().size() {
        1 => copy_runs(bytes, 1, out, locate),
        4 => copy_runs(bytes, 4, out, locate),
        8 => copy_runs(bytes, 8, out, locate),
        16 => copy_runs(bytes, 16, out, locate),
        len => copy_runs(bytes, len, out, locate),
    }?;
    Ok(tensor.finish())
}

#[inline(always)]
fn copy_runs(
    source: &[u8],
    len: usize,
    out: &mut [u8],
    mut locate: impl FnMut() -> Result<usize>,
) -> Result<()> {
    for out in out.chunks_exact_mut(len) {
        out.copy_from_slice(&source[locate()? * len..][..len]);
    }
    Ok(())
}
