//! Every case under `tests/cases`, in folders and in `.tar.gz` archives, laid out as ONNX test data.
//! Exactly those in `known_failures.txt` must fail, and in the way that it says.
//!
//! A case's `case.json` may give `rtol` and `atol`, or `error`: groups of words, where the refusal
//! must hold a word of each group. The expected outputs come from other runtimes, as its `note` says.
//!
//! The models under `format-1` were written in version 1 of the `.inferry` format. Every later
//! release must run them, so they are never written again.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Output;

use anyhow::{Context, Result, ensure};
use inferry::tensor::Memory;
use inferry::{DType, Tensor, onnx};
use serde_json::Value as Json;

use crate::{archives, inferry};

/// How the message starts when a model that should run is refused.
const REFUSED: &str = "refused";

#[test]
fn hold_when_optimised() -> Result<()> {
    check_all(&[], Source::Original)
}

#[test]
fn hold_as_imported() -> Result<()> {
    check_all(&["--no-optimize"], Source::Original)
}

#[test]
fn hold_when_converted() -> Result<()> {
    check_all(&[], Source::Converted)
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Original,
    Converted,
}

fn check_all(flags: &[&str], source: Source) -> Result<()> {
    let (mut known, mut surprises) = (known_failures(flags), Vec::new());
    for family in archives::families()? {
        let cases = folders(&archives::family(&family)?)?;
        assert!(!cases.is_empty(), "{family} has no cases");
        for case in cases {
            let name = format!("{family}/{}", case.file_name().context("no name")?.display());
            let outcome = data_sets(&case).try_for_each(|data| check(&case, &data, flags, source));
            let why = outcome.err().map(|why| format!("{why:#}"));
            let kind =
                why.as_ref().map(|why| if why.starts_with(REFUSED) { REFUSED } else { "wrong" });
            if kind != known.remove(&*name) {
                surprises
                    .push(format!("{name}: {}", why.as_deref().unwrap_or("holds, but is listed")));
            }
        }
    }
    let absent = known.keys().filter(|name| !name.starts_with("onnx-suite/"));
    surprises.extend(absent.map(|name| format!("{name}: is listed, but does not exist")));
    assert!(surprises.is_empty(), "{}", surprises.join("\n"));
    Ok(())
}

/// How each case is known to fail with these flags.
fn known_failures(flags: &[&str]) -> BTreeMap<&'static str, &'static str> {
    let lines = include_str!("../known_failures.txt").lines().filter(|line| !line.starts_with('#'));
    let entry = |line: &'static str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [name, kind] => Some((name, kind)),
        [name, kind, flag] => flags.contains(&flag).then_some((name, kind)),
        _ => None,
    };
    lines.filter_map(entry).collect()
}

fn folders(parent: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(parent)? {
        found.extend(Some(entry?.path()).filter(|path| path.is_dir()));
    }
    found.sort();
    Ok(found)
}

/// The first is given even if it is absent, because a refusal may need no inputs.
fn data_sets(case: &Path) -> impl Iterator<Item = PathBuf> {
    let numbered = |k: usize| case.join(format!("test_data_set_{k}"));
    std::iter::once(numbered(0)).chain((1..).map(numbered).take_while(|path| path.exists()))
}

fn numbered(folder: &Path, stem: &str) -> impl Iterator<Item = PathBuf> {
    (0..).map(move |k| folder.join(format!("{stem}_{k}.pb"))).take_while(|path| path.exists())
}

