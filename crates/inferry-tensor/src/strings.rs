//! Many byte strings in one buffer.

use std::fmt;
use std::ops::{Index, Range};

/// A list of byte strings, stored end to end so that no string has an allocation of its own.
///
/// ```
/// let mut strings: inferry_tensor::Strings = ["a", "bc"].into_iter().collect();
/// strings.push_with(|bytes| bytes.extend([0xff, 0xfe]));
/// assert_eq!(&strings[1], b"bc");
/// assert_eq!(strings.len(), 3);
/// ```
#[derive(PartialEq, Eq, Hash)]
pub struct Strings {
    /// Always allocated: with AVX-512, `memcmp` stalls on an empty slice that points at no memory.
    bytes: Vec<u8>,
    /// String `i` is `bytes[offsets[i]..offsets[i + 1]]`.
    offsets: Vec<usize>,
}

impl Strings {
    /// An empty list.
    pub fn new() -> Strings {
        Strings::with_capacity(0, 0)
    }

    /// An empty list with room for `count` strings of `bytes` bytes in all.
    pub fn with_capacity(count: usize, bytes: usize) -> Strings {
        let mut offsets = Vec::with_capacity(count + 1);
        offsets.push(0);
        Strings { bytes: Vec::with_capacity(bytes.max(1)), offsets }
    }

    /// The number of strings.
    #[inline]
    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    /// Whether there are no strings.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// All the strings, end to end.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Where each string starts in [`bytes`](Self::bytes), and where the last one ends.
    #[inline]
    pub fn offsets(&self) -> &[usize] {
        &self.offsets
    }

    /// The strings in order.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> + DoubleEndedIterator + Clone {
        self.offsets.windows(2).map(|pair| &self.bytes[pair[0]..pair[1]])
    }

    /// Adds a string.
    #[inline]
    pub fn push(&mut self, string: impl AsRef<[u8]>) {
        self.push_with(|bytes| bytes.extend_from_slice(string.as_ref()));
    }

    /// Adds the string that `write` appends to the buffer. It must leave earlier bytes in place.
    #[inline]
    pub fn push_with<R>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> R) -> R {
        let result = write(&mut self.bytes);
        self.offsets.push(self.bytes.len());
        result
    }

    /// Adds a run of another list's strings. Panics if `range` is out of bounds.
    pub(crate) fn extend_from(&mut self, other: &Strings, range: Range<usize>) {
        let (start, base) = (other.offsets[range.start], self.bytes.len());
        self.bytes.extend_from_slice(&other.bytes[start..other.offsets[range.end]]);
        let ends = &other.offsets[range.start + 1..range.end + 1];
        self.offsets.extend(ends.iter().map(|end| end - start + base));
    }

    /// The bytes that the strings and their offsets take.
    pub fn size_in_bytes(&self) -> usize {
        self.bytes.len() + size_of_val(self.offsets.as_slice())
    }
}

impl Clone for Strings {
    fn clone(&self) -> Strings {
        let mut copy = Strings::with_capacity(self.len(), self.bytes.len());
        copy.extend_from(self, 0..self.len());
        copy
    }
}

impl Default for Strings {
    fn default() -> Strings {
        Strings::new()
    }
}

impl Index<usize> for Strings {
    type Output = [u8];

    #[inline]
    fn index(&self, index: usize) -> &[u8] {
        &self.bytes[self.offsets[index]..self.offsets[index + 1]]
    }
}

impl<S: AsRef<[u8]>> Extend<S> for Strings {
    fn extend<I: IntoIterator<Item = S>>(&mut self, strings: I) {
        strings.into_iter().for_each(|string| self.push(string));
    }
}

impl<S: AsRef<[u8]>> FromIterator<S> for Strings {
    fn from_iter<I: IntoIterator<Item = S>>(strings: I) -> Strings {
        let mut list = Strings::new();
        list.extend(strings);
        list
    }
}

impl fmt::Debug for Strings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter().map(String::from_utf8_lossy)).finish()
    }
}
