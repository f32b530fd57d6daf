//! What the fuzzers call, and what they start from. The command line's tests share both files.
//!
//! This crate knows nothing of libFuzzer; each file in `bin` hands it one target.
//!
//! ```
//! inferry_fuzz::targets::regex(b"a+\nb\ncaat");
//! ```

pub mod seeds;
pub mod targets;
