//! Matrix products against sums in `f64`, and against each other bit for bit.

use inferry_kernels::gemm::{
    Epilogue, MatRef, PackedRef, Product, gemm, gemm_f64, gemm_packed, gemm_packed_many, pack,
    packed_len,
};
use inferry_kernels::{Activation, ThreadPool, map_in_place};

use crate::sampling::{Random, assert_near, at_every_level};

/// A matrix with random strides, whose data ends at its last element.
struct Matrix {
    data: Vec<f32>,
    shape: [usize; 2],
    strides: [usize; 2],
}

impl Matrix {
    fn random(random: &mut Random, rows: usize, cols: usize) -> Self {
        let layouts =
            [[cols, 1], [cols + 3, 1], [1, rows], [1, rows + 1], [2 * cols + 1, 2], [0, 1], [1, 0]];
        let strides = layouts[random.below(layouts.len())];
        let len = if rows * cols == 0 {
            0
        } else {
            (rows - 1) * strides[0] + (cols - 1) * strides[1] + 1
        };
        Self { data: random.floats(len, 1.0), shape: [rows, cols], strides }
    }

    fn at(&self, row: usize, col: usize) -> f32 {
        self.data[row * self.strides[0] + col * self.strides[1]]
    }

    fn view_of<'a, T>(&self, data: &'a [T]) -> MatRef<'a, T> {
        MatRef::strided(data, self.shape[0], self.shape[1], self.strides[0], self.strides[1])
    }

    fn view(&self) -> MatRef<'_, f32> {
        self.view_of(&self.data)
    }

    fn packed(&self, pool: &ThreadPool) -> Vec<f32> {
        written(packed_len(self.shape[0], self.shape[1]), |out| pack(pool, self.view(), out))
    }
}

fn naive(a: &Matrix, b: &Matrix) -> Vec<f64> {
    let ([m, k], n) = (a.shape, b.shape[1]);
    let dot = |i, j| (0..k).map(|p| f64::from(a.at(i, p)) * f64::from(b.at(p, j))).sum();
    (0..m * n).map(|at| dot(at / n, at % n)).collect()
}

/// What `write` leaves in a buffer that starts as NaN, having touched nothing around it.
fn written(len: usize, write: impl FnOnce(&mut [f32])) -> Vec<f32> {
    let mut buffer = vec![7.0; len + 34];
    buffer[17..17 + len].fill(f32::NAN);
    write(&mut buffer[17..17 + len]);
    assert!(buffer[..17].iter().chain(&buffer[17 + len..]).all(|&guard| guard == 7.0));
    buffer[17..17 + len].to_vec()
}

fn bits(values: &[f32]) -> Vec<u32> {
    values.iter().map(|value| value.to_bits()).collect()
}

/// Sizes on both sides of each tile, block and task boundary.
fn awkward_sizes(random: &mut Random) -> (usize, usize, usize) {
    const M: [usize; 14] = [0, 1, 1, 2, 3, 4, 5, 6, 7, 12, 13, 49, 145, 590];
    const K: [usize; 13] = [0, 1, 2, 3, 7, 32, 193, 384, 512, 513, 768, 769, 1540];
    const N: [usize; 13] = [0, 1, 1, 3, 15, 16, 17, 48, 64, 65, 130, 275, 1601];
    loop {
        let (m, k, n) =
            (M[random.below(M.len())], K[random.below(K.len())], N[random.below(N.len())]);
        if m * k * n < 700_000 {
            return (m, k, n);
        }
    }
}

#[test]
fn products_match_the_formula() {
    let random = &mut Random::new(1);
    for _ in 0..300 {
        let (m, k, n) = awkward_sizes(random);
        let (a, b) = (Matrix::random(random, m, k), Matrix::random(random, k, n));
        let (bias, residual) = (random.floats(n, 1.0), random.floats(m * n, 1.0));
        let epilogue = Epilogue {
            alpha: [1.0, -0.5][random.below(2)],
            bias: (random.below(2) == 0).then_some(&bias),
            residual: (random.below(2) == 0).then_some(&residual),
            activation: (random.below(3) == 0).then_some(Activation::Relu),
        };
        let sums = naive(&a, &b);
        at_every_level(|pool| {
            let packed = b.packed(pool);
            let packed = PackedRef::new(&packed, k, n);
            let found = written(m * n, |out| gemm_packed(pool, a.view(), packed, &epilogue, out));
            for (at, (&found, sum)) in found.iter().zip(&sums).enumerate() {
                let terms = epilogue.bias.map_or(0.0, |bias| f64::from(bias[at % n]))
                    + epilogue.residual.map_or(0.0, |residual| f64::from(residual[at]));
                let linear = f64::from(epilogue.alpha) * sum + terms;
                let expected = if epilogue.activation.is_some() { linear.max(0.0) } else { linear };
                // Repeated columns make rounding errors add up instead of cancelling.
                assert_near(found, expected, 2e-7 * (k + 2) as f64 + 1e-5 * sum.abs());
            }
            let unpacked = written(m * n, |out| gemm(pool, a.view(), b.view(), &epilogue, out));
            assert_eq!(bits(&unpacked), bits(&found), "{m} x {k} x {n}");
        });
    }
}

