//! Aligned, zeroed allocations from the system.

use std::ops::Range;

/// A cache line, which is also the widest vector load.
const ALIGNMENT: usize = 64;

/// An aligned, initialised allocation. No page of it is touched before its first use.
#[derive(Default)]
pub(crate) struct Block {
    pages: Pages,
    usable: Range<usize>,
}

enum Pages {
    Heap(Vec<u8>),
    #[cfg(target_os = "linux")]
    Huge(memmap2::MmapMut),
}

impl Default for Pages {
    fn default() -> Pages {
        Pages::Heap(Vec::new())
    }
}

impl Block {
    pub(crate) fn new(capacity: usize) -> Option<Block> {
        #[cfg(target_os = "linux")]
        if capacity >= Block::HUGE_PAGE {
            return Block::on_huge_pages(capacity);
        }
        let bytes: Vec<u8> = bytemuck::try_zeroed_vec(capacity.checked_add(ALIGNMENT)?).ok()?;
        let start = bytes.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        Some(Block { pages: Pages::Heap(bytes), usable: start..start + capacity })
    }

    pub(crate) fn capacity(&self) -> usize {
        self.usable.len()
    }

    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        match &self.pages {
            Pages::Heap(bytes) => &bytes[self.usable.clone()],
            #[cfg(target_os = "linux")]
            Pages::Huge(map) => &map[self.usable.clone()],
        }
    }

    #[inline]
    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        match &mut self.pages {
            Pages::Heap(bytes) => &mut bytes[self.usable.clone()],
            #[cfg(target_os = "linux")]
            Pages::Huge(map) => &mut map[self.usable.clone()],
        }
    }
}

#[cfg(target_os = "linux")]
impl Block {
    const HUGE_PAGE: usize = 2 << 20;

    /// Huge pages take 512 times fewer faults to fill, and fewer TLB misses to stream through.
    fn on_huge_pages(capacity: usize) -> Option<Block> {
        let map = memmap2::MmapMut::map_anon(capacity.checked_add(Block::HUGE_PAGE)?).ok()?;
        let start = map.as_ptr().addr().wrapping_neg() % Block::HUGE_PAGE;
        // Only a hint. The tail stays on small pages, so that no memory is wasted.
        let _ = map.advise_range(
            memmap2::Advice::HugePage,
            start,
            capacity - capacity % Block::HUGE_PAGE,
        );
        Some(Block { pages: Pages::Huge(map), usable: start..start + capacity })
    }
}
