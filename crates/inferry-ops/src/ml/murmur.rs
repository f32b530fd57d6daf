//! MurmurHash3, the 32-bit hash with which scikit-learn turns features into columns.

use inferry_ir::Fact;
use inferry_tensor::{DType, Tensor};

use crate::error::ensure;
use crate::{Attributes, Call, Registry, Result};

pub(super) fn register(ops: &mut Registry) {
    // A number is hashed as its bytes. Without `positive`, the same bits are read as signed.
    ops.add(
        "MurmurHash3(X) -> (Y) {seed: int = 0, positive: int = 1}",
        |site| Fact::partial(output_type(site.attrs()), site.shape(0).map(<[_]>::to_vec)),
        eval,
    )
    .elementwise();
}

fn output_type(attrs: Attributes) -> DType {
    if attrs.get("positive") { DType::U32 } else { DType::I32 }
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let (keys, seed) = (call.tensor(0)?, call.attr::<i64>("seed") as u32);
    let mut hashes = call.memory().uninit(output_type(call.attrs()), keys.shape())?;
    let out = hashes.as_bytes_mut().as_chunks_mut().0.iter_mut();
    let write = |(out, key): (&mut [u8; 4], &[u8])| *out = hash(key, seed).to_ne_bytes();
    match keys.dtype() {
        DType::String => out.zip(keys.as_strings()?.iter()).for_each(write),
        dtype => {
            ensure!(
                matches!(dtype.bits(), 32 | 64) && !dtype.is_complex(),
                "expected strings, or numbers of 32 or 64 bits, found {dtype}"
            );
            out.zip(keys.as_bytes()?.chunks(dtype.size())).for_each(write);
        }
    }
    Ok(hashes.finish())
}

/// The variant `MurmurHash3_x86_32`.
fn hash(key: &[u8], seed: u32) -> u32 {
    let scramble = |bytes: &[u8]| {
        let word = bytes.iter().rfold(0, |word: u32, &byte| word << 8 | u32::from(byte));
        word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593)
    };
    let (words, tail) = key.as_chunks::<4>();
    let body = words.iter().fold(seed, |state, word| {
        (state ^ scramble(word)).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64)
    });
    let state = body ^ scramble(tail) ^ key.len() as u32;
    let state = (state ^ (state >> 16)).wrapping_mul(0x85eb_ca6b);
    let state = (state ^ (state >> 13)).wrapping_mul(0xc2b2_ae35);
    state ^ (state >> 16)
}
