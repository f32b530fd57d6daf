//! Code generation and other chores of the Inferry workspace.
fn main() {}
