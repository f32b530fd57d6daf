//! Checkpoints as people have them, and tables of architectures. `cases.rs` checks their answers.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use inferry::pipeline::{Classifier, Embedder, Pooling, Source};
use inferry::rules::{RuleTable, Rules};
use inferry::tensor::Memory;
use inferry::{Model, ModelBuilder, Tensor, Weights, onnx};
use serde_json::{Value as Json, json};
use tempfile::TempDir;

use crate::{archives, fenced, inferry};

fn case(name: &str) -> Result<PathBuf> {
    Ok(archives::family("checkpoints")?.join(name))
}

/// A copy of a case's checkpoint, with these keys in its `config.json`.
fn copy(name: &str, keys: Json) -> Result<TempDir> {
    let folder = tempfile::tempdir()?;
    for entry in fs::read_dir(case(name)?.join("model"))? {
        let entry = entry?;
        fs::copy(entry.path(), folder.path().join(entry.file_name()))?;
    }
    edit_json(&folder.path().join("config.json"), |config| {
        keys.as_object().into_iter().flatten().for_each(|(key, value)| config[key] = value.clone());
    })?;
    Ok(folder)
}

fn edit_json(path: &Path, edit: impl FnOnce(&mut Json)) -> Result<()> {
    let mut content = serde_json::from_slice(&fs::read(path)?)?;
    edit(&mut content);
    Ok(fs::write(path, content.to_string())?)
}

