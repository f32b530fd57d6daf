//! Sizing and filling the buffer of a result.

use std::ops::Range;

use crate::{Memory, Result, Strings};

/// One AVX2 register, or two of SSE2 or NEON; most words and n-grams are shorter.
pub(crate) const BLOCK: usize = 32;

/// An empty list with room for `count` strings of `bytes` bytes in all, if the budget allows it.
pub(crate) fn reserve(memory: &Memory, count: usize, bytes: usize) -> Result<Strings> {
    memory.check(count.saturating_mul(size_of::<usize>()).saturating_add(bytes), 1)?;
    Ok(Strings::with_capacity(count, bytes + BLOCK))
}

/// Appends `source[range]`.
///
/// Copying a whole block and dropping its excess is several times as fast as a call to `memcpy`.
#[inline(always)]
pub(crate) fn append(out: &mut Vec<u8>, source: &[u8], range: Range<usize>) {
    let len = range.end - range.start;
    match source[range.start..].first_chunk::<BLOCK>() {
        Some(block) if len <= BLOCK => {
            let end = out.len() + len;
            out.extend_from_slice(block);
            out.truncate(end);
        }
        _ => out.extend_from_slice(&source[range]),
    }
}

/// Appends one string of a list.
#[inline(always)]
pub(crate) fn append_string(out: &mut Vec<u8>, strings: &Strings, index: usize) {
    append(out, strings.bytes(), strings.offsets()[index]..strings.offsets()[index + 1]);
}

/// Appends a separator, which is nearly always one byte or none.
#[inline(always)]
pub(crate) fn append_separator(out: &mut Vec<u8>, separator: &[u8]) {
    match separator {
        [] => {}
        [byte] => out.push(*byte),
        _ => out.extend_from_slice(separator),
    }
}
