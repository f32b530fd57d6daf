//! Attention at the sizes of text, image and speech encoders. Only the two products are counted.

use criterion::{BenchmarkId, Criterion, Throughput};
use inferry_benches::Buffer;
use inferry_kernels::ThreadPool;
use inferry_kernels::attention::{Attention, Band, Heads, attention};

use crate::THREADS;

/// Batch, head, position, feature.
const SHAPES: [[usize; 4]; 6] = [
    [1, 12, 13, 32],
    [1, 12, 13, 64],
    [8, 12, 108, 32],
    [8, 12, 108, 64],
    [1, 12, 197, 64],
    [1, 6, 1500, 64],
];

pub(crate) fn self_attention(criterion: &mut Criterion) {
    for shape @ [batches, heads, positions, features] in SHAPES {
        let name = format!("attention/{batches}x{heads}x{positions}x{features}");
        let mut group = criterion.benchmark_group(name);
        let len = shape.iter().product();
        group.throughput(Throughput::Elements((4 * len * positions) as u64));

        // Heads lie side by side in each token's row, as a projection leaves them.
        let out_strides = [positions * heads * features, features, heads * features];
        let strides = [out_strides[0], out_strides[1], out_strides[2], 1];
        let inputs = [len; 3].map(Buffer::noise);
        let [q, k, v] = inputs.each_ref().map(|x| Heads { data: x.values(), shape, strides });
        let mask = Buffer::noise(batches * positions);
        let bias = Some(Heads {
            data: mask.values(),
            shape: [batches, heads, positions, positions],
            strides: [positions, 0, 0, 1],
        });
        let scale = (features as f32).sqrt().recip();
        let op = Attention { q, k, v, bias, band: Band::OPEN, scale, zero_nan_rows: false };
        let mut out = Buffer::noise(len);
        for threads in THREADS {
            let pool = ThreadPool::new(threads);
            group.bench_function(BenchmarkId::from_parameter(threads), |bencher| {
                bencher.iter(|| attention(&pool, &op, out.values_mut(), out_strides));
            });
        }
    }
}
