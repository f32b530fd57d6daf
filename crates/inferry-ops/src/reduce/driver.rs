//! Reduces a tensor over any set of axes.

use inferry_kernels::Reduction;
use inferry_tensor::{DType, Element, Shape, Tensor};
use smallvec::SmallVec;

use crate::numeric::{Number, with_number};
use crate::{Call, Result};

/// A choice of axes to reduce. Results keep those axes, with size 1, so they broadcast back.
pub(crate) struct Reducer<'a> {
    call: &'a Call<'a>,
    reduced: SmallVec<[bool; 8]>,
}

impl<'a> Reducer<'a> {
    /// `reduced` has a flag for each axis of the tensors to come.
    pub(crate) fn new(call: &'a Call<'a>, reduced: impl IntoIterator<Item = bool>) -> Self {
        Reducer { call, reduced: reduced.into_iter().collect() }
    }

    /// The number of elements that go into each result.
    pub(crate) fn count(&self, shape: &[usize]) -> usize {
        shape
            .iter()
            .zip(&self.reduced)
            .filter(|(_, reduced)| **reduced)
            .map(|(size, _)| size)
            .product()
    }

    /// Sums a widened tensor.
    pub(crate) fn sum(&self, x: &Tensor) -> Result<Tensor> {
        match x.dtype() {
            DType::F32 => self.kernel(x, Reduction::Sum, 0.0),
            dtype => {
                with_number!(dtype, T => self.fold(x, T::ZERO, T::add); F64: f64, U64: u64; i64)
            }
        }
    }

    /// Reduces an `f32` tensor with a vector kernel. No elements give `empty`.
    pub(crate) fn kernel(&self, x: &Tensor, reduction: Reduction, empty: f32) -> Result<Tensor> {
        self.passes(x, empty, &|x, len, inner, out| {
            inferry_kernels::reduce(self.call.pool(), reduction, x, len, inner, out);
        })
    }

    /// Reduces with `combine`, which must be associative and commutative. No elements give `empty`.
    pub(crate) fn fold<T: Element>(
        &self,
        x: &Tensor,
        empty: T,
        combine: impl Fn(T, T) -> T,
    ) -> Result<Tensor> {
        self.passes(x, empty, &|x, len, inner, out| {
            for (block, out) in x.chunks_exact(len * inner).zip(out.chunks_exact_mut(inner)) {
                let (first, rest) = block.split_at(inner);
                if let [only] = out {
                    *only = rest.iter().copied().fold(first[0], &combine);
                    continue;
                }
                out.copy_from_slice(first);
                for row in rest.chunks_exact(inner) {
                    out.iter_mut().zip(row).for_each(|(out, &x)| *out = combine(*out, x));
                }
            }
        })
    }

    /// Makes one pass for each run of neighbouring reduced axes, innermost first.
    fn passes<T: Element>(&self, x: &Tensor, empty: T, pass: &Pass<T>) -> Result<Tensor> {
        let memory = self.call.memory();
        let mut shape = Shape::from_slice(x.shape());
        if x.is_empty() {
            shape
                .iter_mut()
                .zip(&self.reduced)
                .filter(|(_, reduced)| **reduced)
                .for_each(|(size, _)| *size = 1);
            return Ok(memory.build(shape, |out| out.fill(empty))?);
        }
        let (mut result, mut end) = (x.clone(), shape.len());
        while let Some(last) = (0..end).rfind(|&axis| self.reduced[axis] && shape[axis] > 1) {
            let kept = (0..last).rfind(|&axis| !self.reduced[axis] && shape[axis] > 1);
            end = kept.map_or(0, |axis| axis + 1);
            let (len, inner) =
                (shape[end..=last].iter().product(), shape[last + 1..].iter().product());
            shape[end..=last].fill(1);
            let values = result.as_slice()?;
            result = memory.build(&shape, |out| pass(values, len, inner, out))?;
        }
        Ok(result)
    }
}

/// Takes `x`, `len`, `inner` and `out`, and reduces `[outer, len, inner]` to `[outer, inner]`.
type Pass<'a, T> = dyn Fn(&[T], usize, usize, &mut [T]) + 'a;
