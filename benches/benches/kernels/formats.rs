//! One product in each format of weights, beside the speed at which memory can be read.

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, Throughput};
use inferry_benches::Buffer;
use inferry_kernels::ThreadPool;
use inferry_kernels::gemm::{
    Blocks, CompactRef, Epilogue, Format, MatRef, PackedRef, Weights, gemm_packed, packed_len,
};

/// The rows and columns of the weights.
const SIZE: usize = 2048;

/// 96 MiB, which no cache holds.
const WORDS: usize = 24 << 20;

/// An ordinary number as a float32, as two floats of either 16-bit kind, and as codes.
const WORD: u32 = 0x3c5a_3ca5;

pub(crate) fn memory_limit(criterion: &mut Criterion) {
    let words = vec![WORD; WORDS];
    let mut group = criterion.benchmark_group("memory-limit");
    group.throughput(Throughput::BytesDecimal(size_of_val(&words[..]) as u64));
    group.bench_function("one-core", |bencher| {
        bencher.iter(|| black_box(&words).iter().fold(0, |all, word| all ^ word));
    });
}

pub(crate) fn formats(criterion: &mut Criterion) {
    let (floats, words) = (Buffer::noise(WORDS), vec![WORD; WORDS + 16]);
    let words = &words[words.as_ptr().align_offset(64)..];
    let copies = floats.values().chunks_exact(packed_len(SIZE, SIZE));
    let copies = copies.map(|values| PackedRef::new(values, SIZE, SIZE).into());
    measure(criterion, "float32", 4 * packed_len(SIZE, SIZE), &Vec::from_iter(copies));

    let mut formats =
        vec![("float16".into(), Format::Float16), ("bfloat16".into(), Format::BFloat16)];
    for (suffix, rounds_activations) in [("", false), ("-rounding", true)] {
        formats.extend([8, 4, 2].map(|bits| {
            // With rounding, this is the format that `--weights` gives.
            let has_half_scales = rounds_activations;
            let blocks = Blocks { has_half_scales, rounds_activations, ..Blocks::new(bits, 32) };
            (format!("int{bits}{suffix}"), Format::Blocks(blocks))
        }));
    }
    for (name, format) in formats {
        let len = format.packed_len(SIZE, SIZE);
        let copies =
            words.chunks_exact(len).map(|words| CompactRef::new(words, format, SIZE, SIZE).into());
        measure(criterion, &name, 4 * len, &Vec::from_iter(copies));
    }
}

/// One row is measured in bytes of weights, and more rows in operations.
fn measure(criterion: &mut Criterion, name: &str, bytes: usize, copies: &[Weights]) {
    let (mut group, pool) =
        (criterion.benchmark_group(format!("weights/{name}")), ThreadPool::serial());
    for m in [1, 16, 256] {
        group.throughput(match m {
            1 => Throughput::BytesDecimal(bytes as u64),
            _ => Throughput::Elements((2 * m * SIZE * SIZE) as u64),
        });
        let (a, mut out) = (Buffer::noise(m * SIZE), Buffer::noise(m * SIZE));
        let (rows, mut copies) = (MatRef::row_major(a.values(), m, SIZE), copies.iter().cycle());
        group.bench_function(BenchmarkId::from_parameter(m), |bencher| {
            bencher.iter(|| {
                gemm_packed(
                    &pool,
                    rows,
                    *copies.next().unwrap(),
                    &Epilogue::default(),
                    out.values_mut(),
                );
            });
        });
    }
}
