use std::num::NonZeroU64;

use inferry_text::{Hash, Rows, TextError, Vocabulary, cross_hashes, cross_strings};

use crate::{list, memory};

/// The same bytes as `sample` in record_hashes.py.
fn sample(len: usize) -> Vec<u8> {
    (0..len).map(|i| (i * i * 7 + i * 131 + len) as u8).collect()
}

#[test]
fn hashes_agree_with_tensorflow_at_every_length() {
    let recorded: Vec<&str> = include_str!("generated/hashes.txt").lines().collect();
    assert_eq!(recorded.len(), 301);
    let buckets = NonZeroU64::new(i64::MAX as u64).unwrap();
    for (len, line) in recorded.into_iter().enumerate() {
        let found = [Hash::Fingerprint, Hash::Murmur, Hash::Sip([0x0123_4567_89ab_cdef, 42])]
            .map(|hash| format!("{:016x}", hash.bucket(&sample(len), buckets)));
        assert_eq!(found.join(" "), line, "length {len}");
    }
}

#[test]
fn a_cross_has_every_combination_in_each_row() {
    let columns = [
        Rows { values: list(["a", "bb", "c"]), splits: vec![0, 2, 3, 3] },
        Rows { values: list(["x", "y", "z"]), splits: vec![0, 2, 2, 3] },
    ];
    let want = Rows { values: list(["a+x", "a+y", "bb+x", "bb+y"]), splits: vec![0, 4, 4, 4] };
    assert_eq!(cross_strings(&columns, b"+", &memory()).unwrap(), want);
}

#[test]
fn a_cross_too_large_for_memory_is_refused() {
    let columns = vec![Rows { values: vec![1; 100], splits: vec![0, 100] }; 20];
    assert!(matches!(cross_hashes(&columns, None, &memory()), Err(TextError::Memory(_))));
}

#[test]
fn a_vocabulary_keeps_its_numbers_as_it_grows() {
    let vocabulary: Vocabulary = (0..2000).map(|n| (n % 1000).to_string()).collect();
    assert_eq!(vocabulary.len(), 1000);
    assert!((0..1000).all(|n| vocabulary.id(n.to_string()) == Some(n)));
    assert_eq!(vocabulary.id(""), None);
}