/// Rewrites the header of a folder's weights, and leaves their data at an odd offset.
fn edit_header(folder: &TempDir, edit: impl FnOnce(&str) -> String) -> Result<()> {
    let path = folder.path().join("model.safetensors");
    let file = fs::read(&path)?;
    let (len, rest) = file.split_first_chunk().context("no length")?;
    let (header, data) = rest.split_at(u64::from_le_bytes(*len) as usize);
    let mut header = edit(str::from_utf8(header)?);
    if header.len().is_multiple_of(2) {
        header.push(' ');
    }
    Ok(fs::write(path, [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat())?)
}

/// The greatest difference from transformers' answer to a case's padded batch.
fn error_of(model: &Model, name: &str) -> Result<f32> {
    let read = |file: String| -> Result<(String, Tensor)> {
        let bytes = fs::read(case(name)?.join("test_data_set_1").join(file))?;
        let (name, value) = onnx::decode_value(&bytes, None, &Memory::default())?;
        Ok((name, value.into_tensor()?))
    };
    let inputs = (0..model.inputs().len()).map(|k| read(format!("input_{k}.pb")));
    let outputs = model.run(inputs.collect::<Result<Vec<_>>>()?)?;
    let (found, expected) = (outputs["logits"].tensor()?, read("output_0.pb".into())?.1);
    let pairs = found.as_slice::<f32>()?.iter().zip(expected.as_slice::<f32>()?);
    pairs.map(|(a, b)| (a - b).abs()).max_by(f32::total_cmp).context("no logits")
}

#[track_caller]
fn check_refused(builder: &ModelBuilder, path: impl AsRef<Path>, words: &str) {
    let message = builder.load(path).expect_err(words).to_string();
    assert!(message.contains(words), "{words:?} is not in: {message}");
}

#[test]
fn keys_that_cannot_be_obeyed_are_refused_by_name() -> Result<()> {
    for (name, keys, words) in [
        ("bert", json!({"is_decoder": true}), "is_decoder = true"),
        (
            "bert",
            json!({"position_embedding_type": "alibi"}),
            "position_embedding_type = \"alibi\"",
        ),
        (
            "bert",
            json!({"hidden_act": "laplace"}),
            "hidden_act = \"laplace\"; these can be run: gelu",
        ),
        ("bert", json!({"hidden_size": "16"}), "hidden_size = \"16\"; expected a whole number"),
        ("bert", json!({"num_attention_heads": 0}), "num_attention_heads = 0"),
        ("bert", json!({"num_attention_heads": 3}), "must divide"),
        ("bert", json!({"num_hidden_layers": 100_000}), "there may be 4096 layers"),
        (
            "bert",
            json!({"num_hidden_layers": 3}),
            "no weight encoder.layer.2.attention.self.query.weight",
        ),
        ("bert", json!({"vocab_size": 25}), "word_embeddings.weight has shape [24, 16]"),
        (
            "bert",
            json!({"model_type": "bret"}),
            "(did you mean \"bert\"?); there are bert, camembert",
        ),
        ("bert", json!({"auto_map": {"AutoModel": "own.Model"}}), "auto_map"),
        ("bert", json!({"quantization_config": {"bits": 4}}), "quantization_config"),
        ("bert", json!({"per_layer_config": {"0": {}}}), "per_layer_config"),
        (
            "nomic_bert",
            json!({"auto_map": {"AutoModel": "own.Model"}, "prenorm": true}),
            "prenorm = true",
        ),
        (
            "mistral",
            json!({"layer_types": ["full_attention", "chunked_attention"]}),
            "chunked_attention",
        ),
        (
            "llama",
            json!({"rope_scaling": {"type": "dynamic", "factor": 2}}),
            "rope_type \"dynamic\"",
        ),
        (
            "llama",
            json!({"rope_parameters": {"partial_rotary_factor": 0.5}}),
            "partial_rotary_factor",
        ),
        ("llama", json!({"rope_parameters": {"rope_type": "linear"}}), "needs factor"),
        ("llama", json!({"rope_theta": 0}), "not finite"),
        ("phi3", json!({"rope_scaling": {"type": "yarn", "factor": 2}}), "rope_scaling"),
    ] {
        check_refused(&Model::builder(), copy(name, keys)?, words);
    }
    let tagger = copy("bert", json!({"architectures": ["BertForTokenClassification"]}))?;
    check_refused(
        &Model::builder().signature("text-classification"),
        tagger,
        "ForTokenClassification",
    );
    Ok(())
}

#[test]
fn other_files_are_refused_for_what_they_are() -> Result<()> {
    let whole = fs::read(case("bert")?.join("model/model.safetensors"))?;
    let huge = [&u64::MAX.to_le_bytes(), &whole[8..]].concat();
    let pointer = b"version https://git-lfs.github.com/spec/v1\n";
    for (file, bytes, words) in [
        ("model.safetensors", &whole[..whole.len() - 1], "truncated"),
        ("model.safetensors", &whole[..100], "ends within its header"),
        ("model.safetensors", &huge, "the limit is"),
        ("model.safetensors", pointer, "Git LFS"),
        ("model.safetensors", b"", "empty"),
        ("pytorch_model.bin", b"PK\x03\x04", "pytorch_model.bin, a pickle"),
        ("adapter_config.json", b"{}", "merge_and_unload"),
        ("model.safetensors.index.json", b"{}", "weight_map"),
    ] {
        let folder = copy("bert", json!({}))?;
        fs::remove_file(folder.path().join("model.safetensors"))?;
        fs::write(folder.path().join(file), bytes)?;
        check_refused(&Model::builder(), folder, words);
    }
    let folder = copy("bert", json!({}))?;
    edit_header(&folder, |header| header.replace("BF16", "I16"))?;
    check_refused(&Model::builder(), folder, "holds I16");

    let folder = copy("llama", json!({}))?;
    edit_json(&folder.path().join("model.safetensors.index.json"), |index| {
        index["weight_map"]["model.norm.weight"] = "../other.safetensors".into();
    })?;
    check_refused(&Model::builder(), folder, "outside the model's folder");
    Ok(())
}

#[test]
fn older_names_unaligned_data_and_a_byte_order_mark_change_nothing() -> Result<()> {
    let folder = copy("bert", json!({}))?;
    edit_header(&folder, |header| {
        header
            .replace("Norm.weight", "Norm.gamma")
            .replace("Norm.bias", "Norm.beta")
            .replace("bert.", "")
    })?;
    let config = folder.path().join("config.json");
    fs::write(&config, format!("\u{feff}{}\r\n", fs::read_to_string(&config)?))?;
    for path in [folder.path(), &folder.path().join("model.safetensors")] {
        assert!(error_of(&Model::load(path)?, "bert")? < 1e-4);
    }
    Ok(())
}

#[test]
fn matrices_stay_in_16_bits_and_padding_is_skipped() -> Result<()> {
    for name in ["bert", "roberta", "mpnet", "nomic_bert", "modernbert", "qwen3", "gemma3_text"] {
        let builder =
            Model::builder().signature("feature-extraction").padding_mask("attention_mask");
        let model = builder.load(case(name)?.join("model"))?;
        let is_wide = fs::read(case(name)?.join("model/model.safetensors"))?
            .windows(5)
            .any(|word| word == b"\"F32\"");
        for node in &model.graph().nodes {
            assert!(
                !["Dense", "Attention", "FusedAttention"].contains(&&*node.op),
                "{name}: {node}"
            );
            assert!(
                !node.op.starts_with("Linear") || node.attrs.get("format").is_none() == is_wide,
                "{name}: {node}"
            );
        }
        let mask = Tensor::from_vec([2, 3], vec![1i64, 1, 1, 1, 0, 0])?;
        let inputs = Vec::from_iter(model.inputs().iter().map(|port| (&port.name, mask.clone())));
        assert!(model.ignores_padding(&inputs, &[3, 1]), "{name}");
    }
    Ok(())
}

#[test]
fn weights_can_be_rounded() -> Result<()> {
    // Only its feed-forward layer has columns that are long enough.
    let model = Model::builder().weights(Weights::Int8).load(case("gpt2")?.join("model"))?;
    assert!((1e-5..0.1).contains(&error_of(&model, "gpt2")?));
    Ok(())
}

fn manuals_table() -> Result<&'static str> {
    let manual = include_str!("../../../../docs/checkpoints.md");
    fenced(manual, "textproto").first().copied().context("no table")
}

