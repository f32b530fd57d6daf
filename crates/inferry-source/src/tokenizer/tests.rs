//! The tokens of transformers under many settings, and of whole texts where only a part is read.

use std::fs;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokenizers::TruncationParams;

use super::*;

/// A line of the file that `write_tokenizer_cases.py` makes.
#[derive(Deserialize)]
struct Group {
    tokenizer: Value,
    texts: [String; 2],
    cases: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    files: Map<String, Value>,
    arguments: Map<String, Value>,
    single: Vec<u32>,
    pair: Vec<u32>,
    types: Option<Vec<u8>>,
}

fn groups() -> Vec<Group> {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/tokenizer_cases.jsonl");
    let lines = fs::read_to_string(file).unwrap();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn settings_give_the_tokens_of_transformers() -> Result<()> {
    for Group { tokenizer, texts: [first, second], cases } in groups() {
        for Case { files, arguments, single, pair, types } in cases {
            let folder = tempfile::tempdir().unwrap();
            for (name, content) in files.iter().chain([(&"tokenizer.json".into(), &tokenizer)]) {
                fs::write(folder.path().join(name), content.to_string()).unwrap();
            }
            let sentence = json!({ "tokenizer_args": arguments }).to_string();
            fs::write(folder.path().join("sentence_bert_config.json"), sentence).unwrap();
            let source = crate::Source::folder(folder.path());
            let config = crate::config::Config::read_sentence(&source, "")?;
            let stored = TokenizerFiles::choose(source.files(), "", &config.tokenizer)?;
            let loaded = Tokenizer::load(&stored, &config.tokenizer)?;

            let settings = json!([files, arguments]);
            assert_eq!(loaded.encode(&first, None, 999)?.encoding.ids(), single, "{settings}");
            let both = loaded.encode(&first, Some(&second), 999)?.encoding;
            assert_eq!((both.ids(), both.type_ids()), (&*pair, types.as_deref()), "{settings}");
        }
    }
    Ok(())
}

/// Every kind of tokenizer, with added tokens that reach over spaces or swallow them.
fn varied_tokenizers() -> Vec<(String, Tokenizer)> {
    let added = json!({
        "900": { "content": "at the" },
        "901": { "content": "<l>", "lstrip": true, "special": true },
        "902": { "content": "<r>", "rstrip": true, "special": true },
        "903": { "content": "cafe", "single_word": true },
    });
    let classes: [&[&str]; 4] = [
        &["Bert"],
        &["Roberta", "Qwen2"],
        &["XLMRoberta", "DebertaV2", "Albert"],
        &["Llama", "Gemma"],
    ];
    let mut all = Vec::new();
    for (Group { mut tokenizer, .. }, classes) in groups().into_iter().zip(classes) {
        let load = |definition: &Value, class: &str| {
            let keys = json!({ "tokenizer_class": class, "added_tokens_decoder": added, "add_prefix_space": class != "Qwen2" });
            let config = serde_json::from_value(keys).unwrap();
            let loaded = Tokenizer::from_json(&definition.to_string(), &config).unwrap();
            (format!("{class} of {}", definition["pre_tokenizer"]), loaded)
        };
        all.extend(classes.iter().chain(&["PreTrained"]).map(|class| load(&tokenizer, class)));
        if tokenizer["pre_tokenizer"]["type"] == "ByteLevel" {
            for pattern in &cuts::WORD_PATTERNS[2..] {
                tokenizer["pre_tokenizer"] = json!({ "type": "Sequence", "pretokenizers": [
                    { "type": "Digits", "individual_digits": true },
                    { "type": "Split", "pattern": { "Regex": pattern }, "behavior": "Isolated", "invert": false },
                    { "type": "ByteLevel", "add_prefix_space": false, "use_regex": false },
                ] });
                all.push(load(&tokenizer, "PreTrained"));
            }
        }
    }
    all
}

/// The same texts on every run, from pieces that join with their neighbours in many ways.
fn awkward_text(seed: u64, pieces: usize) -> String {
    const PIECES: [&str; 36] = [
        " ", " ", " ", "  ", "\n", "\t", "\u{a0}", "the", "The", "ferry", "at", "at the", "cafe",
        "é", "e", "\u{301}", "a", "aaaa", "'s", "'", "`", "1", "234", ",", "=", "\u{338}", "\u{7}",
        "渡", "船", "。", "ㄱ", "ㅏ", "▁", "<l>", "<r>", "[SEP]",
    ];
    let mut state = seed;
    let mut next = || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        PIECES[(state >> 33) as usize % PIECES.len()]
    };
    (0..pieces).map(|_| next()).collect()
}

