//! A run of steps that is summed in 16 bits, and widened once.
//!
//! Six rows take all sixteen registers. A compiler spills some of them in one build and none in the
//! next, so the loop is in assembly.

use std::arch::asm;
use std::arch::x86_64::__m256i;

use crate::int8::pack::{CHUNK_STEPS, WeightLines};
use crate::prefetch::Ahead;

/// Bytes from one row of a strip's chunk to the next.
const ROW_BYTES: usize = CHUNK_STEPS * 8;

/// How far ahead the weights are brought from the second-level cache into the first.
const LEAD_BYTES: usize = 1024;

/// Adds the products of one line of a step. Row `r` has its sums in `ymm{r}` and `ymm1{r}`.
macro_rules! add_line {
    ($line:literal, $($row:literal)*) => {
        concat!(
            "vmovdqu ymm6, [{b} + 64 * ", $line, "]\n",
            "vmovdqu ymm7, [{b} + 64 * ", $line, " + 32]\n",
            $(
                "vpbroadcastd ymm8, [{a} + {row_bytes} * ", $row, " + 4 * ", $line, "]\n",
                "vpmaddubsw ymm9, ymm8, ymm6\n",
                "vpaddw ymm", $row, ", ymm", $row, ", ymm9\n",
                "vpmaddubsw ymm8, ymm8, ymm7\n",
                "vpaddw ymm1", $row, ", ymm1", $row, ", ymm8\n",
            )*
        )
    };
}

/// Starts the sums with the products of a step's first line.
macro_rules! first_line {
    ($($row:literal)*) => {
        concat!(
            "vmovdqu ymm6, [{b}]\n",
            "vmovdqu ymm7, [{b} + 32]\n",
            $(
                "vpbroadcastd ymm8, [{a} + {row_bytes} * ", $row, "]\n",
                "vpmaddubsw ymm", $row, ", ymm8, ymm6\n",
                "vpmaddubsw ymm1", $row, ", ymm8, ymm7\n",
            )*
        )
    };
}

/// Adds neighbouring 16-bit sums to each other, and to the 32-bit ones in memory.
macro_rules! widen {
    ($($row:literal)*) => {
        concat!(
            "vpcmpeqw ymm6, ymm6, ymm6\n",
            "vpabsw ymm6, ymm6\n",
            $(
                "vpmaddwd ymm8, ymm6, ymm", $row, "\n",
                "vpmaddwd ymm9, ymm6, ymm1", $row, "\n",
                "vpaddd ymm8, ymm8, [{sums} + 64 * ", $row, "]\n",
                "vpaddd ymm9, ymm9, [{sums} + 64 * ", $row, " + 32]\n",
                "vmovdqu [{sums} + 64 * ", $row, "], ymm8\n",
                "vmovdqu [{sums} + 64 * ", $row, " + 32], ymm9\n",
            )*
        )
    };
}

/// Adds the products of the `steps` and of the `N` rows of unsigned levels at `a`.
///
/// # Safety
/// The CPU must have AVX2, and `N` be 1, 2, 4 or 6. There must be steps, within the reach of the
/// first, and a chunk of a strip must have them from `a` on.
#[inline]
#[target_feature(enable = "avx2")]
pub(super) unsafe fn add_run<const N: usize>(
    sums: &mut [[__m256i; 2]; N],
    a: *const i32,
    steps: &[WeightLines],
    ahead: &mut Ahead<i32>,
) {
    macro_rules! run {
        ($($row:literal)*) => {
            asm!(
                first_line!($($row)*),
                "jmp 3f",
                "2:",
                add_line!(0, $($row)*),
                "3:",
                add_line!(1, $($row)*),
                "prefetcht1 [{ahead}]",
                "prefetcht0 [{b} + {lead}]",
                "prefetcht0 [{b} + {lead} + 64]",
                "lea {ahead}, [{ahead} + 4 * {pace}]",
                "add {a}, 8",
                "sub {b}, -128",
                "cmp {b}, {end}",
                "jne 2b",
                widen!($($row)*),
                a = inout(reg) a => _,
                b = inout(reg) steps.as_ptr() => _,
                end = in(reg) steps.as_ptr_range().end,
                sums = in(reg) sums.as_mut_ptr(),
                ahead = inout(reg) ahead.address,
                pace = in(reg) ahead.pace,
                row_bytes = const ROW_BYTES,
                lead = const LEAD_BYTES,
                out("ymm0") _, out("ymm1") _, out("ymm2") _, out("ymm3") _,
                out("ymm4") _, out("ymm5") _, out("ymm6") _, out("ymm7") _,
                out("ymm8") _, out("ymm9") _, out("ymm10") _, out("ymm11") _,
                out("ymm12") _, out("ymm13") _, out("ymm14") _, out("ymm15") _,
                options(nostack),
            )
        };
    }
    // SAFETY: the caller's promise. Only the sums of the `N` rows are written.
    unsafe {
        match N {
            1 => run!(0),
            2 => run!(0 1),
            4 => run!(0 1 2 3),
            6 => run!(0 1 2 3 4 5),
            _ => unreachable!("a strip of {N} rows"),
        }
    }
}
