//! Turns each argument into hashed 1- and 2-grams, as the front of a text classifier does.
//!
//! `cargo run -p inferry-text --example hashed_ngrams -- "The cat sat." "Hello, World!"`

use std::num::NonZeroU64;

use inferry_text::{Case, Hash, Memory, NGrams, Replacer, Split, Strings, TextError};

const BUCKETS: NonZeroU64 = NonZeroU64::new(5000).unwrap();

fn main() -> Result<(), TextError> {
    let memory = Memory::default();
    let texts: Strings =
        std::env::args_os().skip(1).map(|text| text.into_encoded_bytes()).collect();
    let plain = Replacer::all("[[:punct:]]", "")?.apply(&Case::Lower.apply(&texts), &memory)?;
    let words = Split::Whitespace { most_cuts: None }.apply(&plain, &memory)?;
    let ngrams =
        NGrams::new([1, 2]).pad("<s>", "</s>").apply(&words.values, &words.splits, &memory)?;
    for (row, text) in texts.iter().enumerate() {
        println!("{}", String::from_utf8_lossy(text));
        for ngram in ngrams.row(row) {
            println!(
                "{:>6}  {}",
                Hash::Fingerprint.bucket(ngram, BUCKETS),
                String::from_utf8_lossy(ngram)
            );
        }
    }
    Ok(())
}
