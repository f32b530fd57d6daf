//! 8-bit products against plain sums, and conversions against their formulas.

use inferry_kernels::conv::FilterShape;
use inferry_kernels::gemm::{Epilogue, MatRef};
use inferry_kernels::int8::{
    self, Image, Output, PackedRef, Quantization, QuantizedMatrix, Rescale,
};
use inferry_kernels::window::{Axis, Windows};
use inferry_kernels::{Activation, ThreadPool};

use crate::sampling::{Random, at_every_level};
use crate::windows::{naive_window, random_windows};

fn level(byte: u8, signed: bool) -> i32 {
    if signed { (byte as i8).into() } else { byte.into() }
}

/// Rows of A, or columns of B, one after the other.
struct Lines {
    count: usize,
    depth: usize,
    bytes: Vec<u8>,
    zero_points: Vec<u8>,
    signed: bool,
}

impl Lines {
    /// Weights are often on either side of what 16-bit sums of two or of many can hold.
    fn random(random: &mut Random, count: usize, depth: usize) -> Lines {
        let signed = random.below(2) == 0;
        let any: Vec<i8> = (i8::MIN..=i8::MAX).collect();
        let with_outliers = [&any[120..137].repeat(30), &[127, 127, -128, -128][..]].concat();
        let palettes: [&[i8]; 12] = [
            &any,
            &[-128, 127, -1, 0],
            &[-1],
            &[64, -64],
            &[64, 65, -64, -65],
            &[32, -32],
            &[32, 32, 32, 33, -32, -33],
            &any[88..169],
            &any[125..132],
            &[8, 4],
            &[-4, -4, -4, -5],
            &with_outliers,
        ];
        let (palette, zeros) = (palettes[random.below(12)], [&any[..], &[0]][random.below(2)]);
        let zero_count = [1, count][random.below(2)];
        let mut draw =
            |len, from: &[i8]| (0..len).map(|_| from[random.below(from.len())] as u8).collect();
        Lines {
            count,
            depth,
            bytes: draw(count * depth, palette),
            zero_points: draw(zero_count, zeros),
            signed,
        }
    }

    fn constant(count: usize, depth: usize, byte: u8, zero: u8, signed: bool) -> Lines {
        Lines { count, depth, bytes: vec![byte; count * depth], zero_points: vec![zero], signed }
    }

    fn at(&self, line: usize, index: usize) -> i32 {
        let zero = self.zero_points[line % self.zero_points.len()];
        level(self.bytes[line * self.depth + index], self.signed) - level(zero, self.signed)
    }

    fn rows(&self) -> QuantizedMatrix<'_> {
        let matrix = MatRef::row_major(&self.bytes, self.count, self.depth);
        QuantizedMatrix { matrix, zero_points: &self.zero_points, signed: self.signed }
    }

    fn pack(&self, pool: &ThreadPool) -> Vec<i32> {
        let mut packed = vec![-1; int8::packed_len(self.depth, self.count)];
        int8::pack(
            pool,
            QuantizedMatrix { matrix: self.rows().matrix.transposed(), ..self.rows() },
            &mut packed,
        );
        packed
    }
}

fn naive(a: &Lines, b: &Lines) -> Vec<i32> {
    let dot = |i, j| (0..a.depth).fold(0, |sum: i32, k| sum.wrapping_add(a.at(i, k) * b.at(j, k)));
    (0..a.count * b.count).map(|at| dot(at / b.count, at % b.count)).collect()
}

#[track_caller]
fn check_sums(a: &Lines, b: &Lines) {
    let expected = naive(a, b);
    at_every_level(|pool| {
        let mut sums = vec![7; expected.len()];
        int8::gemm(
            pool,
            a.rows(),
            PackedRef::new(&b.pack(pool), b.depth, b.count),
            Output::Sums(&mut sums),
        );
        assert!(sums == expected, "wrong sums for {} x {} x {}", a.count, a.depth, b.count);
    });
}

#[test]
fn sums_are_exact() {
    let mut random = Random::new(1);
    for _ in 0..500 {
        let (m, k, n) =
            (random.below(27), random.below(42) + 130 * random.below(2), random.below(50));
        check_sums(&Lines::random(&mut random, m, k), &Lines::random(&mut random, n, k));
    }
    for (m, k, n) in [(301, 70, 90), (5, 1100, 170), (1, 900, 700), (100, 1500, 17)] {
        check_sums(&Lines::random(&mut random, m, k), &Lines::random(&mut random, n, k));
    }
}

#[test]
fn the_largest_levels_do_not_saturate() {
    for weight in [-128i8, -65, -64, -33, -32, -3, -2, 2, 3, 8, 9, 32, 33, 64, 65, 127] {
        for (byte, signed) in [(255, false), (127, true), (128, true)] {
            let b = Lines::constant(17, 280, weight as u8, 0, true);
            check_sums(&Lines::constant(7, 280, byte, 0, signed), &b);
        }
    }
}

