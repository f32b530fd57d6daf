//! Aligned, zeroed allocations from the system.

use std::ops::Range;

/// A cache line, which is also the widest vector load.
pub(crate) const ALIGNMENT: usize = 64;

#[cfg(target_os = "linux")]
pub(crate) const HUGE_PAGE: usize = 2 << 20;

/// The heap may keep what is freed, as a model's unpacked weights are. A mapping goes back at once.
#[cfg(target_os = "linux")]
const SMALLEST_MAPPED: usize = 256 << 10;

/// An aligned, initialised allocation. No page of it is touched before its first use.
#[derive(Default)]
pub(crate) struct Block {
    pages: Pages,
    usable: Range<usize>,
}

enum Pages {
    Heap(Vec<u8>),
    #[cfg(target_os = "linux")]
    Mapped(memmap2::MmapMut),
    #[cfg(target_os = "linux")]
    Slab(crate::slab::Piece),
}

impl Default for Pages {
    fn default() -> Pages {
        Pages::Heap(Vec::new())
    }
}

impl Block {
    pub(crate) fn new(capacity: usize) -> Option<Block> {
        #[cfg(target_os = "linux")]
        if capacity >= SMALLEST_MAPPED {
            return Block::mapped(capacity);
        }
        let bytes: Vec<u8> = bytemuck::try_zeroed_vec(capacity.checked_add(ALIGNMENT)?).ok()?;
        let start = bytes.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        Some(Block { pages: Pages::Heap(bytes), usable: start..start + capacity })
    }

    /// For weights, which stay long and are read often.
    pub(crate) fn lasting(capacity: usize) -> Option<Block> {
        #[cfg(target_os = "linux")]
        if let Some(piece) = crate::slab::Piece::new(capacity) {
            return Some(Block { pages: Pages::Slab(piece), usable: 0..capacity });
        }
        Block::new(capacity)
    }

    pub(crate) fn capacity(&self) -> usize {
        self.usable.len()
    }

    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        match &self.pages {
            Pages::Heap(bytes) => &bytes[self.usable.clone()],
            #[cfg(target_os = "linux")]
            Pages::Mapped(map) => &map[self.usable.clone()],
            #[cfg(target_os = "linux")]
            Pages::Slab(piece) => piece.bytes(),
        }
    }

    #[inline]
    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        match &mut self.pages {
            Pages::Heap(bytes) => &mut bytes[self.usable.clone()],
            #[cfg(target_os = "linux")]
            Pages::Mapped(map) => &mut map[self.usable.clone()],
            #[cfg(target_os = "linux")]
            Pages::Slab(piece) => piece.bytes_mut(),
        }
    }
}

#[cfg(target_os = "linux")]
impl Block {
    /// Huge pages take 512 times fewer faults to fill, and fewer TLB misses to stream through.
    fn mapped(capacity: usize) -> Option<Block> {
        if capacity < HUGE_PAGE {
            let map = memmap2::MmapMut::map_anon(capacity).ok()?;
            return Some(Block { pages: Pages::Mapped(map), usable: 0..capacity });
        }
        let map = memmap2::MmapMut::map_anon(capacity.checked_add(HUGE_PAGE)?).ok()?;
        let start = map.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
        // Only a hint. The tail stays on small pages, so that no memory is wasted.
        let _ = map.advise_range(memmap2::Advice::HugePage, start, capacity - capacity % HUGE_PAGE);
        Some(Block { pages: Pages::Mapped(map), usable: start..start + capacity })
    }
}
