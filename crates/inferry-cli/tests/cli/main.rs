//! Runs the binary as a user would.

mod archives;
mod cases;
mod checkpoints;
mod commands;
mod embed;
mod generate;
mod inputs;
#[cfg(unix)]
mod manual;
mod maps;
mod mutations;
mod rules;
mod score;
#[cfg(unix)]
mod spared_files;
mod sparse;
mod text_files;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

fn case(name: &str) -> PathBuf {
    let (family, rest) = name.split_once('/').unwrap();
    archives::family(family).unwrap().join(rest)
}

/// The binary, with `folder` as its working directory and no way to the network.
fn inferry(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_inferry"));
    command.current_dir(folder).env("HF_HUB_OFFLINE", "1").env("HF_HUB_CACHE", folder.join("hub"));
    command
}

/// The standard output of a command that must succeed.
#[track_caller]
fn stdout(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{command:?}: {}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

/// The standard error of a command that must exit with `code`.
#[track_caller]
fn stderr(command: &mut Command, code: i32) -> String {
    let output = command.output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr).into_owned();
    assert_eq!(output.status.code(), Some(code), "{command:?}: {message}");
    message
}

/// The blocks of code in one language, on a page of the manual.
fn fenced<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let start = format!("```{language}\n");
    page.split(&start).skip(1).filter_map(|rest| rest.split("```").next()).collect()
}
