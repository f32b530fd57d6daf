//! The contracts of `run`, `bench` and `inspect`.

use std::{fs, io};

use anyhow::Result;
use inferry::Tensor;
use inferry::tensor::{Memory, npy};
use serde_json::{Value as Json, json};
use tempfile::TempDir;

use crate::{case, inferry, stderr, stdout};

/// A folder with `same.onnx`, which gives back its input `x` of two floats, and with `x.json`.
fn workplace() -> Result<TempDir> {
    let folder = tempfile::tempdir()?;
    fs::copy(case("awkward/input_is_output/model.onnx"), folder.path().join("same.onnx"))?;
    fs::write(folder.path().join("x.json"), "[1, -2.5]")?;
    Ok(folder)
}

#[test]
fn run_reads_what_it_writes_in_every_format() -> Result<()> {
    let folder = workplace()?;
    let run = |args: &[&str]| stdout(inferry(folder.path()).args(["run", "same.onnx"]).args(args));
    for (format, file) in
        [("npy", "a=b/x.npy"), ("json", "x=a=b/x.json"), ("pb", "a=b/output_0.pb")]
    {
        run(&["--input", "x.json", "--output-dir", "a=b", "--output-format", format]);
        assert_eq!(run(&["--input", file]), "x: float32[2] [1.0, -2.5]\n");
    }
    let written = npy::read(&fs::read(folder.path().join("a=b/x.npy"))?, &Memory::new(1024))?;
    assert_eq!(written, Tensor::vector([1.0f32, -2.5]));
    assert_eq!(run(&["--input", "x.json", "--output-format", "json"]), "{\"x\":[1.0,-2.5]}\n");
    Ok(())
}

#[test]
fn wrong_usage_and_refusals_have_their_own_status() -> Result<()> {
    let folder = workplace()?;
    for (args, code, cause) in [
        ("run", 2, "<MODEL>"),
        ("run same.onnx --threads 0", 2, "--threads"),
        ("run same.onnx --output-format pb", 2, "--output-dir"),
        ("embed", 2, "TEXT"),
        ("run absent.onnx", 1, "absent.onnx"),
        ("run same.onnx --input absent.npy", 1, "absent.npy"),
        ("run same.onnx --input same.onnx", 1, ".json, .txt or .pb"),
        ("run same.onnx --input x.json --input x.json", 1, "twice"),
    ] {
        let message = stderr(inferry(folder.path()).args(args.split(' ')), code);
        assert!(message.contains(cause), "{args}: {message}");
    }
    Ok(())
}

#[test]
fn a_closed_pipe_is_no_failure() -> Result<()> {
    let (folder, (reader, writer)) = (workplace()?, io::pipe()?);
    drop(reader);
    assert_eq!(stderr(inferry(folder.path()).args(["inspect", "same.onnx"]).stdout(writer), 0), "");
    Ok(())
}

#[test]
fn bench_makes_up_inputs_and_profiles() -> Result<()> {
    let args = ["bench", "model.onnx", "--runs", "3", "--json", "--profile"];
    let report: Json = stdout(inferry(&case("models/bert-dynamo-eager")).args(args)).parse()?;
    assert!(report["load_ms"].is_f64());
    assert_eq!(report["run_ms"].as_array().map(Vec::len), Some(3));
    assert!(report["profile"].as_array().unwrap().iter().any(|op| op["gflops"].is_f64()));
    Ok(())
}

#[test]
fn inspect_gives_named_dimensions_and_what_is_unsupported() -> Result<()> {
    let inspect = |name| stdout(inferry(&case(name)).args(["inspect", "model.onnx", "--json"]));
    let bert: Json = inspect("models/bert-dynamo-eager").parse()?;
    let input = &bert["signatures"][0]["inputs"][0];
    assert_eq!(
        (&input["name"], &input["shape"]),
        (&json!("input_ids"), &json!(["batch", "sequence"]))
    );
    assert_eq!(bert["unsupported"], json!([]));
    let foreign: Json = inspect("refusals/op_three_unheard_of").parse()?;
    assert_eq!(foreign["unsupported"].as_array().map(Vec::len), Some(3));
    Ok(())
}

#[cfg(unix)]
#[test]
fn a_private_file_stays_private_when_it_is_replaced() -> Result<()> {
    use std::os::unix::fs::PermissionsExt;

    let folder = workplace()?;
    for (file, args) in [
        ("x.npy", &["run", "same.onnx", "--input", "x.json", "--output-dir", "."][..]),
        ("same.inferry", &["convert", "same.onnx", "same.inferry"]),
    ] {
        let path = folder.path().join(file);
        fs::File::create(&path)?.set_permissions(fs::Permissions::from_mode(0o600))?;
        stdout(inferry(folder.path()).args(args));
        let written = path.metadata()?;
        assert!(written.len() > 0);
        assert_eq!(written.permissions().mode() & 0o777, 0o600);
    }
    Ok(())
}
