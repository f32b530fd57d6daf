//! A compiled tokenizer, whole and damaged.

use inferry_text::{FastBertNormalizer, FastWordPiece};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{list, memory};

/// From `FastWordpieceTokenizer(["[UNK]", "a", "abcd", "##b", "##bc", "##z"], no_pretokenization=True)`.
const MODEL: &[u8] = include_bytes!("generated/fast_wordpiece.bin");

#[test]
fn a_word_that_leaves_the_trie_keeps_its_longest_pieces() {
    let (tokens, ids) =
        FastWordPiece::new(MODEL).unwrap().apply(&list(["abcz", "abc!"]), &memory()).unwrap();
    assert_eq!(tokens.rows.values, list(["a", "##bc", "##z", "[UNK]"]));
    assert_eq!((ids, tokens.offsets), (vec![1, 4, 5, 0], vec![0..1, 1..3, 3..4, 0..4]));
}

#[test]
fn a_cut_model_is_refused() {
    assert!(FastWordPiece::new(&MODEL[..MODEL.len() / 2]).is_err());
    assert!(FastBertNormalizer::new(&[]).is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_model_never_points_outside_the_text(
        damage in vec((prop_oneof![1 => 0..128usize, 20 => 0..MODEL.len()], 0..8u8), 1..60),
    ) {
        let mut model = MODEL.to_vec();
        damage.iter().for_each(|&(at, bit)| model[at] ^= 1 << bit);
        let words = list(["abcz", "##bc", "a bz", "abcd"]);
        if let Ok((tokens, ids)) = FastWordPiece::new(&model).and_then(|own| own.apply(&words, &memory())) {
            prop_assert!(ids.len() == tokens.offsets.len() && tokens.offsets.iter().all(|place| place.end <= 4));
        }
        if let Ok(texts) = FastBertNormalizer::new(&model).and_then(|own| own.apply(&words, &memory())) {
            prop_assert_eq!(texts.len(), words.len());
        }
    }
}