#[test]
fn the_manuals_table_adds_albert() -> Result<()> {
    let table = RuleTable::from_text("albert", manuals_table()?)?;
    for table in [
        RuleTable::from_text("again", table.to_text())?,
        RuleTable::from_binary("again", &table.to_binary())?,
    ] {
        let mut rules = Rules::builtin();
        rules.add_table(table);
        let model = Model::builder().rules(rules).load(case("albert")?.join("model"))?;
        assert!(error_of(&model, "albert")? < 1e-4);
    }
    Ok(())
}

#[test]
fn the_rules_commands_cover_architectures() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let run = |table: &str, arguments: &str| -> Result<(bool, String)> {
        fs::write(folder.path().join("own.textproto"), table)?;
        let output = inferry(folder.path()).arg("rules").args(arguments.split(' ')).output()?;
        Ok((output.status.success(), String::from_utf8(output.stdout)?))
    };
    let table = manuals_table()?;
    let (_, list) = run(table, "list checkpoint --rules own.textproto")?;
    assert!(
        list.contains("albert") && list.contains("modernbert") && !list.contains("Conv"),
        "{list}"
    );
    let (_, whole) = run(table, "explain checkpoint albert --rules own.textproto")?;
    assert!(whole.contains("embeddings.word_embeddings") && !whole.contains("30522"), "{whole}");
    for sound in [table, &whole] {
        assert!(run(sound, "check own.textproto")?.0);
    }
    let mapping =
        "mappings { frameworkName: 'onnx' inputFrameworkOpName: 'Relu' opName: 'Relu' }\n";
    for (old, new, words) in [
        (
            "width: \"embedding_size",
            "width: \"embeding_size",
            "own.textproto:2: architecture 1 (albert): embeddings.width",
        ),
        ("// num_hidden_layers}}", "//}}", "weights.layer"),
        ("extends: \"bert\"", "extends: \"bort\"", "did you mean \"bert\""),
        ("extends: \"bert\"", "", "it lacks width"),
        ("inner_group_num = 1", "inner_group_num = inner_group_num", "defined by itself"),
    ] {
        let (passed, report) =
            run(&[mapping, &table.replace(old, new)].concat(), "check own.textproto")?;
        assert!(!passed && report.contains(words), "{words:?} is not in: {report}");
    }
    Ok(())
}

#[test]
fn pipelines_take_a_checkpoint_with_only_a_vocabulary() -> Result<()> {
    let folder = copy("bert", json!({}))?;
    let vocabulary = "[PAD]\r\n[UNK]\r\n[CLS]\r\n[SEP]\r\n[MASK]\r\nferry\r\n##s\r\nboat\r\n";
    fs::write(folder.path().join("vocab.txt"), vocabulary)?;
    let file = |name: &'static str| Ok((name, fs::read(folder.path().join(name))?));
    let files: Result<Vec<_>> =
        ["config.json", "model.safetensors", "vocab.txt"].into_iter().map(file).collect();
    let (model, ids) = (Model::load(&folder)?, [2, 5, 6, 1, 3]);
    let row = |values: [u32; 5]| Tensor::from_vec([1, 5], values.map(i64::from).to_vec());
    let outputs = model.run([
        ("input_ids", row(ids)?),
        ("attention_mask", row([1; 5])?),
        ("token_type_ids", row([0; 5])?),
    ])?;
    for source in [Source::folder(folder.path()), Source::from_bytes(files?)] {
        let classifier = Classifier::builder().max_tokens(40).load(&source)?;
        assert_eq!(classifier.tokenizer().tokenize("Ferrys sail")?, ids);
        let logits = classifier.logits([("Ferrys sail", None)]).next().context("no answer")??.value;
        let expected = outputs["logits"].tensor()?.as_slice::<f32>()?;
        assert!(logits.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5));
        let embedder = Embedder::builder().max_tokens(40).pooling(Pooling::Mean).load(&source)?;
        assert_eq!(embedder.embed(&["boat", "ferry boat"])?.vectors.dim(), (2, 16));
    }

    let folder = copy("roberta", json!({}))?;
    let tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "a", "b", "Ġ", "ab", "Ġab"];
    fs::write(
        folder.path().join("vocab.json"),
        Json::from_iter(tokens.into_iter().zip(0..)).to_string(),
    )?;
    fs::write(folder.path().join("merges.txt"), "#version: 0.2\na b\nĠ ab\n")?;
    let classifier = Classifier::builder().max_tokens(40).load(&Source::folder(folder.path()))?;
    assert_eq!(classifier.tokenizer().tokenize("ab ab a")?, [0, 8, 9, 7, 5, 2]);
    Ok(())
}
