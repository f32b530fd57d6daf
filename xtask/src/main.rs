//! Code generation and other chores of the Inferry workspace: `cargo xtask <command>`.

mod codegen;
mod conformance;
mod targets;

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

const USAGE: &str = "usage: cargo xtask codegen [--check] [proto|signatures|rules]...
       cargo xtask conformance [--no-optimize] [--only REGEX]
       cargo xtask targets [check|arm|browser]...";

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.split_first() {
        Some((command, rest)) if command == "codegen" => codegen::run(rest),
        Some((command, rest)) if command == "conformance" => conformance::run(rest),
        Some((command, rest)) if command == "targets" => targets::run(rest),
        _ => bail!(USAGE),
    }
}

/// The root of the workspace.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

/// Runs a command in the root of the workspace.
fn succeed(command: &mut Command) -> Result<()> {
    let program = Path::new(command.get_program()).display().to_string();
    let status =
        command.current_dir(root()).status().with_context(|| format!("cannot run {program}"))?;
    ensure!(status.success(), "{program} failed: {status}");
    Ok(())
}