#[test]
fn a_row_does_not_depend_on_its_batch_or_the_threads() {
    let random = &mut Random::new(2);
    let (gelu, clip) = (Some(Activation::Gelu), Some(Activation::Clip { min: -0.5, max: 1.0 }));
    for (m, k, n, alpha, activation) in [
        (301, 801, 147, 0.3, gelu),
        (20, 400, 1601, 0.3, gelu),
        (700, 90, 5, 0.3, gelu),
        (203, 37, 40, 1.0, gelu),
        (203, 96, 24, 1.0, clip),
    ] {
        let (a, b) = (random.floats(m * k, 1.0), Matrix::random(random, k, n));
        let bias = random.floats(n, 1.0);
        let epilogue = Epilogue { alpha, bias: Some(&bias), residual: None, activation };
        at_every_level(|pool| {
            let packed = b.packed(pool);
            let product = |pool, first: usize, rows: usize| {
                let a = MatRef::row_major(&a[first * k..], rows, k);
                let b = PackedRef::new(&packed, k, n);
                bits(&written(rows * n, |out| gemm_packed(pool, a, b, &epilogue, out)))
            };
            let (whole, serial) = (product(pool, 0, m), ThreadPool::serial());
            for rows in 1..15 {
                let first = random.below(m - rows);
                assert_eq!(product(&serial, first, rows), whole[first * n..][..rows * n]);
            }
        });
    }
}

#[test]
fn a_fused_activation_equals_a_separate_one() {
    use Activation::{Clip, Gelu, GeluTanh, HardSwish, Relu, Sigmoid, Silu, Tanh};
    let random = &mut Random::new(3);
    let (a, b) = (Matrix::random(random, 11, 390), Matrix::random(random, 390, 85));
    let clip = Clip { min: -1.0, max: 2.0 };
    at_every_level(|pool| {
        let product = |activation| {
            let epilogue = Epilogue { activation, ..Epilogue::default() };
            written(11 * 85, |out| gemm(pool, a.view(), b.view(), &epilogue, out))
        };
        for activation in [Relu, Gelu, GeluTanh, Silu, Sigmoid, Tanh, HardSwish, clip] {
            let mut expected = product(None);
            map_in_place(pool, activation.into(), &mut expected);
            assert_eq!(bits(&product(Some(activation))), bits(&expected), "{activation:?}");
        }
    });
}

#[test]
fn products_that_share_rows_equal_separate_ones() {
    let random = &mut Random::new(4);
    for (m, k, widths) in
        [(13, 384, [384, 384, 384]), (150, 50, [70, 0, 33]), (1, 900, [5, 200, 1])]
    {
        let a = Matrix::random(random, m, k);
        let weights = widths.map(|n| Matrix::random(random, k, n));
        let biases = widths.map(|n| random.floats(n, 1.0));
        at_every_level(|pool| {
            let packed = weights.each_ref().map(|b| b.packed(pool));
            let b = |i: usize| PackedRef::new(&packed[i], k, widths[i]);
            let epilogue = |i: usize| Epilogue { bias: Some(&biases[i]), ..Epilogue::default() };
            let mut outs = widths.map(|n| vec![f32::NAN; m * n]);
            let products = outs.iter_mut().enumerate();
            let products = products.map(|(i, out)| Product::new(b(i), &epilogue(i), out));
            gemm_packed_many(pool, a.view(), &mut products.collect::<Vec<_>>());
            for (i, found) in outs.iter().enumerate() {
                let alone = |out: &mut [f32]| gemm_packed(pool, a.view(), b(i), &epilogue(i), out);
                assert_eq!(*found, written(found.len(), alone));
            }
        });
    }
}

#[test]
fn doubles_match_the_formula() {
    let random = &mut Random::new(5);
    for _ in 0..40 {
        let (m, k, n) = awkward_sizes(random);
        let (a, b) = (Matrix::random(random, m, k), Matrix::random(random, k, n));
        let [wide_a, wide_b] =
            [&a, &b].map(|x| x.data.iter().map(|&x| f64::from(x)).collect::<Vec<_>>());
        let mut out = vec![f64::NAN; m * n];
        gemm_f64(a.view_of(&wide_a), b.view_of(&wide_b), &mut out);
        assert!(out.iter().zip(naive(&a, &b)).all(|(found, sum)| (found - sum).abs() < 1e-10));
    }
}

#[test]
#[should_panic(expected = "overruns")]
fn a_stride_that_wraps_around_is_refused() {
    MatRef::strided(&[0.0; 4], 3, 1, usize::MAX / 2 + 1, 1);
}

#[test]
#[should_panic(expected = "the output must hold 2 x 2")]
fn a_short_output_is_refused() {
    let a = MatRef::row_major(&[0.0; 4], 2, 2);
    gemm(&ThreadPool::serial(), a, a, &Epilogue::default(), &mut [0.0; 3]);
}
