//! Which scale and zero point each element of a tensor has.

use std::ops::Range;

use inferry_tensor::ToSize;

use crate::error::ensure;
use crate::{Result, args};

/// Neighbouring elements whose parameters are the same, or are neighbours too.
pub(super) struct Run {
    pub elements: Range<usize>,
    /// The position of the first element's scale and zero point.
    pub first: usize,
    /// Whether all the elements have that scale and zero point.
    pub shared: bool,
}

impl Run {
    /// The position of each element's parameters.
    pub(super) fn parameters(&self) -> impl Iterator<Item = usize> {
        (0..self.elements.len()).map(|index| self.first + if self.shared { 0 } else { index })
    }
}

/// A tensor as `outer` x `along` x `inner` elements, with parameters that change along the middle.
pub(super) struct Granularity {
    outer: usize,
    along: usize,
    inner: usize,
    /// If there are blocks, the parameters change on the other axes too.
    block: Option<usize>,
}

impl Granularity {
    /// One scale for `len` elements.
    pub(super) fn per_tensor(len: usize) -> Granularity {
        Granularity { outer: 1, along: 1, inner: len, block: None }
    }

    /// What the shape of the scale says, with the attributes `axis` and `block_size`.
    pub(super) fn new(x: &[usize], scale: &[usize], axis: i64, block: i64) -> Result<Granularity> {
        ensure!(block >= 0, "block_size is {block}, but cannot be negative");
        if scale.iter().all(|size| *size == 1) && (block == 0 || scale.is_empty()) {
            return Ok(Granularity::per_tensor(x.iter().product()));
        }
        let axis = if x.len() == 1 && axis == 1 { 0 } else { args::axis(axis, x.len())? };
        let (outer, along, inner) = args::around_axis(x, axis);
        let block = (block > 0).then_some(block.to_size());
        let mut expected = vec![along];
        if let Some(block) = block {
            expected = x.to_vec();
            expected[axis] = along.div_ceil(block);
        }
        ensure!(
            scale == expected,
            "the scale has shape {scale:?}, but axis {axis} of {x:?} needs {expected:?} or a scalar"
        );
        Ok(Granularity { outer, along, inner, block })
    }

    /// Whether every run is [`shared`](Run::shared).
    pub(super) fn has_shared_runs(&self) -> bool {
        if self.block.is_some() { self.inner == 1 } else { self.inner != 1 }
    }

    /// Visits all the elements in order.
    pub(super) fn for_each_run(&self, mut visit: impl FnMut(Run)) {
        let Granularity { outer, along, inner, block } = *self;
        if along == 0 || inner == 0 {
            return;
        }
        let mut start = 0;
        let mut run = |len, first, shared| {
            visit(Run { elements: start..start + len, first, shared });
            start += len;
        };
        for slab in 0..outer {
            match block {
                None if inner == 1 => run(along, 0, false),
                None => (0..along).for_each(|index| run(inner, index, true)),
                Some(block) => {
                    let blocks = along.div_ceil(block);
                    let first = |index: usize| (slab * blocks + index / block) * inner;
                    if inner == 1 {
                        for index in (0..along).step_by(block) {
                            run(block.min(along - index), first(index), true);
                        }
                    } else {
                        (0..along).for_each(|index| run(inner, first(index), false));
                    }
                }
            }
        }
    }
}
