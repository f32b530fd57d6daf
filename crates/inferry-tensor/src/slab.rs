//! Huge pages for weights that are each too small for one. A decoder streams through hundreds of
//! them for every token, and on small pages it waits for the page tables.

#![expect(unsafe_code, reason = "the pieces of one mapping have different owners")]

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use memmap2::{Advice, MmapMut, MmapRaw, UncheckedAdvice};

use crate::block::{ALIGNMENT, HUGE_PAGE};

/// Only the part that is used takes memory.
const SLAB_BYTES: usize = 32 * HUGE_PAGE;

/// A larger block wastes little on huge pages of its own.
const LARGEST_PIECE: usize = 4 * HUGE_PAGE;

/// No system's small pages are larger, so whole ones of these can be given back.
const SMALL_PAGE: usize = 64 << 10;

thread_local! {
    /// The slab that is being filled, and how far. It is unmapped with its last piece.
    static CURRENT: RefCell<(Weak<MmapRaw>, usize)> = const { RefCell::new((Weak::new(), 0)) };
}

/// Zeroed bytes of a slab, which no other piece has or will have.
pub(crate) struct Piece {
    slab: Arc<MmapRaw>,
    start: usize,
    len: usize,
}

impl Piece {
    pub(crate) fn new(len: usize) -> Option<Piece> {
        if !(SMALL_PAGE..=LARGEST_PIECE).contains(&len) {
            return None;
        }
        CURRENT.with_borrow_mut(|(current, used)| {
            let (slab, start) = match current.upgrade().filter(|_| *used + len <= SLAB_BYTES) {
                Some(slab) => (slab, *used),
                None => (Arc::new(MmapRaw::from(MmapMut::map_anon(SLAB_BYTES).ok()?)), 0),
            };
            if start == 0 {
                // Only a hint. The start stays on small pages, so that a small model wastes nothing.
                let _ = slab.advise_range(Advice::HugePage, HUGE_PAGE, SLAB_BYTES - HUGE_PAGE);
            }
            (*current, *used) = (Arc::downgrade(&slab), (start + len).next_multiple_of(ALIGNMENT));
            Some(Piece { slab, start, len })
        })
    }

    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        // SAFETY: the piece lies in the slab, which it keeps mapped, and nothing else uses these bytes.
        unsafe { std::slice::from_raw_parts(self.slab.as_ptr().add(self.start), self.len) }
    }

    #[inline]
    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above.
        unsafe { std::slice::from_raw_parts_mut(self.slab.as_mut_ptr().add(self.start), self.len) }
    }
}

impl Drop for Piece {
    /// Gives its pages back, since other pieces may keep the slab for long.
    fn drop(&mut self) {
        let address = self.bytes().as_ptr().addr();
        let skipped = address.next_multiple_of(SMALL_PAGE) - address;
        let len = (self.len - skipped) / SMALL_PAGE * SMALL_PAGE;
        // SAFETY: these pages lie within the piece, and nothing reads them again.
        let _ = unsafe {
            self.slab.unchecked_advise_range(UncheckedAdvice::DontNeed, self.start + skipped, len)
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_are_apart_and_outlive_their_neighbours() {
        let filled = |index: u8| {
            let mut piece = Piece::new(SMALL_PAGE + 70_001 * usize::from(index)).unwrap();
            assert!(piece.bytes().as_ptr().addr().is_multiple_of(ALIGNMENT));
            piece.bytes_mut().fill(index);
            (index, piece)
        };
        let mut pieces = Vec::from_iter((0..48).map(filled));
        assert!(!Arc::ptr_eq(&pieces[0].1.slab, &pieces[47].1.slab));
        pieces.retain(|(index, _)| index % 2 == 1);
        for (index, piece) in pieces {
            assert!(piece.bytes() == vec![index; piece.len]);
        }
    }
}
