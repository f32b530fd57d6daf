//! Products with compact weights, against products with the floats that they stand for.

use half::{bf16, f16};
use inferry_kernels::gemm::{
    BlockWeights, Blocks, CompactRef, Epilogue, Format, MatRef, PackedRef, Weights, gemm_packed,
    pack, pack_blocks, pack_halves, packed_len,
};
use inferry_kernels::{Activation, ThreadPool};

use crate::sampling::{Random, at_every_level};

/// Packed weights, and their values row by row.
struct Case {
    words: Vec<u32>,
    format: Format,
    values: Vec<f32>,
    k: usize,
    n: usize,
}

impl Case {
    fn of_halves(format: Format, bits: &[u16], [k, n]: [usize; 2]) -> Case {
        let widen = |&bits: &u16| match format {
            Format::Float16 => f16::from_bits(bits).to_f32(),
            _ => bf16::from_bits(bits).to_f32(),
        };
        let mut words = vec![u32::MAX; format.packed_len(k, n)];
        pack_halves(&ThreadPool::serial(), MatRef::row_major(bits, k, n), &mut words);
        Case { words, format, values: bits.iter().map(widen).collect(), k, n }
    }

    fn of_blocks(random: &mut Random, rounds_activations: bool, [k, n]: [usize; 2]) -> Case {
        let (bits, size) = (2 << random.below(3), 16 << random.below(4));
        let [has_zero_points, has_half_scales] =
            [[false, false], [true, false], [false, true]][random.below(3)];
        let blocks = Blocks { bits, size, has_zero_points, has_half_scales, rounds_activations };
        let (per_column, format) = (k.div_ceil(size), Format::Blocks(blocks));
        // The extreme codes are those that could saturate a sum.
        let fill = [None, None, Some(0), Some(u8::MAX)][random.below(4)];
        let byte = |_| fill.unwrap_or_else(|| random.below(256) as u8);
        let codes = Vec::from_iter((0..n * per_column * size * bits / 8).map(byte));
        let mut scales = random.floats(n * per_column, 1.0);
        if has_half_scales {
            scales.iter_mut().for_each(|scale| *scale = bf16::from_f32(*scale).to_f32());
        }
        let count = if blocks.has_zero_points { scales.len() } else { 0 };
        let zero_points = Vec::from_iter((0..count).map(|_| random.below(2 << bits) as f32 / 2.0));
        let value = |at: usize| {
            let (row, col) = (at / n, at % n);
            let (block, bit) =
                (col * per_column + row / size, (col * per_column * size + row) * bits);
            let code = (usize::from(codes[bit / 8]) >> (bit % 8)) % (1 << bits);
            (code as f32 - zero_points.get(block).unwrap_or(&blocks.middle())) * scales[block]
        };
        let mut words = vec![u32::MAX; format.packed_len(k, n)];
        let weights = BlockWeights { codes: &codes, scales: &scales, zero_points: &zero_points };
        pack_blocks(&ThreadPool::serial(), weights, blocks, (k, n), &mut words);
        Case { words, format, values: (0..k * n).map(value).collect(), k, n }
    }

    fn weights(&self) -> Weights<'_> {
        CompactRef::new(&self.words, self.format, self.k, self.n).into()
    }
}

fn sizes(random: &mut Random) -> [usize; 3] {
    let mut pick = |sizes: &[usize]| sizes[random.below(sizes.len())];
    [
        pick(&[1, 1, 2, 3, 4, 8, 11, 13, 24, 50]),
        pick(&[0, 1, 16, 33, 128, 528, 1030]),
        pick(&[1, 16, 17, 48, 270]),
    ]
}

fn product(
    pool: &ThreadPool,
    a: MatRef<f32>,
    b: Weights,
    n: usize,
    epilogue: &Epilogue,
) -> Vec<f32> {
    let mut out = vec![f32::NAN; a.rows() * n];
    gemm_packed(pool, a, b, epilogue, &mut out);
    out
}

#[test]
fn every_half_is_widened_exactly() {
    let all = Vec::from_iter(0..=u16::MAX);
    at_every_level(|_| {
        for format in [Format::Float16, Format::BFloat16] {
            let (case, mut found) = (Case::of_halves(format, &all, [256; 2]), vec![0.0; all.len()]);
            case.weights().copy_columns(0..256, &mut found);
            for (found, expected) in found.iter().zip(&case.values) {
                assert!(
                    found.to_bits() == expected.to_bits() || found.is_nan() && expected.is_nan()
                );
            }
            assert!(case.weights().largest().is_nan());
        }
    });
}

