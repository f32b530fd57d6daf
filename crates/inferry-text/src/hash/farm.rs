//! FarmHash's Fingerprint64, which has a formula for each range of lengths.

use std::num::Wrapping;

type Word = Wrapping<u64>;

const K0: Word = Wrapping(0xc3a5_c85c_97cb_3127);
const K1: Word = Wrapping(0xb492_b66f_be98_f273);
const K2: Word = Wrapping(0x9ae1_6a3b_2f90_404f);

/// The shortest texts, such as byte n-grams, are hashed in the caller's loop.
#[inline]
pub(super) fn fingerprint(text: &[u8]) -> u64 {
    let len = text.len();
    match len {
        0 => K2.0,
        1..=3 => {
            let byte = |at: usize| Wrapping(u64::from(text[at]));
            let low = byte(0) + (byte(len / 2) << 8);
            let high = Wrapping(len as u64) + (byte(len - 1) << 2);
            (mix((low * K2) ^ (high * K0)) * K2).0
        }
        _ => from_4_bytes(text).0,
    }
}

fn from_4_bytes(text: &[u8]) -> Word {
    let len = text.len();
    let factor = K2 + Wrapping(2 * len as u64);
    match len {
        ..=7 => {
            let first = Wrapping(len as u64) + (half_word(text, 0) << 3);
            fold(first, half_word(text, len - 4), factor)
        }
        8..=16 => {
            let (first, last) = (word(text, 0) + K2, word(text, len - 8));
            fold(rotate(last, 37) * factor + first, (rotate(first, 25) + last) * factor, factor)
        }
        17..=32 => fold_ends(text, word(text, 0) * K1, factor).1,
        33..=64 => {
            let a = word(text, 0) * K2;
            let (y, z) = fold_ends(text, a, factor);
            let (e, f) = (word(text, 16) * factor, word(text, 24));
            let g = (y + word(text, len - 32)) * factor;
            let h = (z + word(text, len - 24)) * factor;
            fold(rotate(e + f, 43) + rotate(g, 30) + h, e + rotate(f + a, 18) + g, factor)
        }
        _ => in_blocks(text),
    }
}

/// A sum over the first and last 16 bytes, and their hash. `a` stands for the first word.
fn fold_ends(text: &[u8], a: Word, factor: Word) -> (Word, Word) {
    let b = word(text, 8);
    let (c, d) = (word(text, text.len() - 8) * factor, word(text, text.len() - 16) * K2);
    let sum = rotate(a + b, 43) + rotate(c, 30) + d;
    (sum, fold(sum, a + rotate(b + K2, 18) + c, factor))
}

fn in_blocks(text: &[u8]) -> Word {
    const SEED: Word = Wrapping(81);
    let y = SEED * K1 + Wrapping(113);
    let z = mix(y * K2 + Wrapping(113)) * K2;
    let mut state = State { x: SEED * K2 + word(text, 0), y, z, ..State::default() };
    // The last 64 bytes are a block of their own, even where the length is a multiple of 64.
    for block in text[..text.len() - 1].as_chunks::<64>().0 {
        state.absorb(block, K1, Wrapping(1));
    }
    let factor = K1 + ((state.z & Wrapping(0xff)) << 1);
    state.w.0 += (text.len() as u64 - 1) & 63;
    state.v.0 += state.w.0;
    state.w.0 += state.v.0;
    state.absorb(&text[text.len() - 64..], factor, Wrapping(9));
    let State { x, y, z, v, w } = state;
    fold(fold(v.0, w.0, factor) + mix(y) * K0 + z, fold(v.1, w.1, factor) + x, factor)
}

#[derive(Default)]
struct State {
    x: Word,
    y: Word,
    z: Word,
    v: (Word, Word),
    w: (Word, Word),
}

impl State {
    fn absorb(&mut self, block: &[u8], factor: Word, weight: Word) {
        let State { x, y, z, v, w } = *self;
        let x = (rotate(x + y + v.0 + word(block, 8), 37) * factor) ^ (w.1 * weight);
        let y = rotate(y + v.1 + word(block, 48), 42) * factor + v.0 * weight + word(block, 40);
        let z = rotate(z + w.0, 33) * factor;
        let v = half_block(block, v.1 * factor, x + w.0);
        let w = half_block(&block[32..], z + w.1, y + word(block, 16));
        *self = State { x: z, y, z: x, v, w };
    }
}

fn half_block(bytes: &[u8], a: Word, b: Word) -> (Word, Word) {
    let (first, last) = (a + word(bytes, 0), word(bytes, 24));
    let sum = first + word(bytes, 8) + word(bytes, 16);
    (sum + last, rotate(b + first + last, 21) + rotate(sum, 44) + first)
}

fn fold(u: Word, v: Word, factor: Word) -> Word {
    mix((v ^ mix((u ^ v) * factor)) * factor) * factor
}

#[inline]
fn mix(word: Word) -> Word {
    Wrapping(super::mix(word.0))
}

fn rotate(word: Word, bits: u32) -> Word {
    Wrapping(word.0.rotate_right(bits))
}

fn word(bytes: &[u8], at: usize) -> Word {
    Wrapping(u64::from_le_bytes(bytes[at..at + 8].as_chunks().0[0]))
}

fn half_word(bytes: &[u8], at: usize) -> Word {
    Wrapping(u32::from_le_bytes(bytes[at..at + 4].as_chunks().0[0]).into())
}
