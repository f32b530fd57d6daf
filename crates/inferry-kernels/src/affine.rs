//! A shift and a scale for each channel, as batch normalisation applies them.

use crate::ThreadPool;
use crate::broadcast::Walk;
use crate::simd::{self, dispatch};
use crate::split::{LINE, part, split_work};

/// (x - `center`) `factor` + `bias`. Subtracting first keeps the digits of an x near a large center.
#[derive(Clone, Copy, Debug)]
pub struct Affine<'a> {
    /// What is subtracted.
    pub center: &'a [f32],
    /// What the difference is multiplied by.
    pub factor: &'a [f32],
    /// What is added last.
    pub bias: &'a [f32],
}

impl Affine<'_> {
    /// Writes the function of `x` to `out`; with no `x`, of `out` itself. The parameters have one
    /// shape, which is the only operand of `walk`, a [`Walk::broadcast`].
    ///
    /// # Panics
    /// If a slice does not fit the walk.
    pub fn apply(self, pool: &ThreadPool, walk: &Walk, x: Option<&[f32]>, out: &mut [f32]) {
        assert_eq!(walk.size(), out.len(), "the output does not fit the walk");
        let level = simd::level();
        split_work(pool, out, LINE, 1, |first, out| {
            dispatch!(level, _simd => self.piece(walk, first, part(x, first, out.len()), out));
        });
    }

    #[inline(always)]
    fn piece(self, walk: &Walk, first: usize, x: Option<&[f32]>, out: &mut [f32]) {
        let Self { center, factor, bias } = self;
        for run in walk.runs(first, out.len()) {
            let (at, x, out) = (run.offsets[0] as usize, part(x, run.start, run.len), run.of(out));
            if walk.steps()[0] == 0 {
                let (center, factor, bias) = (center[at], factor[at], bias[at]);
                update(x, out, |_, x| (x - center) * factor + bias);
            } else {
                let own = at..at + out.len();
                let (center, factor, bias) =
                    (&center[own.clone()], &factor[own.clone()], &bias[own]);
                update(x, out, |at, x| (x - center[at]) * factor[at] + bias[at]);
            }
        }
    }
}

#[inline(always)]
#[expect(
    clippy::needless_range_loop,
    reason = "one index lets the compiler drop `f`'s bounds checks"
)]
fn update(x: Option<&[f32]>, out: &mut [f32], f: impl Fn(usize, f32) -> f32) {
    if let Some(x) = part(x, 0, out.len()) {
        for at in 0..out.len() {
            out[at] = f(at, x[at]);
        }
    } else {
        for at in 0..out.len() {
            out[at] = f(at, out[at]);
        }
    }
}