#[test]
fn compact_weights_give_the_bits_of_their_floats() {
    let (pool, random) = (ThreadPool::new(2), &mut Random::new(1));
    for _ in 0..200 {
        let [m, k, n] = sizes(random);
        let floats = random.floats(k * n, 1.0).into_iter();
        let case = match random.below(4) {
            0 => Case::of_halves(
                Format::Float16,
                &Vec::from_iter(floats.map(|x| f16::from_f32(x).to_bits())),
                [k, n],
            ),
            1 => Case::of_halves(
                Format::BFloat16,
                &Vec::from_iter(floats.map(|x| bf16::from_f32(x).to_bits())),
                [k, n],
            ),
            _ => Case::of_blocks(random, false, [k, n]),
        };
        let mut packed = vec![0.0; packed_len(k, n)];
        pack(&pool, MatRef::row_major(&case.values, k, n), &mut packed);
        let [a, bias, residual] = [m * k, n, m * n].map(|len| random.floats(len, 1.0));
        let activation = [None, Some(Activation::Relu), Some(Activation::Gelu)][random.below(3)];
        let epilogue =
            Epilogue { alpha: 0.5, bias: Some(&bias), residual: Some(&residual), activation };
        let a = MatRef::strided(&a, m, k, [k, 1][n % 2], [1, m][n % 2]);
        at_every_level(|_| {
            let expected = product(&pool, a, PackedRef::new(&packed, k, n).into(), n, &epilogue);
            let found = product(&pool, a, case.weights(), n, &epilogue);
            assert!(found == expected, "{m} x {k} x {n}, {:?}", case.format);
        });
    }
}

#[test]
fn rounded_activations_are_within_half_a_step_and_ignore_other_rows() {
    let (pool, random) = (ThreadPool::new(2), &mut Random::new(2));
    for _ in 0..80 {
        let [m, k, n] = sizes(random);
        let (case, mut a) = (Case::of_blocks(random, true, [k, n]), random.floats(m * k, 1.0));
        let (mut steps, has_bytes) =
            (Vec::new(), matches!(case.format, Format::Blocks(Blocks { bits: 8, .. })));
        for group in a.chunks_mut(k.max(1)).flat_map(|row| row.chunks_mut(32)) {
            match random.below(8) {
                0 => group.fill(0.0),
                1 => group.fill(-1.0),
                2 => group.fill(1.0),
                3 => group[0] = 1e6,
                4 if m == 3 => group.iter_mut().for_each(|x| *x *= 1e32),
                4 => group.iter_mut().for_each(|x| *x *= 1e-38),
                _ => {}
            }
            let pairs = group.chunks(2).filter(|_| has_bytes).map(|pair| pair.iter().sum());
            let step =
                group.iter().copied().chain(pairs).fold(0f32, |max, x| max.max(x.abs())) / 127.0;
            steps.extend(group.iter().map(|_| f64::from(step)));
        }
        let bias = random.floats(n, 1.0);
        let epilogue = Epilogue { bias: Some(&bias), ..Epilogue::default() };
        let reference = Vec::from_iter((0..m * n).map(|at| {
            let terms = (0..k).map(|p| (at / n * k + p, f64::from(case.values[p * n + at % n])));
            terms.fold((f64::from(bias[at % n]), 1e-5), |(sum, error), (p, weight)| {
                (sum + f64::from(a[p]) * weight, error + 0.51 * steps[p] * weight.abs())
            })
        }));
        at_every_level(|_| {
            let found = product(&pool, MatRef::row_major(&a, m, k), case.weights(), n, &epilogue);
            for (&found, (expected, error)) in found.iter().zip(&reference) {
                assert!(
                    (f64::from(found) - expected).abs() <= *error,
                    "{k} x {n}, {:?}",
                    case.format
                );
            }
            let last = MatRef::row_major(&a[(m - 1) * k..], 1, k);
            assert!(product(&pool, last, case.weights(), n, &epilogue) == found[(m - 1) * n..]);
        });
    }
}

#[test]
fn a_value_that_is_not_finite_spoils_only_its_row() {
    let random = &mut Random::new(3);
    for value in [f32::NAN, f32::INFINITY] {
        let (case, mut a) = (Case::of_blocks(random, true, [64, 4]), random.floats(2 * 64, 1.0));
        a[40] = value;
        at_every_level(|_| {
            let a = MatRef::row_major(&a, 2, 64);
            let found = product(&ThreadPool::serial(), a, case.weights(), 4, &Epilogue::default());
            assert_eq!(
                Vec::from_iter(found.iter().map(|x| x.is_finite())),
                [[false; 4], [true; 4]].concat()
            );
        });
    }
}
