//! Padding and stacking, beside a plain copy of the output's bytes.

use std::hint::black_box;
use std::time::Duration;

use criterion::{Criterion, Throughput};
use inferry_batch::{Batchifier, Pad, PaddingStackBatchifier};
use inferry_tensor::{Memory, Tensor};

const SAMPLES: usize = 256;
const LONGEST: usize = 512;
const CHANNELS: usize = 64;

fn pad_and_stack(criterion: &mut Criterion) {
    let sample = |index: usize| {
        // An odd step scatters the lengths over 1 to 512.
        let length = LONGEST - index * 197 % LONGEST;
        vec![Tensor::from_vec([length, CHANNELS], vec![1.5f32; length * CHANNELS]).unwrap()]
    };
    let samples: Vec<_> = (0..SAMPLES).map(sample).collect();
    let source = vec![1.5f32; SAMPLES * LONGEST * CHANNELS];
    let mut target = source.clone();

    let mut group = criterion.benchmark_group("batch");
    group.throughput(Throughput::Bytes(size_of_val(&source[..]) as u64));
    // The target is already mapped, so the copy pays for no allocation or page fault.
    group.bench_function("plain-copy", |bencher| {
        bencher.iter(|| black_box(&mut target).copy_from_slice(black_box(&source)));
    });
    let row = Tensor::from_vec([1, CHANNELS], vec![2f32; CHANNELS]).unwrap();
    for (name, pad) in [
        ("pad-with-zeros", Pad::array(0)),
        ("pad-with-a-value", Pad::array(0).with_value(-1f32)),
        ("pad-left-with-a-row", Pad::array(0).with_tensor(row).on_left()),
    ] {
        let builder = PaddingStackBatchifier::builder().pad(pad).include_valid_lengths(true);
        let batchifier = builder.build().unwrap();
        group.bench_function(name, |bencher| {
            bencher.iter(|| batchifier.batchify(&samples).unwrap())
        });
    }
    // As for a first batch, which has no buffer to reuse.
    let builder = PaddingStackBatchifier::builder().pad(Pad::array(0)).include_valid_lengths(true);
    let unpooled = builder.memory(Memory::with_pool_cap(usize::MAX, 0)).build().unwrap();
    group.bench_function("pad-without-a-pool", |bencher| {
        bencher.iter(|| unpooled.batchify(&samples).unwrap());
    });
    group.finish();
}

fn main() {
    let mut criterion = Criterion::default()
        .sample_size(20)
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2))
        .configure_from_args();
    pad_and_stack(&mut criterion);
    criterion.final_summary();
}
