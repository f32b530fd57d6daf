//! Matrix products with a fused epilogue.
//!
//! [`pack`] constant weights once and call [`gemm_packed`]; [`gemm`] takes any two matrices. On a
//! given instruction set, a row of the result has the same bits whichever of them computes it,
//! whatever the other rows, the strides and the number of threads.
//!
//! Weights may also stay in a compact [`Format`]. They then give the same bits as their float32
//! values would, unless they [round the activations](Blocks::rounds_activations).

mod block;
mod compact;
mod edge;
mod few_rows;
mod grid;
mod indirect;
mod matrix;
mod pack;
mod small;
mod tile;
mod untuned;
mod weights;

use std::marker::PhantomData;

pub(crate) use block::{Region, Rhs, blocks};
pub use compact::{
    BlockWeights, Blocks, CompactRef, Format, SCALED_COLUMNS, are_bfloat16, choose_scales,
    pack_blocks, pack_halves,
};
pub(crate) use grid::{Grid, part, task_count};
pub(crate) use indirect::{Indirect, Piece};
pub use matrix::MatRef;
pub(crate) use matrix::fits;
pub(crate) use pack::PANEL;
pub use pack::{PackedRef, pack, packed_len};
pub(crate) use tile::TILE_ROWS;
pub use untuned::gemm_f64;
pub use weights::Weights;

use self::compact::{RoundedRows, multiply_rounded};
use crate::ThreadPool;
use crate::pool::SharedMut;
use crate::simd::{Level, dispatch};
use crate::unary::Activation;

/// Most rows in a task on packed weights, which each such band of rows fetches anew.
const PACKED_TASK_ROWS: usize = 312;

/// Each task waits for its first block of B and reads all its rows of A, so few wide ones are best.
const TASKS_PER_THREAD: usize = 4;

/// Most rows in a task that has to pack B itself, and spreads that cost over them.
const PLAIN_TASK_ROWS: usize = 576;

/// Turns a product into `activation(alpha * product + bias + residual)` while it is in cache.
#[derive(Clone, Copy, Debug)]
pub struct Epilogue<'a> {
    /// Scales the product. One by default.
    pub alpha: f32,
    /// One value for each column.
    pub bias: Option<&'a [f32]>,
    /// One value for each output, row-major.
    pub residual: Option<&'a [f32]>,
    /// Applied last.
    pub activation: Option<Activation>,
}

impl Default for Epilogue<'_> {
    fn default() -> Self {
        Self { alpha: 1.0, bias: None, residual: None, activation: None }
    }
}

impl<'a> Epilogue<'a> {
    /// A bias and limits that a kernel can apply in its registers, and what is left to do after them.
    pub(crate) fn split(self) -> (Option<&'a [f32]>, [f32; 2], Self) {
        let open = [f32::NEG_INFINITY, f32::INFINITY];
        if self.alpha != 1.0 {
            return (None, open, self);
        }
        match self.activation.and_then(Activation::limits).filter(|_| self.residual.is_none()) {
            Some(limits) => (self.bias, limits, Self::default()),
            None => (self.bias, open, Self { bias: None, ..self }),
        }
    }

    /// Finishes the `sums` from position `at` of a result with `n` columns: whole rows, or a part of one.
    pub(crate) fn apply(&self, level: Level, n: usize, at: usize, sums: &mut [f32]) {
        #[inline(always)]
        fn add(sums: &mut [f32], terms: &[f32]) {
            for (sum, term) in sums.iter_mut().zip(terms) {
                *sum += term;
            }
        }
        dispatch!(level, _simd => {
            if self.alpha != 1.0 {
                sums.iter_mut().for_each(|sum| *sum *= self.alpha);
            }
            if let Some(bias) = self.bias.map(|bias| &bias[at % n..]) {
                for row in sums.chunks_mut(n) {
                    add(row, bias);
                }
            }
            if let Some(residual) = self.residual {
                add(sums, &residual[at..]);
            }
        });
        if let Some(activation) = self.activation {
            activation.apply_slice(level, sums);
        }
    }

    pub(crate) fn check(&self, m: usize, n: usize) {
        assert!(self.bias.is_none_or(|bias| bias.len() == n), "the bias must hold {n} values");
        let matches = |residual: &[f32]| Some(residual.len()) == m.checked_mul(n);
        assert!(self.residual.is_none_or(matches), "the residual must hold {m} x {n} values");
    }
}

/// One of the products of [`gemm_packed_many`]: its weights, its epilogue and its output.
pub struct Product<'a> {
    b: Rhs<'a>,
    epilogue: Epilogue<'a>,
    out: SharedMut<f32>,
    out_len: usize,
    borrow: PhantomData<&'a mut [f32]>,
}

impl<'a> Product<'a> {
    /// A product with `b` that goes to the row-major `out`.
    pub fn new(b: impl Into<Weights<'a>>, epilogue: &Epilogue<'a>, out: &'a mut [f32]) -> Self {
        Self::with_rhs(b.into().into(), epilogue, out)
    }

