//! A setting that changes the answer is obeyed, or refused by name.

use std::fs;

use inferry_pipeline::{Builder, Embedder, Error, Pooling, Source};
use serde_json::{Value, json};

use crate::one_hot::{Files, GRAPH, POOLED, SETTINGS, TOKENS, VECTOR, vector};
use crate::refusals::assert_refused;

const FIRST_TOKEN: [f32; 3] = [1.0, 0.0, 0.0];

fn load_with(builder: Builder<Embedder>, files: &Files) -> Result<Embedder, Error> {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in &files.0 {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    builder.load(&Source::folder(folder.path()))
}

fn load(files: &Files) -> Result<Embedder, Error> {
    load_with(Embedder::builder(), files)
}

#[test]
fn the_limit_is_read_under_each_of_its_names() -> Result<(), Error> {
    assert_eq!(vector(load(&Files::new()))?, VECTOR);
    let one = json!({ "model_max_length": 1 });
    for (file, keys) in [
        ("sentence_roberta_config.json", json!({ "max_seq_length": 1 })),
        ("sentence_xlm-roberta_config.json", json!({ "max_seq_length": 1 })),
        (SETTINGS, json!({ "max_seq_length": 2, "tokenizer_args": one })),
        (SETTINGS, json!({ "processor_kwargs": one })),
        ("tokenizer_config.json", json!({ "max_len": 1 })),
    ] {
        let files = Files::new().with(SETTINGS, json!({})).with(file, keys);
        assert_eq!(vector(load(&files))?, FIRST_TOKEN, "{file}");
    }
    Ok(())
}

#[test]
fn queries_and_documents_have_limits_of_their_own() -> Result<(), Error> {
    let lengths = json!({ "max_seq_length": 2, "query_length": 1, "document_length": 3 });
    let files = Files::new().with(SETTINGS, lengths);
    let embedder = load(&files)?;
    let query = embedder.with_prompt_name("query")?;
    assert_eq!(vector(query.with_prompt(""))?, VECTOR);
    assert_eq!(vector(Ok(query))?, FIRST_TOKEN);
    assert_eq!(vector(embedder.with_prompt_name("document"))?, [1.0 / 3.0; 3]);
    let limited = load_with(Embedder::builder().max_tokens(2), &files)?;
    assert_eq!(vector(limited.with_prompt_name("query"))?, VECTOR);
    Ok(())
}

#[test]
fn what_cannot_be_obeyed_is_named() {
    let pooler = json!({ "text": { "method": "forward", "method_output_name": "pooler_output" } });
    let refuses =
        |file, keys: Value, cause| assert_refused(load(&Files::new().with(file, keys)), cause);
    for (key, value, cause) in [
        ("query_expansion", json!({ "length": 32 }), "query_expansion"),
        ("transformer_task", json!("fill-mask"), "transformer_task"),
        ("modality_config", pooler, "pooler_output"),
        ("tokenizer_name_or_path", json!("other/model"), "tokenizer_name_or_path"),
        ("config_args", json!({ "num_hidden_layers": 1 }), "num_hidden_layers"),
        ("tokenizer_args", json!({ "tokenizer_file": "other.json" }), "tokenizer_file"),
    ] {
        refuses(SETTINGS, json!({ key: value }), cause);
    }
    for (keys, cause) in [
        (json!({ "fix_mistral_regex": true }), "fix_mistral_regex"),
        (json!({ "tokenizer_class": "BertTokenizer" }), "tokenizer_class"),
        (json!({ "tokenizer_class": "FunnelTokenizer", "do_lower_case": true }), "do_lower_case"),
        (json!({ "tokenizer_class": "Own", "auto_map": { "AutoTokenizer": ["a.B"] } }), "auto_map"),
    ] {
        refuses("tokenizer_config.json", keys, cause);
    }
}

#[test]
fn arguments_that_leave_the_answer_alone_are_accepted() -> Result<(), Error> {
    let keys = json!({
        "max_seq_length": 2,
        "query_expansion": null,
        "model_args": { "trust_remote_code": true, "attn_implementation": "sdpa" },
        "modality_config": { "text": { "method": "forward", "method_output_name": TOKENS } },
        "module_output_name": "token_embeddings",
    });
    assert_eq!(vector(load(&Files::new().with(SETTINGS, keys)))?, VECTOR);
    Ok(())
}

#[test]
fn a_graph_that_pools_gives_the_vector() -> Result<(), Error> {
    for outputs in [&[TOKENS, POOLED][..], &[POOLED]] {
        let files = Files::new().with_graph(GRAPH, 1.0, outputs, None).without("modules.json");
        assert_eq!(vector(load(&files))?, [1.0, 1.0, 0.0]);
        assert_refused(load_with(Embedder::builder().pooling(Pooling::Mean), &files), POOLED);
    }
    Ok(())
}

#[test]
fn a_graph_that_pools_beside_a_list_of_modules() -> Result<(), Error> {
    let both = Files::new().with_graph(GRAPH, 1.0, &[TOKENS, POOLED], None);
    assert_eq!(vector(load(&both))?, VECTOR);

    let pooled = Files::new().with_graph(GRAPH, 3.0, &[POOLED], None);
    let mut modules: Vec<Value> = serde_json::from_slice(&pooled.0["modules.json"]).unwrap();
    modules.push(json!({ "path": "unit", "type": "sentence_transformers.models.Normalize" }));
    let normalized = pooled.clone().with("modules.json", modules.into());
    let short = load_with(Embedder::builder().max_tokens(1), &normalized);
    assert_eq!(vector(short)?, FIRST_TOKEN);

    let pooling = json!({ "pooling_mode": "mean", "include_prompt": false });
    let embedder = load(&pooled.with("pooling/config.json", pooling))?;
    assert_refused(embedder.with_prompt("c "), "include_prompt");
    Ok(())
}
