//! The shell commands of the README and the manual, with tiny models in the place of published ones.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::json;

use crate::{archives, case, fenced, stdout};

/// Programs that build, install or call a server. Other checks cover their commands.
const LEFT_OUT: [&str; 6] = ["cargo", "cd", "curl", "npm", "pip", "python"];

/// `embed` gets a default model that needs no network, and `serve` stops once it listens on free ports.
const PRELUDE: &str = r#"
set -euo pipefail
dot() { cat; }
inferry() {
  case "$*" in
    serve*)
      : > log
      "$INFERRY" "$@" --http 127.0.0.1:0 --grpc 127.0.0.1:0 2> log &
      until grep -q serving log; do kill -0 $! || { cat log >&2; return 1; }; sleep 0.1; done
      kill $! && wait $! ;;
    embed*--model*) "$INFERRY" "$@" ;;
    embed*) "$INFERRY" "$@" --model zoo/minilm ;;
    *) "$INFERRY" "$@" <<< Hello ;;
  esac
}
"#;

#[test]
fn the_manuals_commands_succeed() -> Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let folder = tempfile::tempdir()?;
    add_files(&root, folder.path())?;
    let mut pages = vec![root.join("README.md")];
    for entry in fs::read_dir(root.join("docs"))? {
        pages.extend(Some(entry?.path()).filter(|path| path.is_file()));
    }
    let mut calls = 0;
    for page in pages {
        let text = fs::read_to_string(&page)?.replace("cargo run --release --", "inferry");
        for block in fenced(&text.replace("\\\n", ""), "sh") {
            let is_run =
                |line: &&str| !line.split(' ').next().is_some_and(|it| LEFT_OUT.contains(&it));
            let script = Vec::from_iter(block.lines().filter(is_run)).join("\n");
            calls += script.lines().filter(|line| line.starts_with("inferry ")).count();
            let mut shell = Command::new("bash");
            shell.current_dir(&folder).env("INFERRY", env!("CARGO_BIN_EXE_inferry"));
            stdout(shell.env("HF_HUB_OFFLINE", "1").args(["-c", &[PRELUDE, &script].concat()]));
        }
    }
    assert!(calls > 20, "only {calls} commands were found");
    Ok(())
}

/// All that the commands name. A folder is taken before a Hub model of the same name.
fn add_files(root: &Path, folder: &Path) -> Result<()> {
    let tiny = |name: &str| root.join("crates/inferry-pipeline/tests/models").join(name);
    let embedders = [
        ("zoo/minilm", tiny("encoder")),
        ("sentence-transformers/all-MiniLM-L6-v2", tiny("encoder")),
        ("intfloat/e5-small-v2", case("checkpoints/bert/model")),
        ("sentence-transformers/paraphrase-albert-small-v2", case("checkpoints/albert/model")),
    ];
    let others = [
        ("zoo/distilbert-sst2", tiny("classifier")),
        ("zoo/reranker", tiny("scorer")),
        ("my-fine-tuned-model", case("checkpoints/bert/model")),
        (
            "HuggingFaceTB/SmolLM2-135M-Instruct",
            archives::unpacked("tests", "decoders")?.join("llama"),
        ),
    ];
    for (name, model) in embedders.iter().chain(&others) {
        let copy = folder.join(name);
        fs::create_dir_all(&copy)?;
        for file in ["tokenizer.json", "tokenizer_config.json"] {
            fs::copy(tiny("encoder").join(file), copy.join(file))?;
        }
        for entry in fs::read_dir(model)? {
            let entry = entry?;
            if entry.file_type()?.is_file() {
                fs::copy(entry.path(), copy.join(entry.file_name()))?;
            }
        }
    }
    let module = |path, class| json!({ "path": path, "type": format!("sentence_transformers.models.{class}") });
    for copy in embedders.map(|(name, _)| folder.join(name)) {
        let modules = json!([module("", "Transformer"), module("pool", "Pooling")]);
        fs::create_dir(copy.join("pool"))?;
        fs::write(copy.join("pool/config.json"), json!({ "pooling_mode": "mean" }).to_string())?;
        fs::write(copy.join("modules.json"), modules.to_string())?;
    }
    fs::copy(tiny("encoder/model.onnx"), folder.join("model.onnx"))?;
    let page = fs::read_to_string(root.join("docs/checkpoints.md"))?;
    fs::write(
        folder.join("albert.textproto"),
        fenced(&page, "textproto").first().context("no table")?,
    )?;
    Ok(symlink(root.join("crates"), folder.join("crates"))?)
}