#[test]
fn sums_wrap_at_32_bits() {
    check_sums(
        &Lines::constant(3, 70_000, 255, 0, false),
        &Lines::constant(2, 70_000, 0, 255, false),
    );
}

/// Convolves `x`, whose lines are pixels, with the filters that are the lines of `w`. Gives whether
/// they were transformed at any level.
#[track_caller]
fn check_convolution(windows: &Windows, groups: usize, x: &Lines, w: &Lines) -> bool {
    let shape = FilterShape {
        groups,
        group_filters: w.count / groups,
        taps: windows.taps(),
        group_channels: x.depth / groups,
    };
    let mut expected = Vec::new();
    for sources in (0..windows.output_pixels()).map(|pixel| naive_window(windows, pixel).0) {
        expected.extend((0..w.count).map(|filter| {
            let (width, mut sum) = (shape.group_channels, 0);
            for (tap, pixel) in sources.iter().enumerate() {
                let Some(pixel) = *pixel else { continue };
                let first = filter / shape.group_filters * width;
                sum += (0..width)
                    .map(|at| x.at(pixel, first + at) * w.at(filter, tap * width + at))
                    .sum::<i32>();
            }
            sum
        }));
    }
    let (image, mut was_transformed) =
        (Image { values: &x.bytes, zero_point: x.zero_points[0], signed: x.signed }, false);
    at_every_level(|pool| {
        let mut packed = vec![-1; int8::packed_filters_len(shape)];
        int8::pack_filters(pool, shape, w.rows(), &mut packed);
        if int8::gains_from_transform((shape, &packed), windows) {
            let direct = std::mem::replace(
                &mut packed,
                vec![-1; int8::transformed_filters_len(shape).unwrap()],
            );
            int8::transform_filters(pool, (shape, &direct), &mut packed);
            was_transformed = true;
        }
        let mut sums = vec![7; expected.len()];
        int8::convolve(pool, windows, (shape, &packed), image, Output::Sums(&mut sums));
        assert!(sums == expected, "wrong sums for {shape:?} on {windows:?}");
    });
    was_transformed
}

fn random_image(random: &mut Random, windows: &Windows, channels: usize) -> Lines {
    let image = Lines::random(random, windows.input_pixels(), channels);
    Lines { zero_points: vec![[0, 255, 127, 128, 9][random.below(5)]], ..image }
}

#[test]
fn convolutions_are_exact() {
    let random = &mut Random::new(5);
    for _ in 0..80 {
        let windows = random_windows(random, 60);
        let (groups, channels, filters) = match random.below(3) {
            0 => (2 + random.below(100), 1, 1),
            _ => (1 + random.below(3), 1 + random.below(9), 1 + random.below(20)),
        };
        let x = random_image(random, &windows, groups * channels);
        check_convolution(
            &windows,
            groups,
            &x,
            &Lines::random(random, groups * filters, windows.taps() * channels),
        );
    }
}

fn three_by_three(input: usize, pad_before: usize, pad_after: usize) -> Axis {
    let output = input + pad_before + pad_after - 2;
    Axis { input, output, kernel: 3, stride: 1, dilation: 1, pad_before, pad_after }
}

#[test]
fn winograd_s_method_is_exact_or_not_used() {
    let (random, mut transformed) = (&mut Random::new(6), 0);
    for _ in 0..12 {
        let axes = [(); 2]
            .map(|()| three_by_three(12 + random.below(9), random.below(4), random.below(3)));
        let (windows, channels) =
            (Windows { batch: 1 + random.below(2), axes: axes.into() }, 32 + random.below(20));
        let (x, filters) = (random_image(random, &windows, channels), 1 + random.below(80));
        transformed += usize::from(check_convolution(
            &windows,
            1,
            &x,
            &Lines::random(random, filters, 9 * channels),
        ));
    }
    // Each sum is 9 x 255 x 255 for each channel, which has 26 bits up to 57 channels.
    let windows = Windows { batch: 1, axes: vec![three_by_three(16, 1, 1); 2] };
    for (channels, zero) in [(57, 0), (57, 255), (58, 0), (58, 255)] {
        let x = Lines::constant(256, channels, 255 - zero, zero, false);
        let is_used =
            check_convolution(&windows, 1, &x, &Lines::constant(3, 9 * channels, 255, 0, false));
        assert_eq!(is_used, channels == 57 && transformed > 0);
    }
}

#[test]
fn pooled_levels_are_the_largest_in_their_windows() {
    let random = &mut Random::new(7);
    for _ in 0..40 {
        let (windows, channels) = (random_windows(random, 40), 1 + random.below(70));
        let x = random_image(random, &windows, channels);
        at_every_level(|pool| {
            let mut out = vec![7; windows.output_pixels() * channels];
            int8::max_pool(pool, &windows, channels, (&x.bytes, x.signed), &mut out);
            for (pixel, found) in out.chunks(channels).enumerate() {
                let sources = naive_window(&windows, pixel).0;
                for (channel, &found) in found.iter().enumerate() {
                    let levels = sources
                        .iter()
                        .flatten()
                        .map(|at| level(x.bytes[at * channels + channel], x.signed));
                    assert_eq!(
                        level(found, x.signed),
                        levels.fold(if x.signed { -128 } else { 0 }, i32::max)
                    );
                }
            }
        });
    }
}

