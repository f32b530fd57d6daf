//! Where a padded array is written: into a tensor, or into a vector that the caller will own.

use std::ops::Range;

use inferry_tensor::{Appender, Element, Tensor};

use crate::error::Result;

pub(super) trait Sink {
    /// Appends the elements `range` of `source`, `times` over.
    fn append_repeated(&mut self, source: &Tensor, range: Range<usize>, times: usize)
    -> Result<()>;

    fn append_zeros(&mut self, count: usize) -> Result<()>;
}

impl Sink for Appender {
    fn append_repeated(
        &mut self,
        source: &Tensor,
        range: Range<usize>,
        times: usize,
    ) -> Result<()> {
        Ok(Appender::append_repeated(self, source, range, times)?)
    }

    fn append_zeros(&mut self, count: usize) -> Result<()> {
        Ok(Appender::append_zeros(self, count)?)
    }
}

impl<T: Element> Sink for Vec<T> {
    fn append_repeated(
        &mut self,
        source: &Tensor,
        range: Range<usize>,
        times: usize,
    ) -> Result<()> {
        match source.part(range.start, [range.len()])?.as_slice::<T>()? {
            &[element] => self.resize(self.len() + times, element),
            run => (0..times).for_each(|_| self.extend_from_slice(run)),
        }
        Ok(())
    }

    fn append_zeros(&mut self, count: usize) -> Result<()> {
        self.resize(self.len() + count, T::default());
        Ok(())
    }
}
