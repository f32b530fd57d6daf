//! Windows that make no sense may be refused, but must not reach outside their slices.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use inferry_kernels::ThreadPool;
use inferry_kernels::conv::{Convolution, FilterShape, convolve, winograd};
use inferry_kernels::gemm::Epilogue;
use inferry_kernels::window::{Axis, Windows};

use crate::sampling::Random;

const MARGIN: usize = 4096;
const HUGE: usize = usize::MAX / 2 + 1;

/// `len` ones between margins of NaN, which a stray read would spread.
fn guarded(len: usize) -> Vec<f32> {
    [vec![f32::NAN; MARGIN], vec![1.0; len], vec![f32::NAN; MARGIN]].concat()
}

fn inner(values: &mut [f32]) -> &mut [f32] {
    let end = values.len() - MARGIN;
    &mut values[MARGIN..end]
}

#[test]
fn convolutions_stay_inside_their_slices() {
    let mut random = Random::new(1);
    let mut pick = |choices: &[usize]| choices[random.below(choices.len())];
    let pool = ThreadPool::serial();
    for _ in 0..400 {
        let steps = [1, 1, 1, 1, 1, 1, 1, 2, 2, 9, HUGE, usize::MAX];
        let pads = [0, 0, 0, 1, 1, 1, 1, 2, 20, 20, HUGE, usize::MAX - 1];
        let axes = [(); 2].map(|()| Axis {
            input: pick(&[0, 1, 4, 9]),
            output: pick(&[1, 2, 9, 13]),
            kernel: pick(&[1, 3, 3]),
            stride: pick(&steps),
            dilation: pick(&steps),
            pad_before: pick(&pads),
            pad_after: 0,
        });
        let windows = Windows { batch: pick(&[1, 2]), axes: axes.into() };
        let [groups, group_channels, group_filters] =
            [[1, 16, 20], [1, 3, 4], [24, 1, 1], [2, 5, 17]][pick(&[0, 1, 2, 3])];
        let shape = FilterShape { groups, group_channels, group_filters, taps: windows.taps() };
        let mut x = guarded(windows.input_pixels() * shape.channels());
        let mut out = guarded(windows.output_pixels() * shape.filters());
        let mut packed = guarded(shape.packed_len());
        let mut transformed = guarded(winograd::Tile::Four.transformed_len(shape));
        let (packed, epilogue) = (inner(&mut packed), Epilogue::default());
        let conv = Convolution { windows: &windows, shape, packed, epilogue };

        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let (x, out) = (inner(&mut x), inner(&mut out));
            convolve(&pool, &conv, x, out);
            if let Some(filters) = winograd::Transformed::new(shape, inner(&mut transformed)) {
                winograd::convolve(&pool, &conv, filters, x, out);
            }
        }));
        if let Err(panic) = outcome
            && !panic.downcast_ref::<String>().is_some_and(|why| why.ends_with("are out of range"))
        {
            eprintln!("{windows:?}, {shape:?}");
            resume_unwind(panic);
        }
        assert!(inner(&mut out).iter().all(|y| y.is_finite()), "{windows:?} read outside");
        assert_eq!(
            out.iter().filter(|y| y.is_nan()).count(),
            2 * MARGIN,
            "{windows:?} wrote outside"
        );
    }
}
