//! Completions from a tiny language model, against what transformers writes with it.

use std::fs::{self, File};

use flate2::read::GzDecoder;
use inferry_server::{Deployment, Limits, Server};
use serde_json::{Value, json};

use crate::limits::await_metric;
use crate::support::{Reply, get, post, send, try_start};

const CHAT: &str = "/v1/chat/completions";
const TEXT: &str = "/v1/completions";

/// The server, and each request with its reference.
fn start() -> (Server, Vec<(Value, Value)>) {
    let folder = tempfile::tempdir().unwrap();
    let archive = File::open("../inferry-cli/tests/decoders.tar.gz").unwrap();
    tar::Archive::new(GzDecoder::new(archive)).unpack(&folder).unwrap();
    let model = folder.path().join("decoders/gpt2");
    let rows = |file| {
        let text = fs::read_to_string(model.join(file)).unwrap();
        Vec::<Value>::from_iter(text.lines().map(|line| line.parse().unwrap()))
    };
    let cases = rows("requests.jsonl").into_iter().zip(rows("expected.jsonl")).collect();
    (try_start(&[Deployment::new("owner/tiny", &model)], Limits::default()).unwrap(), cases)
}

fn chunks(reply: Reply) -> Vec<Value> {
    let text = reply.text();
    let events = text.strip_suffix("\n\ndata: [DONE]\n\n").unwrap_or_else(|| panic!("{text}"));
    events.split("\n\n").map(|event| event["data: ".len()..].parse().unwrap()).collect()
}

fn check(server: &Server, mut request: Value, expected: &Value) {
    let is_chat = request.get("messages").is_some();
    let (path, whole, part) = if is_chat {
        (CHAT, "/message/content", "/delta/content")
    } else {
        (TEXT, "/text", "/text")
    };
    (request["max_tokens"], request["logprobs"]) =
        (20.into(), if is_chat { true.into() } else { 2.into() });
    let answer = post(server, path, request.clone()).json();
    let choice = &answer["choices"][0];
    assert_eq!(choice.pointer(whole), Some(&expected["text"]));
    let count = |field: &str| expected[field].as_array().unwrap().len();
    assert_eq!(answer["usage"]["total_tokens"], count("prompt_tokens") + count("tokens"));
    // The reference starts with the log-probabilities of the prompt.
    let first = choice.pointer(if is_chat {
        "/logprobs/content/0/logprob"
    } else {
        "/logprobs/token_logprobs/0"
    });
    assert!(
        (first.unwrap().as_f64().unwrap()
            - expected["logprobs"][count("prompt_tokens") - 1].as_f64().unwrap())
        .abs()
            < 1e-3
    );

    (request["stream"], request["stream_options"]) =
        (true.into(), json!({ "include_usage": true }));
    let mut chunks = chunks(post(server, path, request));
    assert_eq!(chunks.pop().unwrap()["usage"], answer["usage"]);
    let pieces =
        chunks.iter().map(|chunk| chunk["choices"][0].pointer(part).unwrap().as_str().unwrap());
    assert_eq!(String::from_iter(pieces), expected["text"]);
    assert_eq!(chunks.pop().unwrap()["choices"][0]["finish_reason"], choice["finish_reason"]);
}

#[test]
fn concurrent_callers_get_the_reference_s_text() {
    let (server, cases) = start();
    std::thread::scope(|scope| {
        for (request, expected) in cases.iter().cycle().take(9) {
            scope.spawn(|| check(&server, request.clone(), expected));
        }
    });
    assert_eq!(
        get(&server, "/v1/models/owner/tiny").json(),
        get(&server, "/v1/models").json()["data"][0]
    );
}

#[test]
fn settings_are_obeyed_or_refused_by_name() {
    let (server, _) = start();
    let complete = |more: Value| {
        let mut request =
            json!({ "prompt": "The ferry", "frequency_penalty": 0.0, "n": 1, "suffix": null });
        request.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        post(&server, TEXT, request)
    };
    let text = |more| complete(more).json()["choices"][0]["text"].take();
    let sampled = |seed| text(json!({ "temperature": 2, "seed": seed }));
    assert!(sampled(-1) == sampled(-1) && sampled(-1) != sampled(2));
    assert_eq!(text(json!({ "stop": "w" })), "a");
    let schema = json!({ "type": "json_schema", "json_schema": { "name": "answer", "schema": { "const": [7] } } });
    let json = text(json!({ "response_format": schema, "max_tokens": 100 }));
    assert_eq!(json.as_str().unwrap().parse::<Value>().unwrap(), json!([7]));
    let both = complete(json!({ "prompt": ["Tea", "The ferry"] })).json();
    assert_eq!(both["choices"][1]["text"], text(json!({})));
    for (name, value) in
        [("tools", json!([{}])), ("n", json!(2)), ("echo", json!(true)), ("temperature", json!(-1))]
    {
        complete(json!({ name: value })).assert_refused(400, name);
    }
    let image = json!({ "messages": [{ "role": "user", "content": [{ "type": "image_url" }] }] });
    post(&server, CHAT, image).assert_refused(400, "image_url");
}

#[test]
fn a_caller_who_leaves_frees_the_queue() {
    let (server, _) = start();
    let request = json!({ "prompt": vec!["Tea"; 64], "stream": true, "ignore_eos": true, "max_tokens": 100_000 });
    let stream = send(&server, TEXT, "", request.to_string().as_bytes());
    stream.peek(&mut [0]).unwrap();
    drop(stream);
    await_metric(&server, r#"outcome="abandoned"} 1"#);
    await_metric(&server, r#"inferry_queue_depth{model="owner/tiny"} 0"#);
}
