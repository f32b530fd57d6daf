//! The sorted table that a checkpoint's index is stored in.

use std::borrow::Cow;
use std::collections::HashMap;

use super::{masked, varint};
use crate::error::invalid;
use crate::{ImportError, Result};

const FOOTER_BYTES: usize = 48;
const MAGIC: u64 = 0xdb47_7524_8b80_fb57;

/// Compression and shared key prefixes make entries larger than their file, but never by this much.
const MOST_GROWTH: usize = 64;

type Entries = Vec<(Vec<u8>, Vec<u8>)>;

/// Every key and its value.
pub(super) fn parse(file: &[u8]) -> Result<HashMap<Vec<u8>, Vec<u8>>> {
    let footer =
        file.last_chunk::<FOOTER_BYTES>().filter(|footer| footer.ends_with(&MAGIC.to_le_bytes()));
    let mut handles = &footer
        .ok_or_else(|| invalid!("the file is truncated, or is not a checkpoint's index"))?[..];
    let mut table = Table { file, budget: file.len().saturating_mul(MOST_GROWTH) };
    let _metadata = handle(&mut handles)?;
    let mut entries = HashMap::new();
    for (_, location) in table.block(handle(&mut handles)?)? {
        entries.extend(table.block(handle(&mut &location[..])?)?);
    }
    Ok(entries)
}

/// A block's offset and size.
fn handle(bytes: &mut &[u8]) -> Result<(usize, usize)> {
    varint(bytes).zip(varint(bytes)).ok_or_else(corrupt)
}

fn corrupt() -> ImportError {
    invalid!("the index is corrupt")
}

struct Table<'a> {
    file: &'a [u8],
    /// The bytes that may still be unpacked.
    budget: usize,
}

impl Table<'_> {
    fn block(&mut self, (offset, size): (usize, usize)) -> Result<Entries> {
        let stored = self.file.get(offset..).and_then(|rest| rest.split_at_checked(size));
        let Some((contents, &[compression, a, b, c, d, ..])) = stored else {
            return Err(corrupt());
        };
        if masked(crc32c::crc32c_append(crc32c::crc32c(contents), &[compression]))
            != u32::from_le_bytes([a, b, c, d])
        {
            return Err(invalid!("the index is corrupt: a block's checksum does not match"));
        }
        self.unpack(contents, compression)
            .and_then(|contents| self.entries(&contents))
            .ok_or_else(corrupt)
    }

    fn unpack<'b>(&mut self, contents: &'b [u8], compression: u8) -> Option<Cow<'b, [u8]>> {
        self.spend(contents.len())?;
        match compression {
            0 => Some(contents.into()),
            1 => {
                self.spend(snap::raw::decompress_len(contents).ok()?)?;
                Some(snap::raw::Decoder::new().decompress_vec(contents).ok()?.into())
            }
            _ => None,
        }
    }

    fn entries(&mut self, block: &[u8]) -> Option<Entries> {
        let (body, restart_count) = block.split_last_chunk()?;
        let restart_bytes = (u32::from_le_bytes(*restart_count) as usize).checked_mul(4)?;
        let mut rest = &body[..body.len().checked_sub(restart_bytes)?];
        let (mut entries, mut key) = (Vec::new(), Vec::new());
        while !rest.is_empty() {
            let (shared, added, value_len) =
                (varint(&mut rest)?, varint(&mut rest)?, varint(&mut rest)?);
            key = [key.get(..shared)?, rest.split_off(..added)?].concat();
            self.spend(shared)?;
            entries.push((key.clone(), rest.split_off(..value_len)?.to_vec()));
        }
        Some(entries)
    }

    fn spend(&mut self, bytes: usize) -> Option<()> {
        self.budget = self.budget.checked_sub(bytes)?;
        Some(())
    }
}
