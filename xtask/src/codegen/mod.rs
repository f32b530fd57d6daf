//! Writes the committed files of the `generated/` folders, or checks that they are current.

#[cfg(feature = "rules")]
mod operators;
mod proto;
#[cfg(feature = "rules")]
mod rules;
mod service;
#[cfg(feature = "signatures")]
mod signatures;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::{USAGE, root};

/// A file that a step produces, by its path from the workspace's root.
struct Generated {
    path: PathBuf,
    content: Vec<u8>,
}

type Step = fn() -> Result<Vec<Generated>>;

/// The steps after `proto` use the generated protobuf types as they were when xtask was built.
const STEPS: &[(&str, Step)] = &[
    ("proto", proto::generate),
    ("proto", service::generate),
    #[cfg(feature = "signatures")]
    ("signatures", signatures::generate),
    #[cfg(feature = "rules")]
    ("rules", rules::generate),
    #[cfg(feature = "rules")]
    ("rules", operators::generate),
];

/// Runs the steps that `arguments` name, or all of them.
pub(crate) fn run(arguments: &[String]) -> Result<()> {
    let check = arguments.iter().any(|argument| argument == "--check");
    let chosen: Vec<&str> =
        arguments.iter().map(String::as_str).filter(|argument| *argument != "--check").collect();
    if let Some(unknown) = chosen.iter().find(|name| STEPS.iter().all(|(step, _)| step != *name)) {
        bail!("this build has no step `{unknown}`\n{USAGE}");
    }

    let mut stale = Vec::new();
    for (name, step) in STEPS.iter().filter(|(name, _)| chosen.is_empty() || chosen.contains(name))
    {
        for file in step().with_context(|| format!("step `{name}`"))? {
            let path = root().join(&file.path);
            if fs::read(&path).is_ok_and(|old| old == file.content) {
                continue;
            }
            if check {
                stale.push(file.path.display().to_string());
            } else {
                write(&path, &file.content).with_context(|| path.display().to_string())?;
                eprintln!("wrote {}", file.path.display());
            }
        }
    }
    ensure!(stale.is_empty(), "out of date: {}; run `cargo xtask codegen`", stale.join(", "));
    Ok(())
}

fn write(path: &Path, content: &[u8]) -> Result<()> {
    fs::create_dir_all(path.parent().context("no folder")?)?;
    Ok(fs::write(path, content)?)
}

/// The entries of a folder, in an order that is the same on every machine.
fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listing = fs::read_dir(folder).with_context(|| folder.display().to_string())?;
    let mut paths = listing.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}
