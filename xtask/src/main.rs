//! Code generation and other chores of the Inferry workspace: `cargo xtask <command>`.

mod codegen;
mod conformance;

use std::path::Path;

use anyhow::{Result, bail};

const USAGE: &str = "usage: cargo xtask codegen [--check] [proto|signatures|rules]...
       cargo xtask conformance [--no-optimize] [--only REGEX]";

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.split_first() {
        Some((command, rest)) if command == "codegen" => codegen::run(rest),
        Some((command, rest)) if command == "conformance" => conformance::run(rest),
        _ => bail!(USAGE),
    }
}

/// The root of the workspace.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}
