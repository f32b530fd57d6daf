//! The answers are the pipelines' own, which their crate tests against the Python libraries.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use inferry::pipeline::{Classifier, Embedder, Pooling, Reranker, Source};
use inferry_server::{Deployment, Limits, Server};
use serde_json::{Value, json};

use crate::support::{get, pipeline, post, try_start};

const LONG: &str = "the ferry leaves at noon the ferry leaves at noon";
const TEXTS: [&str; 4] = ["the ferry leaves", "", LONG, "noon"];

fn start() -> Server {
    let (mut encoder, mut limits) = (pipeline("encoder"), Limits::default());
    (encoder.pooling, limits.max_batch) = (Some(Pooling::Mean), 3);
    try_start(&[encoder, pipeline("classifier"), pipeline("scorer")], limits).unwrap()
}

fn source(name: &str) -> Source {
    Source::folder(pipeline(name).path)
}

#[track_caller]
fn assert_close(found: &Value, expected: f32) {
    assert!((found.as_f64().unwrap() - f64::from(expected)).abs() < 1e-4, "{found} {expected}");
}

#[test]
fn embeddings_come_as_numbers_or_base64() {
    let server = start();
    let embedder =
        Embedder::builder().pooling(Pooling::Mean).max_tokens(8).load(&source("encoder"));
    let expected = embedder.unwrap().embed(&TEXTS).unwrap().vectors;
    let embed = |body| post(&server, "/v1/embeddings", body);
    let answer = embed(json!({ "model": "encoder", "input": TEXTS })).json();
    let plain = post(&server, "/embed", json!({ "inputs": TEXTS, "normalize": false })).json();
    for ((text, at), &value) in expected.indexed_iter() {
        assert_eq!(answer["data"][text]["index"], text);
        let length = expected.row(text).dot(&expected.row(text)).sqrt();
        assert_close(&answer["data"][text]["embedding"][at], value / length);
        assert_close(&plain[text][at], value);
    }
    assert_eq!(answer["usage"]["total_tokens"], 5 + 2 + 8 + 3);

    let short =
        embed(json!({ "input": TEXTS[0], "encoding_format": "base64", "dimensions": 2 })).json();
    let bytes = BASE64_STANDARD.decode(short["data"][0]["embedding"].as_str().unwrap()).unwrap();
    let (values, norm) = (bytes.as_chunks().0, expected[[0, 0]].hypot(expected[[0, 1]]));
    assert_eq!(values.len(), 2);
    assert_close(&f32::from_le_bytes(values[1]).into(), expected[[0, 1]] / norm);

    embed(json!({ "input": [1, 2] })).assert_refused(400, "check_embedding_ctx_length");
    embed(json!({ "input": [] })).assert_refused(400, "no texts");
    embed(json!({ "input": "a", "dimensions": 9 })).assert_refused(400, "1 to 8");
    embed(json!({ "input": vec![""; 2049] })).assert_refused(413, "2048");
    embed(json!({ "input": TEXTS, "truncate": false })).assert_refused(413, "text 2");
    embed(json!({ "input": "a", "task": "query" })).assert_refused(400, "task");
    assert!(embed(json!({ "input": TEXTS })).headers.contains("x-truncated-texts: 1"));
    assert_eq!(embed(json!({ "input": "a", "model": "other" })).json()["model"], "encoder");
    assert_eq!(get(&server, "/info").json()["model_type"]["embedding"]["pooling"], "mean");
    let tokens = post(&server, "/tokenize", json!({ "inputs": "noon" })).json();
    assert_eq!((&tokens[0][0]["special"], &tokens[0][1]["text"]), (&json!(true), &json!("noon")));
    assert_eq!(get(&server, "/v2/models/encoder").json()["inputs"][0]["name"], "input_ids");
}

#[test]
fn texts_are_ranked_best_first() {
    let server = start();
    let reranker = Reranker::builder().max_tokens(8).load(&source("scorer")).unwrap();
    let rerank = |body| post(&server, "/rerank", body);
    let ranks = rerank(json!({ "query": "when", "texts": TEXTS, "return_text": true })).json();
    let raw = rerank(json!({ "query": "when", "texts": TEXTS, "raw_scores": true })).json();
    for (place, (index, answer)) in reranker.rank("when", &TEXTS).unwrap().into_iter().enumerate() {
        assert_eq!(
            (&ranks[place]["index"], &ranks[place]["text"]),
            (&json!(index), &json!(TEXTS[index]))
        );
        assert_close(&ranks[place]["score"], answer.value);
        assert_close(&raw[place]["score"], (answer.value / (1.0 - answer.value)).ln());
    }
    let pair =
        post(&server, "/predict", json!({ "model": "scorer", "inputs": ["when", "noon"] })).json();
    assert_close(&pair[0]["score"], reranker.score("when", &["noon"]).unwrap()[0].value);
    rerank(json!({ "query": "when", "texts": TEXTS, "truncate": false }))
        .assert_refused(413, "text 2");
    rerank(json!({ "query": "when", "texts": TEXTS, "truncation_direction": "Left" }))
        .assert_refused(422, "other side");
}

