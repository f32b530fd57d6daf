//! The first bytes of a file, which keep their layout in every version.

use super::{ALIGNMENT, FileError};

/// What every `.inferry` file starts with. No text and no protobuf model starts so.
pub const FILE_MAGIC: &[u8; 8] = b"\x89INFERRY";
/// The version that is written, and the newest that is read.
pub(super) const VERSION: u32 = 1;

pub(super) struct Header {
    /// Of everything after the header.
    pub(super) checksum: u32,
    pub(super) ir_len: u64,
    pub(super) file_len: u64,
}

impl Header {
    pub(super) const LEN: usize = 36;

    /// Where the first weight starts in a file whose IR has this length.
    pub(super) fn weights_start(ir_len: u64) -> u64 {
        (Header::LEN as u64 + ir_len).next_multiple_of(ALIGNMENT)
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = FILE_MAGIC.to_vec();
        bytes.extend([VERSION, self.checksum].map(u32::to_le_bytes).as_flattened());
        bytes.extend([self.ir_len, self.file_len].map(u64::to_le_bytes).as_flattened());
        bytes.extend(crc32c::crc32c(&bytes).to_le_bytes());
        bytes
    }

    /// Reads the `start` of a file of `len` bytes: all of it, if it is shorter than a header.
    pub(super) fn parse(start: &[u8], len: u64) -> Result<Header, FileError> {
        if start.iter().zip(FILE_MAGIC).any(|(found, expected)| found != expected) {
            return Err(FileError::Foreign);
        }
        if start.len() < Header::LEN {
            return Err(FileError::Truncated { found: len, expected: Header::LEN as u64 });
        }
        let number = |at: usize, size: usize| {
            start[at..at + size].iter().rfold(0, |number, &byte| number << 8 | u64::from(byte))
        };
        // A checksum of its own tells a damaged version or length from a newer or a cut file.
        if number(32, 4) != crc32c::crc32c(&start[..32]).into() {
            return Err(FileError::Damaged("its header does not match its checksum"));
        }
        let (version, checksum) = (number(8, 4) as u32, number(12, 4) as u32);
        let header = Header { checksum, ir_len: number(16, 8), file_len: number(24, 8) };
        if version > VERSION {
            Err(FileError::Newer(version))
        } else if len < header.file_len {
            Err(FileError::Truncated { found: len, expected: header.file_len })
        } else if len > header.file_len {
            Err(FileError::Damaged("it goes on past the end that its header gives"))
        } else if version == 0 || header.ir_len > len - Header::LEN as u64 {
            Err(FileError::Damaged("its header is not one that Inferry writes"))
        } else {
            Ok(header)
        }
    }
}
