//! What cannot be run as its files state is refused by name.

use inferry_pipeline::{Classifier, Embedder, Error, Pooling, Reranker};
use serde_json::{Value, json};

use crate::Folder;

#[track_caller]
pub(crate) fn assert_refused<T>(result: Result<T, Error>, cause: &str) {
    let message = result.err().expect("a refusal").to_string();
    assert!(message.contains(cause), "{message}");
}

/// The files of a model whose third module is `class`, in the folder `wide`.
fn with_module(class: &str, config: Value) -> Value {
    let entry = |path, class| json!({ "path": path, "type": format!("sentence_transformers.models.{class}") });
    json!({
        "modules.json": [entry("", "Transformer"), entry("pooling", "Pooling"), entry("wide", class)],
        "pooling/config.json": { "pooling_mode": ["mean", "max"] },
        "wide/config.json": config,
    })
}

#[test]
fn modules_that_cannot_run() {
    for (class, config, cause) in [
        ("LayerNorm", json!({}), "LayerNorm"),
        ("Normalize", json!({ "module_input_name": "token_embeddings" }), "token_embeddings"),
        ("Dense", json!({ "in_features": 8, "out_features": 5 }), "takes 8 values"),
        ("Dense", json!({ "in_features": 16, "out_features": 5 }), "[5, 16]"),
        (
            "Dense",
            json!({ "in_features": 8, "out_features": 5, "activation_function": "torch.nn.Mish" }),
            "Mish",
        ),
    ] {
        let folder = Folder::new("encoder", &with_module(class, config));
        assert_refused(Embedder::load(&folder.source()), cause);
    }
    let folder = Folder::new("scorer", &with_module("Dense", json!({})));
    assert_refused(Reranker::load(&folder.source()), "Pooling");
}

#[test]
fn settings_that_are_missing_or_cannot_be_applied() -> Result<(), Error> {
    let folder = Folder::new("encoder", &json!({}));
    assert!(
        matches!(Embedder::load(&folder.source()), Err(error) if error.setting() == Some("pooling"))
    );
    let builder = Embedder::builder().pooling(Pooling::Mean);
    assert_refused(builder.load(&folder.source())?.with_prompt_name("passage"), "\"query\"");
    let chat = json!({ "sentence_bert_config.json": { "modality_config": { "message": {} } } });
    assert_refused(builder.load(&Folder::new("encoder", &chat).source()), "chat template");
    let scorer = Folder::new("scorer", &json!({}));
    assert_refused(Reranker::builder().max_tokens(3).load(&scorer.source()), "3 special tokens");
    Ok(())
}

#[test]
fn a_model_for_another_task() {
    let (encoder, classifier) =
        (Folder::new("encoder", &json!({})), Folder::new("classifier", &json!({})));
    assert_refused(Classifier::load(&encoder.source()), "logits");
    assert_refused(Reranker::load(&classifier.source()), "3 scores");
    let embedder = Embedder::builder().pooling(Pooling::Cls).load(&classifier.source());
    assert_refused(embedder, "last_hidden_state");
}

#[test]
fn labels_that_do_not_fit_the_scores() {
    for (labels, cause) in [
        (json!({ "0": "a", "1": "b" }), "3 scores"),
        (json!({ "0": "a", "1": "b", "2": "a" }), "twice"),
    ] {
        let folder = Folder::new("classifier", &json!({ "config.json": { "id2label": labels } }));
        assert_refused(Classifier::load(&folder.source()), cause);
    }
}
