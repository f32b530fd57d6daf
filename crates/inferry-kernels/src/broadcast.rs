//! Walks several strided operands in step with one contiguous output.
//!
//! [`Walk`] does all the index arithmetic and is not generic; [`zip`] and [`zip3`] add only inner loops.

use smallvec::SmallVec;

/// The most operands that one [`Walk`] follows.
pub const MAX_OPERANDS: usize = 4;

/// A distance in elements for each operand.
pub type Strides = [isize; MAX_OPERANDS];

#[derive(Clone, Copy, Debug)]
struct Axis {
    len: usize,
    strides: Strides,
}

impl Axis {
    const UNIT: Self = Self { len: 1, strides: [0; MAX_OPERANDS] };

    #[inline]
    fn advance(&self, offsets: &mut Strides, steps: isize) {
        for (offset, stride) in offsets.iter_mut().zip(self.strides) {
            *offset += stride * steps;
        }
    }
}

/// A row-major traversal, with neighbouring axes merged wherever all operands allow it.
#[derive(Clone, Debug)]
pub struct Walk {
    inner: Axis,
    /// The other axes, innermost first.
    outer: SmallVec<[Axis; 5]>,
}

impl Walk {
    /// Walks `shape`, to which the contiguous `operands` broadcast by NumPy's rules.
    /// Every [step](Walk::steps) is 0 or 1.
    ///
    /// # Panics
    /// If an operand does not broadcast to `shape`, or there are more than [`MAX_OPERANDS`].
    pub fn broadcast(shape: &[usize], operands: &[&[usize]]) -> Self {
        assert!(operands.len() <= MAX_OPERANDS, "too many operands");
        assert!(
            operands.iter().all(|operand| operand.len() <= shape.len()),
            "an operand has too many axes"
        );
        let mut sizes = [1; MAX_OPERANDS];
        Self::merging(shape, |axis| {
            let mut strides = [0; MAX_OPERANDS];
            for (index, operand) in operands.iter().enumerate() {
                let own_axis = (axis + operand.len()).checked_sub(shape.len());
                let len = own_axis.map_or(1, |axis| operand[axis]);
                if len != 1 {
                    assert_eq!(len, shape[axis], "an operand does not broadcast");
                    strides[index] = sizes[index];
                    sizes[index] *= len as isize;
                }
            }
            strides
        })
    }

    /// Walks `shape`, with a stride for each axis of each operand.
    ///
    /// # Panics
    /// If an operand has another rank, or there are more than [`MAX_OPERANDS`].
    pub fn strided(shape: &[usize], operands: &[&[isize]]) -> Self {
        assert!(operands.len() <= MAX_OPERANDS, "too many operands");
        assert!(
            operands.iter().all(|strides| strides.len() == shape.len()),
            "each axis needs a stride"
        );
        Self::merging(shape, |axis| {
            std::array::from_fn(|index| operands.get(index).map_or(0, |strides| strides[axis]))
        })
    }

    /// Asks for the strides of each axis, innermost first.
    #[inline]
    fn merging(shape: &[usize], mut strides_of: impl FnMut(usize) -> Strides) -> Self {
        let mut walk = Self { inner: Axis::UNIT, outer: SmallVec::new() };
        if shape.contains(&0) {
            walk.inner.len = 0;
            return walk;
        }
        for (axis, &len) in shape.iter().enumerate().rev() {
            let strides = strides_of(axis);
            if len == 1 {
                continue;
            }
            let last = walk.outer.last_mut().unwrap_or(&mut walk.inner);
            if last.len == 1 {
                *last = Axis { len, strides };
            } else if last.strides.map(|stride| stride.wrapping_mul(last.len as isize)) == strides {
                last.len *= len;
            } else {
                walk.outer.push(Axis { len, strides });
            }
        }
        walk
    }

    /// The number of positions visited.
    pub fn size(&self) -> usize {
        self.outer.iter().fold(self.inner.len, |size, axis| size * axis.len)
    }

    /// The length of a whole run.
    pub fn run_len(&self) -> usize {
        self.inner.len
    }

    /// How far each operand moves from one element of a run to the next.
    pub fn steps(&self) -> Strides {
        self.inner.strides
    }

    /// The walk over the starts of this one's runs, if there are several.
    pub(crate) fn over_runs(&self) -> Option<Self> {
        let (&inner, outer) = self.outer.split_first()?;
        Some(Self { inner, outer: SmallVec::from_slice(outer) })
    }

    /// The runs that cover `len` positions from `first`, so that threads can share a walk.
    ///
    /// # Panics
    /// If that passes the end.
    pub fn runs(&self, first: usize, len: usize) -> Runs<'_> {
        assert!(first + len <= self.size(), "the output is longer than the walk");
        let mut runs = Runs {
            walk: self,
            indices: SmallVec::from_elem(0, self.outer.len()),
            offsets: [0; MAX_OPERANDS],
            skip: 0,
            done: 0,
            len,
        };
        if first > 0 {
            runs.skip = first % self.inner.len;
            let mut rest = first / self.inner.len;
            for (axis, index) in self.outer.iter().zip(&mut runs.indices) {
                (*index, rest) = (rest % axis.len, rest / axis.len);
                axis.advance(&mut runs.offsets, *index as isize);
            }
        }
        runs
    }
}

