//! The embedding pipeline and its command, on a tiny BERT, against pooling done naively.

use std::fs;
use std::path::Path;

use anyhow::Result;
use inferry::pipeline::{Embedder, Pooling, Source};
use inferry::tensor::{Memory, npy};
use inferry::{Model, Tensor};
use serde_json::{Value as Json, json};
use tempfile::TempDir;

use crate::{case, inferry, stderr, stdout};

const MODEL: &str = "models/bert-dynamo-eager/model.onnx";
const TEXTS: [&str; 3] = ["The ferry leaves", "", "the ferry leaves at noon at noon"];
/// Their tokens under a limit of 6.
const IDS: [&[i64]; 3] = [&[2, 4, 5, 6, 3], &[2, 3], &[2, 4, 5, 6, 7, 3]];

fn modules(last: &str) -> Json {
    let entry = |path, class| json!({ "path": path, "type": format!("sentence_transformers.models.{class}") });
    json!([entry("", "Transformer"), entry("1_Pooling", "Pooling"), entry("2", last)])
}

/// Its tokenizer pads and cuts at lengths of its own, which must have no effect.
fn write_model(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder.join("1_Pooling"))?;
    fs::copy(case(MODEL), folder.join("model.onnx"))?;
    let tokenizer = json!({
        "version": "1.0",
        "truncation": { "direction": "Right", "max_length": 4, "strategy": "LongestFirst", "stride": 0 },
        "padding": {
            "strategy": { "Fixed": 12 }, "direction": "Right", "pad_to_multiple_of": null,
            "pad_id": 0, "pad_type_id": 0, "pad_token": "[PAD]"
        },
        "added_tokens": [],
        "normalizer": null,
        "pre_tokenizer": { "type": "BertPreTokenizer" },
        "post_processor": { "type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3] },
        "decoder": null,
        "model": {
            "type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {
                "[PAD]": 0, "[UNK]": 1, "[CLS]": 2, "[SEP]": 3,
                "the": 4, "ferry": 5, "leaves": 6, "at": 7, "noon": 8
            }
        }
    });
    for (name, json) in [
        ("tokenizer.json", tokenizer),
        ("modules.json", modules("Normalize")),
        ("1_Pooling/config.json", json!({ "pooling_mode_mean_tokens": true })),
        ("sentence_bert_config.json", json!({ "max_seq_length": 6, "do_lower_case": true })),
    ] {
        fs::write(folder.join(name), json.to_string())?;
    }
    Ok(())
}

fn model_folder() -> Result<TempDir> {
    let folder = tempfile::tempdir()?;
    write_model(folder.path())?;
    Ok(folder)
}

/// The vectors of `TEXTS` end to end, each of unit length.
fn naive(modes: &[Pooling]) -> Result<Vec<f32>> {
    let model = Model::load(case(MODEL))?;
    let mut all = Vec::new();
    for ids in IDS {
        let row = |values: Vec<i64>| Tensor::from_vec([1, ids.len()], values);
        let outputs = model.run([
            ("input_ids", row(ids.to_vec())?),
            ("attention_mask", row(vec![1; ids.len()])?),
            ("token_type_ids", row(vec![0; ids.len()])?),
        ])?;
        let hidden: &[f32] = outputs["last_hidden_state"].tensor()?.as_slice()?;
        let (n, width) = (ids.len() as f32, hidden.len() / ids.len());
        let mut vector = Vec::new();
        for (mode, component) in modes.iter().flat_map(|mode| (0..width).map(move |c| (mode, c))) {
            let column = hidden[component..].iter().step_by(width).copied();
            vector.push(match mode {
                Pooling::Cls => hidden[component],
                Pooling::Max => column.fold(f32::MIN, f32::max),
                Pooling::Mean => column.sum::<f32>() / n,
                Pooling::MeanSqrtLen => column.sum::<f32>() / n.sqrt(),
                Pooling::WeightedMean => {
                    column.zip(1..).map(|(x, k)| x * k as f32).sum::<f32>() / (n * (n + 1.0) / 2.0)
                }
                Pooling::LastToken => hidden[hidden.len() - width + component],
            });
        }
        let norm = vector.iter().map(|x| x * x).sum::<f32>().sqrt();
        all.extend(vector.iter().map(|x| x / norm));
    }
    Ok(all)
}

#[track_caller]
fn assert_close(got: &[f32], want: &[f32]) {
    assert_eq!(got.len(), want.len());
    assert!(got.iter().zip(want).all(|(a, b)| (a - b).abs() < 1e-5), "{got:?}\n{want:?}");
}

