//! Benchmarks of Inferry.