fn check(case: &Path, data: &Path, flags: &[&str], source: Source) -> Result<()> {
    let path = case.join("case.json");
    let spec = if path.exists() { serde_json::from_slice(&fs::read(path)?)? } else { Json::Null };
    let results = tempfile::tempdir()?;
    let mut command = inferry(case);
    let model = ["model.inferry", "model.onnx", "model.pb", "model.pbtxt", "model"];
    let model = model.into_iter().find(|name| case.join(name).exists()).context("no model")?;
    let mut model = case.join(model);
    if source == Source::Converted && spec.get("error").is_none() {
        let files = ["first.inferry", "second.inferry"].map(|name| results.path().join(name));
        // A model with a signature for training is converted without it.
        let whole = inferry(case).arg("convert").args([&model, &files[0]]).output()?;
        let trains = String::from_utf8_lossy(&whole.stderr).contains(r#"signature "train""#);
        let choice = if trains { &["--signature", "serving_default"][..] } else { &[] };
        for file in &files[usize::from(whole.status.success())..] {
            succeeded(&inferry(case).arg("convert").args([&model, file]).args(choice).output()?)?;
        }
        ensure!(fs::read(&files[0])? == fs::read(&files[1])?, "two conversions differ");
        [model, _] = files;
    }
    let model = model.strip_prefix(case).unwrap_or(&model);
    command.arg("run").arg(model).args(["--output-format", "pb"]).args(flags);
    command.args(spec["signature"].as_str().into_iter().flat_map(|key| ["--signature", key]));
    command.arg("--output-dir").arg(results.path());
    for input in numbered(data, "input") {
        command.arg("--input").arg(input.strip_prefix(case)?);
    }
    let expected: Vec<_> =
        numbered(data, "output").map(|path| read(&path)).collect::<Result<_>>()?;
    command.args(expected.iter().flat_map(|(name, _)| ["--output", name]));
    let output = command.output()?;
    let message = String::from_utf8_lossy(&output.stderr).to_lowercase();

    if let Some(groups) = spec.get("error") {
        ensure!(output.status.code() == Some(1), "not refused ({}): {message}", output.status);
        for words in serde_json::from_value::<Vec<Vec<String>>>(groups.clone())? {
            let said = words.iter().any(|word| message.contains(&word.to_lowercase()));
            ensure!(said, "none of {words:?} in: {message}");
        }
        return Ok(());
    }
    succeeded(&output)?;
    ensure!(!expected.is_empty(), "the case expects nothing");
    let (rtol, atol) =
        (spec["rtol"].as_f64().unwrap_or(1e-3), spec["atol"].as_f64().unwrap_or(1e-5));
    for (k, (name, want)) in expected.iter().enumerate() {
        let (_, got) = read(&results.path().join(format!("output_{k}.pb")))?;
        compare(&got, want, rtol, atol)
            .with_context(|| format!("{name} is {got}, expected {want}"))?;
    }
    Ok(())
}

fn succeeded(Output { status, stderr, .. }: &Output) -> Result<()> {
    let message = String::from_utf8_lossy(stderr);
    ensure!(status.code() != Some(1), "{REFUSED}: {message}");
    ensure!(status.success(), "{status}: {message}");
    Ok(())
}

fn read(path: &Path) -> Result<(String, Tensor)> {
    let (name, value) = onnx::decode_value(&fs::read(path)?, None, &Memory::new(usize::MAX))?;
    Ok((name, value.tensor()?.clone()))
}

fn compare(got: &Tensor, want: &Tensor, rtol: f64, atol: f64) -> Result<()> {
    ensure!((got.dtype(), got.shape()) == (want.dtype(), want.shape()), "the types differ");
    if !want.dtype().is_float() {
        ensure!(got == want, "the elements differ");
        return Ok(());
    }
    let memory = Memory::new(usize::MAX);
    let (got, want) = (got.cast(DType::F64, &memory)?, want.cast(DType::F64, &memory)?);
    for (at, (a, b)) in got.as_slice::<f64>()?.iter().zip(want.as_slice::<f64>()?).enumerate() {
        let close = b.is_finite() && (a - b).abs() <= atol + rtol * b.abs();
        ensure!(close || a == b || a.is_nan() && b.is_nan(), "element {at} is {a}, not {b}");
    }
    Ok(())
}
