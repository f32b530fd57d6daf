//! Elements narrower than a byte: packed low bits first in files, and a byte each in tensors.

/// The bytes that `count` elements of `bits` bits take in a file.
pub(super) fn packed_size(count: usize, bits: usize) -> usize {
    count / 8 * bits + (count % 8 * bits).div_ceil(8)
}

/// Spreads the elements that are packed at the start of `buffer` over all of it.
pub(super) fn unpack_in_place(buffer: &mut [u8], bits: usize) {
    // From the end, so that no byte is overwritten before its last element has been taken.
    for index in (0..buffer.len()).rev() {
        let (byte, shift) = (index * bits / 8, index * bits % 8);
        let next = if shift + bits > 8 { buffer[byte + 1] } else { 0 };
        buffer[index] = (u16::from_le_bytes([buffer[byte], next]) >> shift) as u8 & mask(bits);
    }
}

pub(super) fn pack(elements: &[u8], bits: usize) -> Vec<u8> {
    let mut packed = vec![0; packed_size(elements.len(), bits)];
    for (index, element) in elements.iter().enumerate() {
        let (byte, shift) = (index * bits / 8, index * bits % 8);
        let [low, high] = (u16::from(element & mask(bits)) << shift).to_le_bytes();
        packed[byte] |= low;
        if high != 0 {
            packed[byte + 1] |= high;
        }
    }
    packed
}

pub(super) fn mask(bits: usize) -> u8 {
    (1 << bits) - 1
}
