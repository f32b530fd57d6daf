//! TensorFlow's three string hashes, bit for bit.

mod farm;

use std::num::NonZeroU64;

use siphasher::sip::SipHasher24;

const MURMUR_FACTOR: u64 = 0xc6a4_a793_5bd1_e995;
const MURMUR_SEED: u64 = 0xde_cafc_affe;

/// A hash function whose values never change, so that a trained model can depend on them.
///
/// ```
/// use inferry_text::Hash;
///
/// assert_eq!(Hash::Fingerprint.of(b""), 0x9ae16a3b2f90404f);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hash {
    /// FarmHash's Fingerprint64, as in `StringToHashBucketFast`.
    Fingerprint,
    /// MurmurHash64A with the seed of `StringToHashBucket`.
    Murmur,
    /// SipHash-2-4 with this key, as in `StringToHashBucketStrong`.
    Sip([u64; 2]),
}

impl Hash {
    /// The hash of `text`.
    #[inline]
    pub fn of(self, text: &[u8]) -> u64 {
        match self {
            Hash::Fingerprint => farm::fingerprint(text),
            Hash::Murmur => murmur(text),
            Hash::Sip([k0, k1]) => SipHasher24::new_with_keys(k0, k1).hash(text),
        }
    }

    /// Which of `buckets` buckets `text` falls in.
    #[inline]
    pub fn bucket(self, text: &[u8], buckets: NonZeroU64) -> u64 {
        self.of(text) % buckets
    }
}

/// One hash of two, in this order.
pub(crate) fn combine(first: u64, second: u64) -> u64 {
    finish(absorb(first ^ MURMUR_FACTOR, second))
}

fn murmur(text: &[u8]) -> u64 {
    let (words, tail) = text.as_chunks();
    let start = MURMUR_SEED ^ (text.len() as u64).wrapping_mul(MURMUR_FACTOR);
    let mut hash = words.iter().fold(start, |hash, word| absorb(hash, u64::from_le_bytes(*word)));
    if !tail.is_empty() {
        let word = tail.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        hash = (hash ^ word).wrapping_mul(MURMUR_FACTOR);
    }
    finish(hash)
}

fn absorb(hash: u64, word: u64) -> u64 {
    let word = mix(word.wrapping_mul(MURMUR_FACTOR)).wrapping_mul(MURMUR_FACTOR);
    (hash ^ word).wrapping_mul(MURMUR_FACTOR)
}

fn finish(hash: u64) -> u64 {
    mix(mix(hash).wrapping_mul(MURMUR_FACTOR))
}

#[inline]
fn mix(word: u64) -> u64 {
    word ^ word >> 47
}
