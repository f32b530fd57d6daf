//! What the fuzzers call, start from and mutate with. The command line's tests share the modules.
//!
//! Those know nothing of libFuzzer; each file in `bin` hands it one target through [`fuzz!`].
//!
//! ```
//! inferry_fuzz::targets::regex(b"a+\nb\ncaat");
//! ```

pub mod mutator;
pub mod seeds;
pub mod targets;

/// Makes a fuzzer of a target. Three mutations in four change a field, if the input has any.
#[macro_export]
macro_rules! fuzz {
    ($target:ident) => {
        libfuzzer_sys::fuzz_target!(|bytes: &[u8]| $crate::targets::$target(bytes));

        libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
            match $crate::mutator::Mutator(seed.into()).damage_field(&data[..size]) {
                Some(mutant) if seed % 4 > 0 && mutant.len() <= max_size => {
                    data[..mutant.len()].copy_from_slice(&mutant);
                    mutant.len()
                }
                _ => libfuzzer_sys::fuzzer_mutate(data, size, max_size),
            }
        });
    };
}
