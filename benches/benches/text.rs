//! N-grams of words, and the path from raw bytes to hashed byte bigrams.

use std::num::NonZeroU64;
use std::time::Duration;

use criterion::{Criterion, Throughput};
use inferry_text::{Hash, Memory, NGrams, Split, Strings};

/// Seeded words of 2 to 9 letters.
fn words(count: usize) -> Strings {
    let mut state = 1u64;
    let mut next = move |bound: u64| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) % bound
    };
    let mut words = Strings::new();
    for _ in 0..count {
        words.push_with(|bytes| bytes.extend((0..2 + next(8)).map(|_| b'a' + next(26) as u8)));
    }
    words
}

fn word_ngrams(criterion: &mut Criterion) {
    const TOKENS: usize = 1_000_000;
    let (tokens, memory, ngrams) = (words(TOKENS), Memory::default(), NGrams::new([1, 2, 3]));
    let splits: Vec<usize> = (0..=TOKENS).step_by(50).collect();
    let mut group = criterion.benchmark_group("ngrams");
    group.throughput(Throughput::Elements(TOKENS as u64));
    group.bench_function("1-2-3-of-a-million", |bencher| {
        bencher.iter(|| ngrams.apply(&tokens, &splits, &memory).unwrap());
    });
}

fn byte_bigrams(criterion: &mut Criterion) {
    const BUCKETS: NonZeroU64 = NonZeroU64::new(5000).unwrap();
    let text: Strings = [&words(2000).bytes()[..4000]].into_iter().collect();
    let (memory, bigrams) = (Memory::default(), NGrams::new([2]));
    criterion.bench_function("hashed-bigrams-of-4000-bytes", |bencher| {
        bencher.iter(|| {
            let bytes = Split::Bytes.apply(&text, &memory).unwrap();
            let rows = bigrams.apply(&bytes.values, &bytes.splits, &memory).unwrap();
            rows.values
                .iter()
                .map(|bigram| Hash::Fingerprint.bucket(bigram, BUCKETS))
                .collect::<Vec<_>>()
        });
    });
}

fn main() {
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(2))
        .configure_from_args();
    word_ngrams(&mut criterion);
    byte_bigrams(&mut criterion);
    criterion.final_summary();
}
