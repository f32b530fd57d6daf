//! A short, seeded run of each fuzz target. They need the libraries that only this crate has all of.

#![allow(unreachable_pub, reason = "the files are also a library's")]

#[path = "../../../../xtask/fuzz/src/mutator.rs"]
mod mutator;
#[path = "../../../../xtask/fuzz/src/seeds.rs"]
mod seeds;
#[path = "../../../../xtask/fuzz/src/targets.rs"]
mod targets;

use std::path::Path;

const MUTANTS: usize = 400;

#[test]
fn damaged_inputs_cause_no_panic() {
    let mut mutator = mutator::Mutator(1);
    for (name, target, seeds) in seeds::all(Path::new("../..")) {
        assert!(!seeds.is_empty(), "{name} has no seeds");
        for number in 0..MUTANTS {
            let mut bytes = seeds[number % seeds.len()].clone();
            match mutator.damage_field(&bytes) {
                Some(mutant) if number % 2 == 0 => bytes = mutant,
                _ => mutator.damage_bytes(&mut bytes),
            }
            assert!(std::panic::catch_unwind(|| target(&bytes)).is_ok(), "{name}, mutant {number}");
        }
    }
}