#[test]
fn the_epilogue_follows_the_scales() {
    let mut random = Random::new(2);
    for (m, k, n, scales) in
        [(7, 33, 40, 40), (20, 600, 150, 150), (4, 5, 19, 1), (2, 0, 3, 3), (30, 9, 32, 32)]
    {
        let (a, b) = (Lines::random(&mut random, m, k), Lines::random(&mut random, n, k));
        let [scales, bias, residual] = [scales, n, m * n].map(|len| random.floats(len, 1.0));
        let offsets: Vec<i32> = (0..n).map(|_| random.below(999) as i32 - 500).collect();
        let alpha = if m % 2 == 0 { 1.0 } else { 0.3 };
        let finish = |(at, sum): (usize, i32)| {
            ((sum + offsets[at % n]) as f32 * scales[at % scales.len()] * alpha
                + bias[at % n]
                + residual[at])
                .max(0.0)
        };
        let expected: Vec<f32> = naive(&a, &b).into_iter().enumerate().map(finish).collect();
        let activation = Some(Activation::Relu);
        let epilogue = Epilogue { alpha, bias: Some(&bias), residual: Some(&residual), activation };
        at_every_level(|pool| {
            let (packed, mut out) = (b.pack(pool), vec![f32::NAN; m * n]);
            let (b, scales) = (PackedRef::new(&packed, k, n), &scales[..]);
            let rescale = Rescale { offsets: Some(&offsets), scales, epilogue };
            int8::gemm(pool, a.rows(), b, Output::Reals(rescale, &mut out));
            assert_eq!(out, expected);

            let levels = Quantization { scale: 99.0, zero_point: 9, signed: true };
            let [mut fused, mut apart] = [0, 1].map(|fill| vec![fill; m * n]);
            int8::gemm(pool, a.rows(), b, Output::Quantized(rescale, levels, &mut fused));
            levels.quantize(pool, &expected, &mut apart);
            assert_eq!(fused, apart);
        });
    }
}

#[test]
fn the_range_includes_zero_and_keeps_nan() {
    let mut values = Random::new(3).floats(200_001, 1.0);
    (values[70], values[200_000]) = (-3.0, 2.0);
    at_every_level(|pool| {
        assert_eq!(int8::range(pool, &values), (-3.0, 2.0));
        assert_eq!(int8::range(pool, &[1.0, 2.0]), (0.0, 2.0));
        assert_eq!(int8::range(pool, &[-1.0, f32::NEG_INFINITY]), (f32::NEG_INFINITY, 0.0));
        assert_eq!(int8::range(pool, &[]), (0.0, 0.0));
        for nan in [f32::NAN, -f32::NAN] {
            let (low, high) = int8::range(pool, &[1.0, nan, -1.0]);
            assert!((high - low).is_nan());
        }
    });
}

#[test]
fn conversions_round_ties_to_even_and_saturate() {
    let mut values = Random::new(4).floats(70_001, 100.0);
    values.extend((-600..600).map(|quarters| quarters as f32 / 4.0));
    // Next to a tie, multiplying by the reciprocal can round another way than dividing.
    for tie in (-260..260).map(|step| (step as f32 + 0.5) * 0.37) {
        for near in [tie.next_down(), tie, tie.next_up()] {
            values.extend([near, f32::NAN, f32::INFINITY, -1e20].into_iter().chain([0.0; 63]));
        }
    }
    values.extend([f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 1e20, -1e20]);
    let cases = [(0.5, 3, false), (0.37, 0xf1, true), (0.5, 255, false), (1e-40, 7, false)];
    for (scale, zero_point, signed) in cases {
        let (zero, low) = (level(zero_point, signed) as f32, if signed { -128.0 } else { 0.0 });
        let nearest = |x: &f32| ((x / scale).round_ties_even() + zero).max(low).min(low + 255.0);
        let expected: Vec<f32> = values.iter().map(nearest).collect();
        let levels = Quantization { scale, zero_point, signed };
        at_every_level(|pool| {
            let (mut bytes, mut back) = (vec![0; values.len()], vec![0.0; values.len()]);
            levels.quantize(pool, &values, &mut bytes);
            levels.dequantize(pool, &bytes, &mut back);
            for ((&byte, back), expected) in bytes.iter().zip(back).zip(&expected) {
                assert_eq!(
                    (level(byte, signed) as f32, back),
                    (*expected, (expected - zero) * scale)
                );
            }
        });
    }
}