/// Consecutive positions of the output, over which each operand moves by its [step](Walk::steps).
#[derive(Clone, Copy, Debug)]
pub struct Run {
    /// The first position, counted from the first one asked for.
    pub start: usize,
    /// The number of positions; at least 1.
    pub len: usize,
    /// Where each operand starts.
    pub offsets: Strides,
}

impl Run {
    /// The run's part of the output.
    #[inline(always)]
    pub fn of<'a, T>(&self, out: &'a mut [T]) -> &'a mut [T] {
        &mut out[self.start..self.start + self.len]
    }
}

/// The iterator of [`Walk::runs`].
#[derive(Debug)]
pub struct Runs<'a> {
    walk: &'a Walk,
    indices: SmallVec<[usize; 5]>,
    offsets: Strides,
    skip: usize,
    done: usize,
    len: usize,
}

impl Iterator for Runs<'_> {
    type Item = Run;

    #[inline(always)]
    fn next(&mut self) -> Option<Run> {
        if self.done == self.len {
            return None;
        }
        let len = (self.walk.inner.len - self.skip).min(self.len - self.done);
        let mut run = Run { start: self.done, len, offsets: self.offsets };
        if self.skip > 0 {
            self.walk.inner.advance(&mut run.offsets, self.skip as isize);
            self.skip = 0;
        }
        self.done += len;
        for (axis, index) in self.walk.outer.iter().zip(&mut self.indices) {
            if *index + 1 < axis.len {
                *index += 1;
                axis.advance(&mut self.offsets, 1);
                break;
            }
            axis.advance(&mut self.offsets, -(*index as isize));
            *index = 0;
        }
        Some(run)
    }
}

/// Fills `out` with `f` of the elements of `a` and `b`, the operands of a [`Walk::broadcast`].
///
/// # Panics
/// If a slice does not fit the walk.
pub fn zip<A, B, O>(walk: &Walk, a: &[A], b: &[B], out: &mut [O], f: impl FnMut(&A, &B) -> O) {
    assert_eq!(walk.size(), out.len(), "the output does not fit the walk");
    zip_from(walk, 0, a, b, out, f);
}

/// [`zip`] for the piece of the output that begins at `first`.
#[inline(always)]
pub(crate) fn zip_from<A, B, O>(
    walk: &Walk,
    first: usize,
    a: &[A],
    b: &[B],
    out: &mut [O],
    mut f: impl FnMut(&A, &B) -> O,
) {
    let steps = walk.steps();
    for run in walk.runs(first, out.len()) {
        let (a, b) = (&a[run.offsets[0] as usize..], &b[run.offsets[1] as usize..]);
        let out = run.of(out).iter_mut();
        match (steps[0], steps[1]) {
            (1, 1) => {
                for ((out, a), b) in out.zip(&a[..run.len]).zip(&b[..run.len]) {
                    *out = f(a, b);
                }
            }
            (1, 0) => {
                let b = &b[0];
                for (out, a) in out.zip(&a[..run.len]) {
                    *out = f(a, b);
                }
            }
            (0, 1) => {
                let a = &a[0];
                for (out, b) in out.zip(&b[..run.len]) {
                    *out = f(a, b);
                }
            }
            (0, 0) => out.for_each(|out| *out = f(&a[0], &b[0])),
            _ => panic!("the walk is not a broadcast"),
        }
    }
}

/// [`zip`] for three operands.
pub fn zip3<A, B, C, O>(
    walk: &Walk,
    a: &[A],
    b: &[B],
    c: &[C],
    out: &mut [O],
    mut f: impl FnMut(&A, &B, &C) -> O,
) {
    assert_eq!(walk.size(), out.len(), "the output does not fit the walk");
    let [a_step, b_step, c_step, _] = walk.steps().map(isize::cast_unsigned);
    for run in walk.runs(0, out.len()) {
        let [i, j, k, _] = run.offsets.map(isize::cast_unsigned);
        let (a, b, c, len) = (&a[i..], &b[j..], &c[k..], run.len);
        let out = run.of(out).iter_mut();
        // Selections with a whole mask get loops that vectorise.
        match (a_step, b_step, c_step) {
            (1, 1, 1) => (out.zip(&a[..len]).zip(&b[..len]).zip(&c[..len]))
                .for_each(|(((out, a), b), c)| *out = f(a, b, c)),
            (1, 0, 1) => {
                (out.zip(&a[..len]).zip(&c[..len])).for_each(|((out, a), c)| *out = f(a, &b[0], c))
            }
            (1, 1, 0) => {
                (out.zip(&a[..len]).zip(&b[..len])).for_each(|((out, a), b)| *out = f(a, b, &c[0]))
            }
            (1, 0, 0) => out.zip(&a[..len]).for_each(|(out, a)| *out = f(a, &b[0], &c[0])),
            _ => out
                .enumerate()
                .for_each(|(at, out)| *out = f(&a[at * a_step], &b[at * b_step], &c[at * c_step])),
        }
    }
}
