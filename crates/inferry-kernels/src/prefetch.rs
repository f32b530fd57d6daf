//! Hints that bring memory into the caches before a kernel reads it.

/// Asks for the cache line at an address, which need not be valid.
#[inline(always)]
#[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), expect(unused_variables))]
pub(crate) fn prefetch(address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has SSE, and a prefetch is a hint that no address can make fault.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch is a hint that no address can make fault.
    unsafe {
        std::arch::asm!(
            "prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags)
        );
    }
}

/// Brings the next block of weights into the second-level cache, a little in each step of the loop
/// over this block. That keeps memory evenly busy.
#[derive(Clone, Copy)]
pub(crate) struct Ahead<T> {
    pub address: *const T,
    /// The elements by which the address advances in each step.
    pub pace: usize,
}

impl<T> Ahead<T> {
    #[inline(always)]
    pub(crate) fn fetch(&mut self) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: as in `prefetch`.
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T1>(self.address.cast());
        }
        self.address = self.address.wrapping_add(self.pace);
    }
}
