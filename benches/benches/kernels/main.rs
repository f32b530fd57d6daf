//! The kernels beside `matrixmultiply` and the machine's limits of arithmetic and memory.

mod attention;
mod convolution;
mod formats;
mod gemm;

use std::time::Duration;

use criterion::{Criterion, Throughput};
use inferry_kernels::simd::multiply_add_burst;

/// The pool sizes at which each kernel is measured.
const THREADS: [usize; 2] = [1, 2];

fn fma_limit(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("fma-limit");
    group.throughput(Throughput::Elements(multiply_add_burst()));
    group.bench_function("one-core", |bencher| bencher.iter(multiply_add_burst));
}

fn main() {
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1))
        .configure_from_args();
    fma_limit(&mut criterion);
    formats::memory_limit(&mut criterion);
    formats::formats(&mut criterion);
    gemm::many_rows(&mut criterion);
    gemm::few_rows(&mut criterion);
    convolution::layers(&mut criterion);
    attention::self_attention(&mut criterion);
    criterion.final_summary();
}
