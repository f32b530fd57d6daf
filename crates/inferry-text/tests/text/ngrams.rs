use inferry_text::{NGrams, Rows, TextError};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{list, memory};

type Text = Vec<u8>;

#[derive(Debug)]
struct Arguments {
    widths: Vec<usize>,
    /// The separator, the left pad and the right pad.
    texts: [Text; 3],
    pad_width: Option<usize>,
    preserve: bool,
}

fn naive(row: &[Text], arguments: &Arguments) -> Vec<Text> {
    let [separator, left, right] = &arguments.texts;
    let padded =
        |pads| [vec![left.clone(); pads], row.to_vec(), vec![right.clone(); pads]].concat();
    let mut ngrams = Vec::new();
    for &width in &arguments.widths {
        let tokens = padded(arguments.pad_width.map_or(width - 1, |most| most.min(width - 1)));
        ngrams.extend(tokens.windows(width).map(|window| window.join(&separator[..])));
    }
    if arguments.preserve && ngrams.is_empty() && !row.is_empty() {
        ngrams.push(padded(arguments.pad_width.unwrap()).join(&separator[..]));
    }
    ngrams
}

/// Mostly short, but also longer than one block of the fast copy.
fn text() -> impl Strategy<Value = Text> {
    prop_oneof![4 => vec(any::<u8>(), 0..3), 1 => vec(any::<u8>(), 0..40)]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn agrees_with_the_naive_version(
        rows in vec(vec(text(), 0..7), 0..5),
        widths in vec(1..9usize, 1..4),
        texts in [text(), text(), text()],
        pad_width in proptest::option::weighted(0.8, 0..4usize),
        preserve in any::<bool>(),
    ) {
        let arguments = Arguments { widths, texts, pad_width, preserve };
        let (tokens, mut splits) = (list(rows.concat()), vec![0]);
        let mut want = Rows { values: list([""; 0]), splits: vec![0] };
        for row in &rows {
            splits.push(splits[splits.len() - 1] + row.len() as i32);
            if !tokens.is_empty() {
                want.values.extend(naive(row, &arguments));
            }
            want.splits.push(want.values.len());
        }
        let [separator, left, right] = &arguments.texts;
        let ngrams = NGrams::new(arguments.widths.clone()).separator(separator).pad(left, right);
        let ngrams = pad_width.into_iter().fold(ngrams, NGrams::pad_width).preserve_short_sequences(preserve);
        prop_assert_eq!(ngrams.apply(&tokens, &splits, &memory()).unwrap(), want);
    }
}

#[test]
fn splits_that_do_not_partition_the_tokens_are_refused() {
    for splits in [&[][..], &[1, 2], &[0, 1], &[0, 3], &[0, 2, 1, 2], &[0, -1, 2i64]] {
        let error = NGrams::new([1]).apply(&list(["a", "b"]), splits, &memory()).unwrap_err();
        assert!(error.to_string().contains("split"), "{error}");
    }
}

#[test]
fn huge_widths_are_refused_before_anything_is_allocated() {
    let apply = |ngrams: NGrams| ngrams.apply(&list(["a"]), &[0, 1], &memory());
    for width in [100_000, 1 << 31, usize::MAX] {
        assert!(matches!(apply(NGrams::new([width]).pad("<", ">")), Err(TextError::Memory(_))));
        assert_eq!(apply(NGrams::new([width])).unwrap().splits, [0, 0]);
    }
    let short = NGrams::new([]).pad("<", ">").pad_width(usize::MAX).preserve_short_sequences(true);
    assert!(matches!(apply(short), Err(TextError::Memory(_))));
}

#[test]
fn a_pad_width_needs_pads() {
    let apply =
        |width| NGrams::new([2]).pad_width(width).apply(&list(["a", "b"]), &[0, 2], &memory());
    assert!(apply(1).unwrap_err().to_string().contains("pad_width"));
    assert_eq!(apply(0).unwrap().values, list(["a b"]));
}

#[test]
fn characters_make_character_ngrams() {
    let split = inferry_text::Split::Characters
        .apply(&list([&b"n\xc3\xa9\xff"[..], b""]), &memory())
        .unwrap();
    let bigrams =
        NGrams::new([2]).separator("").apply(&split.values, &split.splits, &memory()).unwrap();
    assert_eq!(bigrams.values, list([b"n\xc3\xa9", b"\xc3\xa9\xff"]));
    assert_eq!(bigrams.splits, [0, 2, 2]);
}
