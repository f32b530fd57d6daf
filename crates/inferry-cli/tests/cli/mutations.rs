//! A short, seeded run of each fuzz target. They need the libraries that only this crate has all of.

#![allow(unreachable_pub, reason = "the files are also a library's")]

#[path = "../../../../xtask/fuzz/src/seeds.rs"]
mod seeds;
#[path = "../../../../xtask/fuzz/src/targets.rs"]
mod targets;

use std::path::Path;

const MUTANTS: usize = 400;

#[test]
fn damaged_inputs_cause_no_panic() {
    let mut state = 1u64;
    let mut below = |bound: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % bound
    };
    for (name, target, seeds) in seeds::all(Path::new("../..")) {
        assert!(!seeds.is_empty(), "{name} has no seeds");
        for number in 0..MUTANTS {
            let mut bytes = seeds[number % seeds.len()].clone();
            let at = below(bytes.len().max(1));
            match (below(8), bytes.get_mut(at)) {
                (0, _) | (_, None) => bytes.truncate(at),
                (1, _) => bytes.insert(at, below(256) as u8),
                (2..5, Some(byte)) => *byte ^= 1 << below(8),
                (_, Some(byte)) => *byte = [0, 1, 2, 0x7f, 0xff][below(5)],
            }
            assert!(std::panic::catch_unwind(|| target(&bytes)).is_ok(), "{name}, mutant {number}");
        }
    }
}