    fn with_rhs(b: Rhs<'a>, epilogue: &Epilogue<'a>, out: &'a mut [f32]) -> Self {
        let out_len = out.len();
        Self { b, epilogue: *epilogue, out: SharedMut::new(out), out_len, borrow: PhantomData }
    }

    /// The weights, if they meet rounded activations.
    fn rounding(&self) -> Option<(CompactRef<'a>, Blocks)> {
        let Rhs::Compact(b) = self.b else { return None };
        Some((b, b.rounding_blocks()?))
    }

    fn padded_cols(&self) -> usize {
        self.b.shape().1.next_multiple_of(PANEL)
    }
}

/// Writes `epilogue(a * b)` into the row-major `out`, whose old values are ignored.
///
/// # Panics
/// If the sizes of `a`, `b`, the epilogue and `out` disagree.
pub fn gemm_packed<'b>(
    pool: &ThreadPool,
    a: MatRef<'_, f32>,
    b: impl Into<Weights<'b>>,
    epilogue: &Epilogue<'_>,
    out: &mut [f32],
) {
    gemm_packed_many(pool, a, &mut [Product::new(b.into(), epilogue, out)]);
}

/// Like [`gemm_packed`] for several weights that share `a`, with one dispatch to the threads.
///
/// # Panics
/// If the sizes of any product disagree.
pub fn gemm_packed_many(pool: &ThreadPool, a: MatRef<'_, f32>, products: &mut [Product<'_>]) {
    multiply(pool, a, products, PACKED_TASK_ROWS);
}

/// Like [`gemm_packed`] for a `b` that is not packed.
///
/// # Panics
/// If the sizes of `a`, `b`, the epilogue and `out` disagree.
pub fn gemm(
    pool: &ThreadPool,
    a: MatRef<'_, f32>,
    b: MatRef<'_, f32>,
    epilogue: &Epilogue<'_>,
    out: &mut [f32],
) {
    // A single column would fill one lane in sixteen. Its transpose has the same memory layout.
    let flip = b.cols() == 1 && a.cols() == b.rows() && epilogue.bias.is_none();
    let (a, b) = if flip { (b.transposed(), a.transposed()) } else { (a, b) };
    multiply(pool, a, &mut [Product::with_rhs(Rhs::Plain(b), epilogue, out)], PLAIN_TASK_ROWS);
}

/// Runs the products as one, with their columns side by side.
fn multiply(pool: &ThreadPool, a: MatRef<'_, f32>, products: &mut [Product<'_>], max_rows: usize) {
    let (m, k, products) = (a.rows(), a.cols(), &*products);
    for product in products {
        check_sizes((m, k), product.b.shape(), product.out_len);
        product.epilogue.check(m, product.b.shape().1);
    }
    if products.iter().all(|product| product.out_len == 0) {
        return;
    }
    let level = crate::simd::level();
    let all_cols = products.iter().map(Product::padded_cols).sum();
    let (threads, sizes) = (pool.threads(), (m, k, all_cols));
    let grid = Grid::streaming(threads, sizes)
        .filter(|_| matches!(products[0].b, Rhs::Compact(_)))
        .unwrap_or_else(|| Grid::with_limit(threads, sizes, max_rows, TASKS_PER_THREAD));
    let compute = |task, rounded: Option<RoundedRows<'_>>| {
        let (rows, cols) = grid.task(task);
        let mut first_col = 0;
        for product in products {
            let n = product.b.shape().1;
            let residual = product.epilogue.residual.map(|all| &all[rows.start * n..rows.end * n]);
            let region = Region {
                a: a.slice(rows.clone(), 0..k),
                b: product.b,
                cols: cols.start.saturating_sub(first_col)
                    ..n.min(cols.end.saturating_sub(first_col)),
                epilogue: Epilogue { residual, ..product.epilogue },
                out: product.out.ptr().wrapping_add(rows.start * n),
                out_stride: n,
            };
            // SAFETY: each output holds `m * n` values, is borrowed mutably through `products`,
            // and the grid gives each of its values to one task.
            unsafe {
                match rounded.zip(product.rounding()) {
                    Some((a, b)) => multiply_rounded(level, &region, a.slice(&rows), b),
                    None => region.compute(level),
                }
            }
            first_col += product.padded_cols();
        }
    };
    let bits = products.iter().filter_map(|product| Some(product.rounding()?.1.bits)).max();
    if let Some(bits) = bits {
        RoundedRows::with(pool, level, a, bits == 8, |a| {
            pool.run(grid.tasks(), |task| compute(task, Some(a)));
        });
    } else {
        pool.run(grid.tasks(), |task| compute(task, None));
    }
}

fn check_sizes((m, k): (usize, usize), (b_rows, n): (usize, usize), out_len: usize) {
    assert_eq!(k, b_rows, "cannot multiply {m} x {k} by {b_rows} x {n}");
    assert_eq!(Some(out_len), m.checked_mul(n), "the output must hold {m} x {n} values");
}
