//! The text operations against naive references and against values recorded from TensorFlow 2.22.

mod compiled;
mod hash;
mod ngrams;
mod numbers;
mod regex;
mod tokens;
mod unicode;

use inferry_text::{Memory, Strings};

fn list(strings: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Strings {
    strings.into_iter().collect()
}

fn memory() -> Memory {
    Memory::new(16 << 20)
}
