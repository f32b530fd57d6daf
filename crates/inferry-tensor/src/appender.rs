//! Assembling a tensor from runs of other tensors.

use std::ops::Range;

use crate::{DType, Memory, Result, Shape, Strings, Tensor, TensorError, TensorMut, element_count};

/// Writes a tensor of any element type, strings included, from front to back.
///
/// ```
/// use inferry_tensor::{Appender, DType, Memory, Tensor};
///
/// let words = Tensor::from_strings(["a", "b"]);
/// let mut padded = Appender::new(&Memory::default(), DType::String, [4])?;
/// padded.append(&words, 0..2)?;
/// padded.append_zeros(2)?;
/// assert_eq!(padded.finish()?, Tensor::from_strings(["a", "b", "", ""]));
/// # Ok::<(), inferry_tensor::TensorError>(())
/// ```
pub struct Appender {
    dtype: DType,
    shape: Shape,
    len: usize,
    written: usize,
    target: Target,
}

enum Target {
    Bytes(TensorMut),
    Strings(Strings, Memory),
}

impl Appender {
    /// Starts a tensor of this type and shape.
    pub fn new(memory: &Memory, dtype: DType, shape: impl AsRef<[usize]>) -> Result<Appender> {
        let shape = Shape::from_slice(shape.as_ref());
        let len = element_count(&shape)?;
        let target = if dtype == DType::String {
            memory.check(len, size_of::<usize>())?;
            Target::Strings(Strings::with_capacity(len, 0), memory.clone())
        } else {
            Target::Bytes(memory.uninit(dtype, &shape)?)
        };
        Ok(Appender { dtype, shape, len, written: 0, target })
    }

    /// Appends the elements `range` of `source`, counted in row-major order.
    pub fn append(&mut self, source: &Tensor, range: Range<usize>) -> Result<()> {
        self.append_repeated(source, range, 1)
    }

    /// Appends the elements `range` of `source`, `times` over.
    pub fn append_repeated(
        &mut self,
        source: &Tensor,
        range: Range<usize>,
        times: usize,
    ) -> Result<()> {
        source.expect(self.dtype)?;
        if range.end > source.len() {
            return Err(TensorError::Length { shape: source.shape().into(), found: range.end });
        }
        let place = self.advance(range.len().saturating_mul(times))?;
        if place.is_empty() {
            return Ok(());
        }
        match &mut self.target {
            Target::Bytes(tensor) => {
                let in_bytes = |range: Range<usize>| {
                    range.start * self.dtype.size()..range.end * self.dtype.size()
                };
                fill_with_copies(
                    &mut tensor.as_bytes_mut()[in_bytes(place)],
                    &source.as_bytes()?[in_bytes(range)],
                );
            }
            Target::Strings(strings, memory) => {
                let source = source.as_strings()?;
                let run = source.offsets()[range.end] - source.offsets()[range.start];
                let total = strings.bytes().len().saturating_add(run.saturating_mul(times));
                // The buffer grows by doubling, so only a new power of two can be too much.
                if total.leading_zeros() < strings.bytes().len().leading_zeros() {
                    memory.check(total, 2)?;
                }
                (0..times).for_each(|_| strings.extend_from(source, range.clone()));
            }
        }
        Ok(())
    }

    /// Appends `count` zeros, or empty strings.
    pub fn append_zeros(&mut self, count: usize) -> Result<()> {
        let (place, size) = (self.advance(count)?, self.dtype.size());
        match &mut self.target {
            Target::Bytes(tensor) => {
                tensor.as_bytes_mut()[place.start * size..place.end * size].fill(0)
            }
            Target::Strings(strings, _) => strings.extend(std::iter::repeat_n("", count)),
        }
        Ok(())
    }

    /// The tensor. Fails unless every element was written.
    pub fn finish(self) -> Result<Tensor> {
        if self.written != self.len {
            return Err(TensorError::Length { shape: self.shape, found: self.written });
        }
        match self.target {
            Target::Bytes(tensor) => Ok(tensor.finish()),
            Target::Strings(strings, memory) => {
                let mut tensor = Tensor::from(strings);
                tensor.charge_to(&memory)?;
                tensor.reshape(self.shape)
            }
        }
    }

    fn advance(&mut self, count: usize) -> Result<Range<usize>> {
        let place = self.written..self.written.saturating_add(count);
        if place.end > self.len {
            return Err(TensorError::Length { shape: self.shape.clone(), found: place.end });
        }
        self.written = place.end;
        Ok(place)
    }
}

fn fill_with_copies(out: &mut [u8], pattern: &[u8]) {
    /// Copies come from the start of `out`; this much of it stays in the first-level cache.
    const HOT_BYTES: usize = 8 << 10;
    out[..pattern.len()].copy_from_slice(pattern);
    let (mut filled, mut step) = (pattern.len(), pattern.len());
    while filled < out.len() {
        let count = step.min(out.len() - filled);
        out.copy_within(..count, filled);
        filled += count;
        if filled <= HOT_BYTES {
            step = filled;
        }
    }
}
