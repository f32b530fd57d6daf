//! What the gaps are filled with.

use std::fmt;
use std::sync::Arc;

use inferry_tensor::{Appender, DType, Memory, Shape, Tensor, TensorError};

use super::Pad;
use super::sink::Sink;
use crate::error::Result;

/// Is given the array's type and the batch's shape.
type Supplier = dyn Fn(DType, &[usize]) -> std::result::Result<Tensor, TensorError> + Send + Sync;

#[derive(Clone)]
pub(super) enum Fill {
    Zero,
    Tensor(Tensor),
    Supplier(Arc<Supplier>),
}

impl fmt::Debug for Fill {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Fill::Zero => f.write_str("Zero"),
            Fill::Tensor(tensor) => tensor.fmt(f),
            Fill::Supplier(_) => f.write_str("Supplier"),
        }
    }
}

/// A fill laid out for one batch, so that any gap is a run of it repeated.
pub(super) enum Pattern {
    Zero,
    /// One run of `period` elements for all rows, or one for each. A row is an index into the
    /// batch's dimensions before the padded one.
    Runs {
        runs: Tensor,
        period: usize,
    },
}

impl Pattern {
    pub(super) fn new(pad: &Pad, dtype: DType, batch: &[usize], memory: &Memory) -> Result<Self> {
        let given = match &pad.fill {
            Fill::Zero => return Ok(Pattern::Zero),
            Fill::Tensor(tensor) => tensor.clone(),
            Fill::Supplier(supplier) => supplier(dtype, batch)?,
        };
        let fill = convert_exactly(&given, dtype, memory)?.ok_or_else(|| {
            let found = given.dtype();
            pad.error(format!("it holds {dtype}, which cannot hold the {found} padding exactly"))
        })?;
        let mut shape = Shape::from_elem(1, batch.len().saturating_sub(fill.rank()));
        shape.extend_from_slice(fill.shape());
        let padded = pad.dim + 1;
        let fits = |(dim, (&own, &full)): (usize, (&usize, &usize))| {
            if dim == padded { own > 0 } else { own == 1 || own == full }
        };
        if shape.len() > batch.len() || !shape.iter().zip(batch).enumerate().all(fits) {
            return Err(pad.error(format!(
                "padding of shape {:?} does not broadcast or repeat to a batch of {batch:?}",
                fill.shape()
            )));
        }
        if fill.len() == 1 {
            return Ok(Pattern::Runs { runs: fill, period: 1 });
        }
        let mut full = Shape::from_slice(batch);
        full[padded] = shape[padded];
        // Rows wrap around, so leading dimensions along which nothing varies are stored once.
        let shared = shape[..padded].iter().take_while(|&&size| size == 1).count();
        full[..shared].fill(1);
        let mut runs = Appender::new(memory, dtype, &full)?;
        if !full.contains(&0) {
            broadcast(&mut runs, &fill, 0, &shape, &full)?;
        }
        Ok(Pattern::Runs { runs: runs.finish()?, period: full[padded..].iter().product() })
    }

    /// Writes a gap of `count` elements in `row`.
    pub(super) fn write(&self, out: &mut impl Sink, row: usize, count: usize) -> Result<()> {
        match self {
            _ if count == 0 => {}
            Pattern::Zero => out.append_zeros(count)?,
            Pattern::Runs { runs, period } => {
                let start = row * period % runs.len();
                out.append_repeated(runs, start..start + period, count / period)?;
                out.append_repeated(runs, start..start + count % period, 1)?;
            }
        }
        Ok(())
    }
}

/// Writes the block of `shape` at `start` in `source`, stretched to `full`.
fn broadcast(
    out: &mut Appender,
    source: &Tensor,
    start: usize,
    shape: &[usize],
    full: &[usize],
) -> Result<()> {
    // Skipping dimensions of size 1 bounds the depth, whatever the rank.
    let Some(dim) = full.iter().position(|&size| size > 1).filter(|_| shape != full) else {
        return Ok(out.append(source, start..start + shape.iter().product::<usize>())?);
    };
    let (inner, inner_full) = (&shape[dim + 1..], &full[dim + 1..]);
    let step = if shape[dim] == 1 { 0 } else { inner.iter().product() };
    (0..full[dim]).try_for_each(|at| broadcast(out, source, start + at * step, inner, inner_full))
}

/// `tensor` as `dtype`, unless that changes a value or crosses between numbers and strings.
pub(super) fn convert_exactly(
    tensor: &Tensor,
    dtype: DType,
    memory: &Memory,
) -> Result<Option<Tensor>> {
    if tensor.dtype() == dtype {
        return Ok(Some(tensor.clone()));
    }
    if [tensor.dtype(), dtype].contains(&DType::String) {
        return Ok(None);
    }
    let converted = tensor.cast(dtype, memory)?;
    // The way back misses a sign that wraps twice, and floats miss the low bits of large integers.
    let exact = converted.cast(tensor.dtype(), memory)? == *tensor
        && converted.cast(DType::F64, memory)? == tensor.cast(DType::F64, memory)?;
    Ok(exact.then_some(converted))
}
