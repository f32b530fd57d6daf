//! Runs trained models on the CPU, in pure Rust.
