//! 8-bit products against plain sums, and conversions against their formulas.

use inferry_kernels::gemm::{Epilogue, MatRef};
use inferry_kernels::int8::{self, Output, PackedRef, Quantization, QuantizedMatrix, Rescale};
use inferry_kernels::{Activation, ThreadPool};

use crate::sampling::{Random, at_every_level};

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
    /// Weights are often on either side of what 16-bit sums of two or of four can hold.
    fn random(random: &mut Random, count: usize, depth: usize) -> Lines {
        let signed = random.below(2) == 0;
        let any: Vec<i8> = (i8::MIN..=i8::MAX).collect();
        let palettes: [&[i8]; 8] = [
            &any,
            &[-128, 127, -1, 0],
            &[-1],
            &[64, -64],
            &[64, 65, -64, -65],
            &[32, -32],
            &[32, 32, 32, 33, -32, -33],
            &any[88..169],
        ];
        let (palette, zeros) = (palettes[random.below(8)], [&any[..], &[0]][random.below(2)]);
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
        let (m, k, n) = (random.below(27), random.below(42), random.below(50));
        check_sums(&Lines::random(&mut random, m, k), &Lines::random(&mut random, n, k));
    }
    for (m, k, n) in [(301, 70, 90), (5, 1100, 170), (1, 900, 700), (100, 1500, 17)] {
        check_sums(&Lines::random(&mut random, m, k), &Lines::random(&mut random, n, k));
    }
}

#[test]
fn the_largest_levels_do_not_saturate() {
    for weight in [-128i8, -65, -64, -33, -32, 32, 33, 64, 65, 127] {
        for (byte, signed) in [(255, false), (127, true), (128, true)] {
            let b = Lines::constant(17, 24, weight as u8, 0, true);
            check_sums(&Lines::constant(7, 24, byte, 0, signed), &b);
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
    values.extend([f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 1e20, -1e20]);
    for (scale, zero_point, signed) in [(0.5, 3, false), (0.37, 0xf1, true), (0.5, 255, false)] {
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