#[test]
fn every_form_of_pooling_matches_the_naive_one() -> Result<()> {
    let folder = model_folder()?;
    let switches = json!({ "pooling_mode_mean_tokens": false, "pooling_mode_lasttoken": true, "pooling_mode_cls_token": true });
    for (config, modes) in [
        (switches, &[Pooling::Cls, Pooling::LastToken][..]),
        (json!({ "pooling_mode": "max" }), &[Pooling::Max]),
        (json!({ "pooling_mode": Pooling::ALL.map(Pooling::name) }), &Pooling::ALL),
    ] {
        fs::write(folder.path().join("1_Pooling/config.json"), config.to_string())?;
        let embeddings = Embedder::load(&Source::folder(folder.path()))?.embed(&TEXTS)?;
        assert_close(embeddings.vectors.as_slice().unwrap(), &naive(modes)?);
        assert_eq!(embeddings.truncated, 1);
    }
    Ok(())
}

#[test]
fn threads_can_share_an_embedder() -> Result<()> {
    let embedder = Embedder::load(&Source::folder(model_folder()?.path()))?;
    let (here, there) = std::thread::scope(|scope| {
        let there = scope.spawn(|| embedder.embed(&TEXTS[2..]));
        (embedder.embed(&TEXTS), there.join().unwrap())
    });
    assert_close(&here?.vectors.row(2).to_vec(), &there?.vectors.row(0).to_vec());
    Ok(())
}

#[test]
fn the_command_gives_a_row_for_each_line() -> Result<()> {
    let (folder, want) = (model_folder()?, naive(&[Pooling::Mean])?);
    let embed =
        |args: &[&str]| stdout(inferry(folder.path()).args(["embed", "--model", "."]).args(args));
    fs::write(folder.path().join("in.txt"), format!("\u{feff}{}", TEXTS.join("\r\n")))?;
    embed(&["--file", "in.txt", "--output", "out.npy"]);
    let matrix = npy::read(&fs::read(folder.path().join("out.npy"))?, &Memory::new(1 << 20))?;
    assert_eq!(matrix.shape(), [3, 48]);
    assert_close(matrix.as_slice()?, &want);

    let records = TEXTS.map(|text| format!("{}\n", json!({ "text": text })));
    fs::write(folder.path().join("in.jsonl"), records.concat())?;
    let mut got = Vec::new();
    for (index, line) in embed(&["--file", "in.jsonl", "--json"]).lines().enumerate() {
        let mut row: Json = line.parse()?;
        assert_eq!(row["index"], index);
        got.extend(serde_json::from_value::<Vec<f32>>(row["embedding"].take())?);
    }
    assert_close(&got, &want);
    Ok(())
}

#[test]
fn a_bad_line_leaves_no_output_file() -> Result<()> {
    let folder = model_folder()?;
    fs::write(folder.path().join("in.jsonl"), "{\"text\": \"noon\"}\nnoon\n")?;
    let args = ["embed", "--model", ".", "--file", "in.jsonl", "--output", "out.jsonl"];
    assert!(stderr(inferry(folder.path()).args(args), 1).contains("line 2"));
    assert!(!folder.path().join("out.jsonl").exists());
    Ok(())
}

#[test]
fn what_is_not_stated_or_not_supported_is_refused_by_name() -> Result<()> {
    let folder = model_folder()?;
    let embed = |flags: &[&str], code| {
        stderr(inferry(folder.path()).args(["embed", "--model", ".", "noon"]).args(flags), code)
    };
    fs::write(folder.path().join("modules.json"), modules("LSTM").to_string())?;
    assert!(embed(&[], 1).contains("LSTM"));
    fs::remove_file(folder.path().join("modules.json"))?;
    fs::remove_file(folder.path().join("sentence_bert_config.json"))?;
    assert!(embed(&[], 1).contains("--pooling"));
    assert!(embed(&["--pooling", "cls"], 1).contains("--max-tokens"));
    assert!(embed(&["--pooling", "cls", "--max-tokens", "2"], 1).contains("special tokens"));
    assert_eq!(embed(&["--pooling", "cls", "--max-tokens", "3"], 0), "");
    Ok(())
}

#[cfg(feature = "hub")]
#[test]
fn a_cached_hub_model_needs_no_network() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let args = ["embed", "--model", "harbour/tiny", TEXTS[0]];
    assert!(stderr(inferry(folder.path()).args(args), 1).contains("not cached"));

    let (cache, commit) = (folder.path().join("hub/models--harbour--tiny"), "a".repeat(40));
    write_model(&cache.join("snapshots").join(&commit))?;
    let absent = [
        "onnx/model.onnx",
        "config.json",
        "2/config.json",
        "tokenizer_config.json",
        "config_sentence_transformers.json",
    ];
    let markers = absent.map(|name| (cache.join(".no_exist").join(&commit).join(name), ""));
    for (path, text) in markers.into_iter().chain([(cache.join("refs/main"), &*commit)]) {
        fs::create_dir_all(path.parent().unwrap())?;
        fs::write(path, text)?;
    }
    let got: Vec<f32> = serde_json::from_str(&stdout(inferry(folder.path()).args(args)))?;
    assert_close(&got, &naive(&[Pooling::Mean])?[..48]);
    Ok(())
}
