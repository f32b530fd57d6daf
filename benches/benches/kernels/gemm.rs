//! Matrix products at the sizes of transformer layers.

use criterion::{BenchmarkId, Criterion, Throughput};
use inferry_benches::Buffer;
use inferry_kernels::ThreadPool;
use inferry_kernels::gemm::{Epilogue, MatRef, PackedRef, gemm, gemm_packed, pack, packed_len};
use ndarray::linalg::general_mat_mul;
use ndarray::{ArrayView2, ArrayViewMut2};

use crate::THREADS;

/// 96 MiB of weights, which no cache holds. A model too reads each weight only once a run.
const WEIGHTS_LEN: usize = 24 << 20;

pub(crate) fn many_rows(criterion: &mut Criterion) {
    for (k, n) in [(384, 384), (384, 1536), (1536, 384), (1536, 1536), (768, 3072), (3072, 768)] {
        compare(criterion, 864, k, n);
    }
}

pub(crate) fn few_rows(criterion: &mut Criterion) {
    for (k, n) in [(384, 1536), (3072, 768)] {
        for m in [1, 4, 13, 32] {
            compare(criterion, m, k, n);
        }
    }
}

fn compare(criterion: &mut Criterion, m: usize, k: usize, n: usize) {
    let mut group = criterion.benchmark_group(format!("gemm/{m}x{k}x{n}"));
    group.throughput(Throughput::Elements((2 * m * k * n) as u64));
    let (a, mut out) = (Buffer::noise(m * k), Buffer::noise(m * n));
    let copies = WEIGHTS_LEN / (k * n);
    let plain = Buffer::noise(copies * k * n);
    let mut packed = Buffer::noise(copies * packed_len(k, n));
    let targets = packed.values_mut().chunks_exact_mut(packed_len(k, n));
    for (b, target) in plain.values().chunks_exact(k * n).zip(targets) {
        pack(&ThreadPool::serial(), MatRef::row_major(b, k, n), target);
    }
    let mut plain = plain.values().chunks_exact(k * n).cycle();
    let mut packed = packed.values().chunks_exact(packed_len(k, n)).cycle();

    let (rows, epilogue) = (MatRef::row_major(a.values(), m, k), Epilogue::default());
    for threads in THREADS {
        let pool = ThreadPool::new(threads);
        group.bench_function(BenchmarkId::new("packed", threads), |bencher| {
            bencher.iter(|| {
                let b = PackedRef::new(packed.next().unwrap(), k, n);
                gemm_packed(&pool, rows, b, &epilogue, out.values_mut());
            });
        });
    }
    group.bench_function("unpacked/1", |bencher| {
        bencher.iter(|| {
            let b = MatRef::row_major(plain.next().unwrap(), k, n);
            gemm(&ThreadPool::serial(), rows, b, &epilogue, out.values_mut());
        });
    });
    // `ndarray` is the safe way to call `matrixmultiply`.
    let a = ArrayView2::from_shape((m, k), a.values()).unwrap();
    let mut out = ArrayViewMut2::from_shape((m, n), out.values_mut()).unwrap();
    group.bench_function("matrixmultiply/1", |bencher| {
        bencher.iter(|| {
            let b = ArrayView2::from_shape((k, n), plain.next().unwrap()).unwrap();
            general_mat_mul(1.0, &a, &b, 0.0, &mut out);
        });
    });
}
