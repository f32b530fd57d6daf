//! A barrier for the compiler.

use std::arch::asm;
use std::arch::x86_64::__m256i;

/// Keeps the compiler from regrouping a chain of additions, which would need more registers.
#[inline]
#[target_feature(enable = "avx2")]
pub(crate) fn in_order(mut sum: __m256i) -> __m256i {
    // SAFETY: there is no instruction.
    unsafe { asm!("/* {} */", inout(ymm_reg) sum, options(nomem, nostack, preserves_flags)) };
    sum
}
