//! `classify` and `rerank` print what their pipelines give.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use inferry::pipeline::{Classifier, Reranker, Source};
use inferry::tensor::{Memory, npy};
use serde_json::Value as Json;

use crate::{inferry, stderr, stdout};

const TEXTS: [&str; 3] =
    ["at noon", "", "the ferry leaves at noon the ferry leaves at noon at noon"];

fn model(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../inferry-pipeline/tests/models").join(name)
}

#[test]
fn classify_gives_labels_and_scores() -> Result<()> {
    let folder = model("classifier");
    let classifier = Classifier::load(&Source::folder(&folder))?;
    let classify = |flags: &[&str]| {
        stdout(inferry(&folder).args(["classify", "--model", "."]).args(flags).args(TEXTS))
    };
    let (plain, json) = (classify(&[]), classify(&["--json"]));
    assert_eq!((plain.lines().count(), json.lines().count()), (3, 3));
    for (answer, (plain, json)) in
        classifier.classify(&TEXTS)?.iter().zip(plain.lines().zip(json.lines()))
    {
        let (want, row) = (&answer.value, json.parse::<Json>()?);
        assert_eq!(plain, format!("{}\t{}", want.label, want.score));
        assert_eq!(row["label"], want.label);
        for (label, score) in classifier.labels().iter().zip(&want.scores) {
            assert_eq!(row["scores"][label].as_f64().map(|x| x as f32), Some(*score));
        }
    }
    Ok(())
}

#[test]
fn rerank_keeps_the_order_and_counts_what_it_cuts() -> Result<()> {
    let (folder, model) = (tempfile::tempdir()?, model("scorer"));
    let rerank = |code| {
        let flags = ["rerank", "--query", "when", "--file", "in.txt", "--output", "out.npy"];
        stderr(inferry(folder.path()).args(flags).arg("--model").arg(&model), code)
    };
    fs::write(folder.path().join("in.txt"), TEXTS.join("\n"))?;
    assert!(rerank(0).contains("cut 1 of 3 texts to 12 tokens"));

    // A failure leaves the earlier result in place.
    fs::write(folder.path().join("in.txt"), b"noon\ncaf\xe9\n")?;
    assert!(rerank(1).contains("line 2"));
    let got = npy::read(&fs::read(folder.path().join("out.npy"))?, &Memory::new(1 << 20))?;
    let want = Reranker::load(&Source::folder(&model))?.score("when", &TEXTS)?;
    assert_eq!(got.shape(), [3]);
    assert_eq!(got.as_slice::<f32>()?, want.iter().map(|answer| answer.value).collect::<Vec<_>>());
    assert_eq!(fs::read_dir(folder.path())?.count(), 2);
    Ok(())
}