/// The served score of a pair, by the scorer with one more file of settings.
fn score_with(file: &str, settings: Value, [query, text]: [&str; 2]) -> Value {
    let folder = tempfile::tempdir().unwrap();
    for file in fs::read_dir(pipeline("scorer").path).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), folder.path().join(file.file_name())).unwrap();
    }
    fs::write(folder.path().join(file), settings.to_string()).unwrap();
    let server = try_start(&[Deployment::new("set", folder.path())], Limits::default()).unwrap();
    post(&server, "/rerank", json!({ "query": query, "texts": [text] })).json()[0]["score"].take()
}

#[test]
fn a_rerankers_default_prompt_goes_before_the_query() {
    let settings = json!({ "prompts": { "time": "when " }, "default_prompt_name": "time" });
    let score = score_with("config_sentence_transformers.json", settings, ["ferry", "noon"]);
    let unprompted = Reranker::load(&source("scorer")).unwrap();
    assert_close(&score, unprompted.score("when ferry", &["noon"]).unwrap()[0].value);
}

#[test]
fn a_rerankers_own_token_limit_holds() {
    let pair = ["when", "the ferry leaves at noon"];
    let score = score_with("sentence_bert_config.json", json!({ "max_seq_length": 6 }), pair);
    let limited = Reranker::builder().max_tokens(6).load(&source("scorer")).unwrap();
    let answer = limited.score(pair[0], &pair[1..]).unwrap().remove(0);
    assert!(answer.truncated);
    assert_close(&score, answer.value);
}

#[test]
fn predictions_take_one_text_or_a_batch() {
    let server = start();
    let classifier = Classifier::builder().max_tokens(8).load(&source("classifier")).unwrap();
    let predict = |inputs| post(&server, "/predict", json!({ "inputs": inputs }));
    let batch = predict(json!(TEXTS.map(|text| [text]))).json();
    for (index, answer) in classifier.classify(&TEXTS).unwrap().into_iter().enumerate() {
        for labels in [&batch[index], &predict(json!(TEXTS[index])).json()] {
            assert_eq!(
                (labels.as_array().unwrap().len(), &labels[0]["label"]),
                (3, &json!(answer.value.label))
            );
            assert_close(&labels[0]["score"], answer.value.score);
        }
    }
    predict(json!(["a", "b", "c"])).assert_refused(422, "a pair");
}

#[test]
fn a_pipeline_answers_tensors_from_the_same_weights() {
    let mut encoder = pipeline("encoder");
    let (memory, plain) = (inferry::Memory::new(1 << 30), encoder.path.join("model.onnx"));
    (encoder.pooling, encoder.model) = (Some(Pooling::Mean), encoder.model.memory(memory.clone()));
    let alone =
        Embedder::builder().pooling(Pooling::Mean).max_tokens(8).model(encoder.model.clone());
    let weights = alone.load(&source("encoder")).map(|_loaded| memory.used()).unwrap();
    let server = try_start(&[encoder, Deployment::new("plain", plain)], Limits::default()).unwrap();
    assert!(memory.used() < weights + weights / 8, "{} bytes for {weights}", memory.used());

    let input =
        |name, data| json!({ "name": name, "datatype": "INT64", "shape": [1, 3], "data": data });
    let inputs = [
        input("input_ids", [2, 5, 0]),
        input("attention_mask", [1, 1, 0]),
        input("token_type_ids", [0; 3]),
    ];
    let [found, expected] = ["encoder", "plain"].map(|name| {
        post(&server, &format!("/v2/models/{name}/infer"), json!({ "inputs": inputs })).json()["outputs"][0]["data"].take()
    });
    for (at, expected) in expected.as_array().unwrap().iter().enumerate() {
        assert_close(&found[at], expected.as_f64().unwrap() as f32);
    }
}
