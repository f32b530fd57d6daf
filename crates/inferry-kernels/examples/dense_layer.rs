//! A dense layer on plain slices.

use inferry_kernels::ThreadPool;
use inferry_kernels::gemm::{Epilogue, MatRef, PackedRef, gemm_packed, pack, packed_len};

fn main() {
    let pool = ThreadPool::new(2);
    let (inner, columns) = (2, 3);
    // Weights are packed once, and then serve any number of products.
    let mut packed = vec![0.0; packed_len(inner, columns)];
    pack(&pool, MatRef::row_major(&[1.0, 0.0, -1.0, 0.5, 2.0, 0.0], inner, columns), &mut packed);

    let epilogue = Epilogue { bias: Some(&[0.0, 0.0, 1.0]), ..Epilogue::default() };
    let (x, mut y) = (MatRef::row_major(&[1.0, 2.0], 1, inner), [0.0; 3]);
    gemm_packed(&pool, x, PackedRef::new(&packed, inner, columns), &epilogue, &mut y);
    println!("{y:?} with {}", inferry_kernels::simd::level().name());
}