#[test]
fn no_token_depends_on_the_text_across_a_cut() -> Result<()> {
    for (name, tokenizer) in varied_tokenizers() {
        let mut checked = 0;
        for text in (0..25).map(|seed| awkward_text(seed, 50)) {
            let whole = tokenizer.own_tokens(&text)?;
            for (at, _) in text.char_indices() {
                let cut = |side| tokenizer.cuts.check(&tokenizer.inner, &text, at, side);
                if cut(Side::Right).is_none() {
                    continue;
                }
                let (place, start) = (text.split_at(at), tokenizer.own_tokens(&text[..at])?);
                assert!(whole.starts_with(&start), "{name}: {place:?}");
                if let Some(cuts::Cut { context, .. }) = cut(Side::Left) {
                    let of_context = tokenizer.own_tokens(&text[context..at])?.len();
                    let end = &tokenizer.own_tokens(&text[context..])?[of_context..];
                    assert_eq!(&whole[start.len()..], end, "{name}: {place:?}");
                }
                checked += 1;
            }
        }
        assert!(checked > 20, "{name} has only {checked} cuts");
    }
    Ok(())
}

#[test]
fn long_texts_and_pairs_are_truncated_as_the_library_does() -> Result<()> {
    let (long, longer, short) = (awkward_text(1, 8000), awkward_text(2, 8100), "the ferry");
    let sparse = format!("the{}ferry <l> {}a", " ".repeat(20_000), "a".repeat(20_000));
    let inputs: [(&str, Option<&str>); 8] = [
        (&long, None),
        (&sparse, None),
        (short, Some(&long)),
        (&long, Some(short)),
        (&long, Some(&longer)),
        (&longer, Some(&long)),
        (&long, Some(&long)),
        (short, Some("")),
    ];
    for Group { tokenizer: definition, .. } in groups() {
        let mut tokenizer = Tokenizer::from_json(&definition.to_string(), &Default::default())?;
        let sides = [
            (Side::Right, TruncationDirection::Right, 24),
            (Side::Left, TruncationDirection::Left, 26),
        ];
        for (side, direction, limit) in sides {
            tokenizer.truncation_side = side;
            let truncation = TruncationParams::new(limit).with_direction(direction);
            let options = EncodeOptions::default().with_truncation(truncation);
            for (case, (first, second)) in inputs.into_iter().enumerate() {
                let whole = match second {
                    Some(second) => tokenizer.inner.encode((first, second), &options),
                    None => tokenizer.inner.encode(first, &options),
                };
                let got = tokenizer.encode(first, second, limit)?.encoding;
                assert_eq!(got.ids(), whole.wait().unwrap()[0].ids(), "{side:?}, case {case}");
            }
        }
    }
    Ok(())
}

#[test]
fn only_the_kept_end_of_a_huge_text_is_read() -> Result<()> {
    let (spaced, unspaced) = ("A b c, café. ".repeat(100_000), "渡船渡。".repeat(100_000));
    for (name, mut tokenizer) in varied_tokenizers() {
        for (text, side) in
            [(&spaced, Side::Right), (&spaced, Side::Left), (&unspaced, Side::Right)]
        {
            tokenizer.truncation_side = side;
            let mut excerpt = Excerpt::new(&tokenizer, text);
            assert!(excerpt.read(512)? >= 512);
            assert!(excerpt.bytes < 20_000, "{name}, {side:?}: {} bytes", excerpt.bytes);
        }
    }
    Ok(())
}
