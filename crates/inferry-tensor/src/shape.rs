//! Shapes and the arithmetic on them.

use smallvec::SmallVec;

use crate::{Result, TensorError};

/// The size of each dimension. Up to rank 5 it needs no allocation.
pub type Shape = SmallVec<[usize; 5]>;

/// The number of elements in `shape`.
///
/// Fails if the non-zero dimensions alone overflow, so that any partial product of a tensor's
/// shape, even in bytes, can be taken without a check.
pub fn element_count(shape: &[usize]) -> Result<usize> {
    const MOST: usize = isize::MAX as usize / 16;
    let bound = shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size.max(1)));
    match bound {
        Some(..=MOST) => Ok(shape.iter().product()),
        _ => Err(TensorError::TooLarge(shape.into())),
    }
}

/// Makes a size of a number that a model states. `as usize` would drop its high bits on a 32-bit target,
/// and turn a huge size into a plausible one.
pub trait ToSize: TryInto<isize> {
    /// A number that is negative or too large becomes `isize::MAX`, which no tensor's size reaches.
    fn to_size(self) -> usize {
        self.try_into().ok().filter(|size| *size >= 0).unwrap_or(isize::MAX).cast_unsigned()
    }
}

impl ToSize for i64 {}
impl ToSize for u64 {}
impl ToSize for i128 {}

/// The distance in elements between neighbours along each dimension of a row-major tensor.
pub fn row_major_strides(shape: &[usize]) -> Shape {
    let mut strides = Shape::from_slice(shape);
    let mut stride = 1usize;
    for slot in strides.iter_mut().rev() {
        stride = stride.saturating_mul(std::mem::replace(slot, stride));
    }
    strides
}

pub(crate) fn fitting(shape: &[usize], found: usize) -> Result<Shape> {
    if element_count(shape)? == found {
        Ok(shape.into())
    } else {
        Err(TensorError::Length { shape: shape.into(), found })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_beyond_the_word_never_becomes_a_small_size() {
        assert_eq!([0i64, 7].map(ToSize::to_size), [0, 7]);
        for number in [(1i128 << usize::BITS) + 3, -1, i128::MIN] {
            assert!(element_count(&[number.to_size()]).is_err(), "{number}");
        }
    }
}
