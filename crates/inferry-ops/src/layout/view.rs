//! A strided reading of a tensor, and the copy that makes a tensor of it.

use inferry_kernels::layout::{Strided, copy_strided};
use inferry_tensor::{Appender, DType, Shape, Tensor, row_major_strides};
use smallvec::SmallVec;

use crate::{Call, Result, args};

/// A tensor's elements in another order. Changing a view copies nothing.
pub(crate) struct View<'a> {
    source: &'a Tensor,
    shape: Shape,
    strides: SmallVec<[isize; 5]>,
    offset: usize,
}

impl<'a> View<'a> {
    pub(crate) fn of(source: &'a Tensor) -> View<'a> {
        View::new(source, source.shape(), &row_major_strides(source.shape()))
    }

    /// `source` must broadcast to `shape`.
    pub(crate) fn broadcast(source: &'a Tensor, shape: &[usize]) -> View<'a> {
        View::new(source, shape, &args::broadcast_strides(source.shape(), shape.len()))
    }

    fn new(source: &'a Tensor, shape: &[usize], strides: &[usize]) -> View<'a> {
        let strides = strides.iter().map(|&stride| stride as isize).collect();
        View { source, shape: shape.into(), strides, offset: 0 }
    }

    /// Axis `i` becomes what axis `order[i]` was.
    pub(crate) fn permuted(self, order: &[usize]) -> View<'a> {
        let shape = order.iter().map(|&axis| self.shape[axis]).collect();
        View { shape, strides: order.iter().map(|&axis| self.strides[axis]).collect(), ..self }
    }

    /// Keeps `len` positions of an axis, `step` apart, from `start` on. They must all exist.
    pub(crate) fn sliced(mut self, axis: usize, start: usize, len: usize, step: isize) -> View<'a> {
        if len > 0 {
            self.offset = self.offset.wrapping_add_signed(start as isize * self.strides[axis]);
        }
        if len > 1 {
            self.strides[axis] *= step;
        }
        self.shape[axis] = len;
        self
    }

    /// Copies the elements out, unless they already lie in order.
    pub(crate) fn to_tensor(&self, call: &Call) -> Result<Tensor> {
        let dtype = self.source.dtype();
        if self.shape.contains(&0) {
            return Ok(Appender::new(call.memory(), dtype, &self.shape)?.finish()?);
        }
        if self.is_in_order() {
            return Ok(self.source.part(self.offset, &self.shape)?);
        }
        if dtype != DType::String {
            return self.copy_from(self.source, call);
        }
        let positions = call.memory().build([self.source.len()], |out: &mut [u64]| {
            out.iter_mut().zip(0..).for_each(|(out, position)| *out = position);
        })?;
        let mut strings = Appender::new(call.memory(), dtype, &self.shape)?;
        for &position in self.copy_from(&positions, call)?.as_slice::<u64>()? {
            strings.append(self.source, position as usize..position as usize + 1)?;
        }
        Ok(strings.finish()?)
    }

    fn copy_from(&self, source: &Tensor, call: &Call) -> Result<Tensor> {
        let mut out = call.memory().uninit(source.dtype(), &self.shape)?;
        let view = Strided { shape: &self.shape, strides: &self.strides, offset: self.offset };
        copy_strided(
            call.pool(),
            source.dtype().size(),
            source.as_bytes()?,
            view,
            out.as_bytes_mut(),
        );
        Ok(out.finish())
    }

    fn is_in_order(&self) -> bool {
        let mut axes = self.shape.iter().zip(&self.strides).zip(row_major_strides(&self.shape));
        axes.all(|((&size, &stride), dense)| size == 1 || usize::try_from(stride) == Ok(dense))
    }
}
