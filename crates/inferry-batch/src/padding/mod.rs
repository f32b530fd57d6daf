//! Batches of samples that are padded to a common shape.

mod fill;
mod layout;
mod pad;
mod sink;
mod views;

use inferry_tensor::{Appender, DType, Memory, Tensor};

use self::fill::convert_exactly;
pub use self::pad::Pad;
use crate::agreement::check_samples;
use crate::error::{BatchError, Result};
use crate::stack::{dense_sample_count, split_dense, unstack};
use crate::{Batchifier, Split};

/// Pads arrays along the dimensions that its [`Pad`]s name, and stacks them.
///
/// A batch holds the arrays, then the valid lengths of each pad if they are included, then the
/// masks of the pads that have one.
///
/// ```
/// use inferry_batch::{Batchifier, Pad, PaddingStackBatchifier};
/// use inferry_tensor::{DType, Tensor};
///
/// let prompts = PaddingStackBatchifier::builder()
///     .pad(Pad::array(0).with_value(-1).on_left().to_multiple_of(4).with_mask(DType::U8))
///     .build()?;
/// let batch = prompts.batchify(&[vec![Tensor::vector([7i64, 8, 9])]])?;
/// assert_eq!(batch[0].as_slice::<i64>()?, [-1, 7, 8, 9]);
/// assert_eq!(batch[1].as_slice::<u8>()?, [0, 1, 1, 1]);
/// # Ok::<(), inferry_batch::BatchError>(())
/// ```
#[derive(Clone, Debug)]
pub struct PaddingStackBatchifier {
    pads: Vec<Pad>,
    include_valid_lengths: bool,
    memory: Memory,
}

/// The settings of a [`PaddingStackBatchifier`].
#[derive(Clone, Debug)]
#[must_use]
pub struct PaddingStackBuilder(PaddingStackBatchifier);

impl PaddingStackBuilder {
    /// Adds a dimension to pad. Where two gaps of an array cross, the outer dimension's fill is used.
    pub fn pad(mut self, pad: Pad) -> Self {
        self.0.pads.push(pad);
        self
    }

    /// Whether a batch has an int64 vector of the samples' lengths for each pad; not by default.
    /// With them `unbatchify` removes the padding; without them it leaves it.
    pub fn include_valid_lengths(mut self, include: bool) -> Self {
        self.0.include_valid_lengths = include;
        self
    }

    /// Allocates from `memory`, and not from a budget of its own.
    pub fn memory(mut self, memory: Memory) -> Self {
        self.0.memory = memory;
        self
    }

    /// Fails if a pad contradicts itself or repeats another.
    pub fn build(self) -> Result<PaddingStackBatchifier> {
        let pads = &self.0.pads;
        for (position, pad) in pads.iter().enumerate() {
            pad.check_settings()?;
            if pads[..position].iter().any(|other| (other.array, other.dim) == (pad.array, pad.dim))
            {
                return Err(pad.error("two pads name it"));
            }
            if let Some(dtype) = pad.mask {
                self.0.mask_values(pad, dtype)?;
            }
        }
        Ok(self.0)
    }
}

/// A pad, with its size and its samples' lengths in one batch.
struct Measured<'a> {
    pad: &'a Pad,
    size: usize,
    lengths: Vec<usize>,
}

fn pads_of<'a>(array: usize, measured: &[Measured<'a>]) -> Vec<(&'a Pad, usize)> {
    measured.iter().filter(|one| one.pad.array == array).map(|one| (one.pad, one.size)).collect()
}

impl PaddingStackBatchifier {
    /// Starts with no pads.
    pub fn builder() -> PaddingStackBuilder {
        let (pads, memory) = (Vec::new(), Memory::default());
        PaddingStackBuilder(PaddingStackBatchifier { pads, include_valid_lengths: false, memory })
    }

