//! `--rules` and the `rules` command.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use crate::{inferry, stderr, stdout};

/// A folder with the model, the table and the inputs of the manual's walk-through.
fn walk_through() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let data = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/soft_gate");
    for name in ["soft_gate.onnx", "soft_gate.textproto", "x.json", "gate.json"] {
        fs::copy(data.join(name), folder.path().join(name)).unwrap();
    }
    folder
}

#[test]
fn a_table_makes_a_refused_model_run() {
    let folder = walk_through();
    let run = |model: &str, flags: &[&str]| {
        let mut command = inferry(folder.path());
        command.args(["run", model, "--input", "x=x.json", "--input", "gate=gate.json"]);
        command.args(["--output-format", "json"]).args(flags);
        command
    };
    let refusal = stderr(&mut run("soft_gate.onnx", &[]), 1);
    assert!(refusal.contains(r#"inputs: ["x", "gate"] outputs: ["y"]"#), "{refusal}");

    let text = ["--rules", "soft_gate.textproto"];
    stdout(inferry(folder.path()).args(["rules", "convert", text[1], "soft_gate.binpb"]));
    stdout(inferry(folder.path()).args(["convert", "soft_gate.onnx", "gate.inferry"]).args(text));
    for mut command in [
        run("soft_gate.onnx", &text),
        run("soft_gate.onnx", &["--rules", "soft_gate.binpb"]),
        run("gate.inferry", &[]),
    ] {
        assert_eq!(stdout(&mut command), "{\"y\":[1.0,4.0]}\n");
    }
}

#[test]
fn check_counts_declarations_and_fails_on_a_fault() {
    let folder = walk_through();
    let check = |file: &[&str]| {
        let mut command = inferry(folder.path());
        command.args(["rules", "check"]).args(file);
        command
    };
    assert!(stdout(&mut check(&[])).ends_with("found no faults\n"));
    assert!(stdout(&mut check(&["soft_gate.textproto"])).starts_with("read 1 declaration\n"));

    let table = fs::read_to_string(folder.path().join("soft_gate.textproto")).unwrap();
    fs::write(folder.path().join("bad.textproto"), table.replace("Mul", "Mull")).unwrap();
    let output = check(&["bad.textproto"]).output().unwrap();
    let faults = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(faults.contains("bad.textproto:1: entry 1") && faults.contains("\"Mul\"?"), "{faults}");
}

#[test]
fn list_and_explain_show_added_entries() {
    let folder = walk_through();
    let rules = |words: &[&str]| {
        stdout(
            inferry(folder.path())
                .arg("rules")
                .args(words)
                .args(["--rules", "soft_gate.textproto"]),
        )
    };
    let list = rules(&["list", "onnx"]);
    let line = list.lines().find(|line| line.contains("com.example.SoftGate")).unwrap();
    assert!(line.ends_with("Sigmoid, Mul") && !list.contains("tensorflow"), "{line}");
    assert!(rules(&["explain", "onnx", "SoftGate"]).contains("# IR: Sigmoid("));
}
