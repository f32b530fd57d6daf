//! The inferry command.
fn main() {}