    /// Checks that the samples agree, and measures them for each pad.
    fn measure(&self, samples: &[Vec<Tensor>]) -> Result<Vec<Measured<'_>>> {
        let is_padded =
            |array, dim| self.pads.iter().any(|pad| (pad.array, pad.dim) == (array, dim));
        check_samples(samples, is_padded)?;
        let measure = |pad| {
            let lengths = samples.iter().map(|sample| Pad::length_in(pad, sample));
            let lengths = lengths.collect::<Result<Vec<_>>>()?;
            Ok(Measured { pad, size: pad.padded_size(&lengths)?, lengths })
        };
        self.pads.iter().map(measure).collect()
    }

    fn lengths_and_masks(&self, measured: &[Measured]) -> Result<Vec<Tensor>> {
        let mut tensors = Vec::new();
        if self.include_valid_lengths {
            for Measured { lengths, .. } in measured {
                tensors.push(self.memory.build([lengths.len()], |out: &mut [i64]| {
                    out.iter_mut().zip(lengths).for_each(|(slot, &length)| *slot = length as i64);
                })?);
            }
        }
        for Measured { pad, size, lengths } in measured {
            if let Some(dtype) = pad.mask {
                tensors.push(self.mask(pad, dtype, lengths, *size)?);
            }
        }
        Ok(tensors)
    }

    /// 0 and 1 in a mask's type.
    fn mask_values(&self, pad: &Pad, dtype: DType) -> Result<Tensor> {
        convert_exactly(&Tensor::vector([0u8, 1]), dtype, &self.memory)?
            .ok_or_else(|| pad.error(format!("a mask needs a type with 0 and 1, found {dtype}")))
    }

    fn mask(&self, pad: &Pad, dtype: DType, lengths: &[usize], size: usize) -> Result<Tensor> {
        let values = self.mask_values(pad, dtype)?;
        let mut out = Appender::new(&self.memory, dtype, [lengths.len(), size])?;
        for &length in lengths {
            let place = pad.place(length, size);
            out.append_zeros(place.start)?;
            out.append_repeated(&values, 1..2, length)?;
            out.append_zeros(size - place.end)?;
        }
        Ok(out.finish()?)
    }

    /// The arrays and the valid lengths of a batch.
    fn sections<'a>(&self, batch: &'a [Tensor]) -> Result<(&'a [Tensor], Vec<&'a [i64]>)> {
        let lengths = if self.include_valid_lengths { self.pads.len() } else { 0 };
        let masks = self.pads.iter().filter(|pad| pad.mask.is_some()).count();
        dense_sample_count(batch)?;
        if batch.len() <= lengths + masks {
            return Err(BatchError::Malformed(format!(
                "the batch has {} tensors, expected arrays and then {lengths} of valid lengths \
                 and {masks} of masks",
                batch.len()
            )));
        }
        let arrays = batch.len() - lengths - masks;
        let read = |at: usize| match (batch[at].as_slice(), batch[at].shape()) {
            (Ok(lengths), [_]) => Ok(lengths),
            (_, shape) => Err(BatchError::Malformed(format!(
                "tensor {at} of the batch is {} {shape:?}, expected an int64 vector of valid lengths",
                batch[at].dtype()
            ))),
        };
        Ok((&batch[..arrays], (arrays..arrays + lengths).map(read).collect::<Result<_>>()?))
    }

    fn remove_padding(&self, sample: usize, arrays: &mut [Tensor], valid: &[&[i64]]) -> Result<()> {
        let whole = |array: &Tensor| array.shape().iter().map(|&size| 0..size).collect();
        let mut windows: Vec<Vec<_>> = arrays.iter().map(whole).collect();
        for (position, (pad, lengths)) in self.pads.iter().zip(valid).enumerate() {
            let (length, size) = (lengths[sample], pad.length_in(arrays)?);
            let Some(own) = usize::try_from(length).ok().filter(|&own| own <= size) else {
                return Err(BatchError::ValidLength { sample, pad: position, length, size });
            };
            windows[pad.array][pad.dim] = pad.place(own, size);
        }
        for (array, window) in arrays.iter_mut().zip(windows) {
            *array = layout::crop(array, &window, &self.memory)?;
        }
        Ok(())
    }
}

impl Batchifier for PaddingStackBatchifier {
    fn batchify(&self, samples: &[Vec<Tensor>]) -> Result<Vec<Tensor>> {
        let measured = self.measure(samples)?;
        let mut batch = Vec::new();
        for (array, first) in samples[0].iter().enumerate() {
            let allocate = |shape: &[usize]| Ok(Appender::new(&self.memory, first.dtype(), shape)?);
            let pads = pads_of(array, &measured);
            let (out, _) = layout::pad_and_stack(samples, array, &pads, &self.memory, allocate)?;
            batch.push(out.finish()?);
        }
        batch.extend(self.lengths_and_masks(&measured)?);
        Ok(batch)
    }

    fn unbatchify(&self, batch: &[Tensor]) -> Result<Vec<Vec<Tensor>>> {
        let (arrays, valid_lengths) = self.sections(batch)?;
        let mut samples = unstack(arrays, &self.memory)?;
        for (sample, arrays) in samples.iter_mut().enumerate() {
            self.remove_padding(sample, arrays, &valid_lengths)?;
        }
        Ok(samples)
    }

    fn split(&self, batch: &[Tensor], split: Split) -> Result<Vec<Vec<Tensor>>> {
        split_dense(batch, split, &self.memory)
    }
}
