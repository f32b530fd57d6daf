use inferry_server::{Limits, Server};
use serde_json::{Value, json};

use crate::support::{Reply, get, post, request, send, start};

const AFFINE: &str = "/v2/models/affine/infer";
const ECHO: &str = "/v2/models/echo/infer";

fn echo(dtype: &str) -> Server {
    let graph = format!(
        "node {{ name: 'x' op: 'Placeholder' attr {{ key: 'dtype' value {{ type: {dtype} }} }} }}
         node {{ name: 'y' op: 'Identity' input: 'x' }}"
    );
    start(&[("echo", &graph)], Limits::default())
}

fn post_binary(
    server: &Server,
    datatype: &str,
    shape: Value,
    size: usize,
    raw: &[u8],
    binary: bool,
) -> Reply {
    let input = json!({ "name": "x", "datatype": datatype, "shape": shape, "parameters": { "binary_data_size": size } });
    let text =
        json!({ "inputs": [input], "parameters": { "binary_data_output": binary } }).to_string();
    let header = format!("Inference-Header-Content-Length: {}\r\n", text.len());
    Reply::read(send(server, ECHO, &header, &[text.as_bytes(), raw].concat()))
}

#[test]
fn health_and_metadata() {
    let server = start(&[], Limits::default());
    assert_eq!(get(&server, "/v2/health/live").status, 200);
    assert_eq!(get(&server, "/v2/health/ready").json()["ready"], true);
    assert_eq!(get(&server, "/v2/models/affine/versions/1/ready").json()["ready"], true);
    assert_eq!(
        get(&server, "/v2").json()["extensions"],
        json!(["binary_tensor_data", "model_configuration", "statistics"])
    );
    let inputs = json!([{ "name": "x", "datatype": "FP32", "shape": [-1, 2] }]);
    assert_eq!(get(&server, "/v2/models/affine").json()["inputs"], inputs);
    get(&server, "/v2/models/other/ready").assert_refused(404, "affine");
    get(&server, "/v2/models/affine/versions/2").assert_refused(404, "no version");
}

#[test]
fn data_is_flat_or_nested_and_may_follow_a_byte_order_mark() {
    let server = start(&[], Limits::default());
    for data in [json!([1, 2.0, 0, 0]), json!([[1, 2], [0, 0]])] {
        let mut body = request("FP32", json!([2, 2]), data);
        body["id"] = "a \"b\"".into();
        let answer =
            Reply::read(send(&server, AFFINE, "", format!("\u{feff}{body}\r\n").as_bytes())).json();
        let output = json!({ "name": "y", "datatype": "FP32", "shape": [2, 2], "data": [7.5, 9.5, 0.5, -0.5] });
        assert_eq!((&answer["id"], &answer["outputs"]), (&body["id"], &json!([output])));
    }
}

#[test]
fn every_kind_of_element_keeps_its_value() {
    for (dtype, datatype, data) in [
        ("DT_INT64", "INT64", json!([i64::MIN, i64::MAX])),
        ("DT_UINT64", "UINT64", json!([0, u64::MAX])),
        ("DT_INT8", "INT8", json!([-128, 127])),
        ("DT_HALF", "FP16", json!([0.5, -65504.0])),
        ("DT_DOUBLE", "FP64", json!([0.1, 1e-300])),
        ("DT_BOOL", "BOOL", json!([true, false])),
        ("DT_STRING", "BYTES", json!(["", "é\n\"["])),
    ] {
        let answer = post(&echo(dtype), ECHO, request(datatype, json!([2]), data.clone())).json();
        assert_eq!(answer["outputs"][0]["data"], data);
    }
    let server = echo("DT_INT8");
    post(&server, ECHO, request("INT8", json!([1]), json!([128]))).assert_refused(400, "range");
    let scalar = post(&server, ECHO, request("INT8", json!([]), json!([3]))).json();
    assert_eq!(scalar["outputs"][0]["shape"], json!([]));
}

#[test]
fn a_float_may_round_but_not_overflow() {
    let server = echo("DT_HALF");
    let half = |value: f64| post(&server, ECHO, request("FP16", json!([1]), json!([value])));
    assert_eq!(half(65505.0).json()["outputs"][0]["data"], json!([65504.0]));
    half(70000.0).assert_refused(400, "range of float16");
}

#[test]
fn strings_travel_as_bytes_after_their_lengths() {
    let (server, raw) = (echo("DT_STRING"), b"\x02\0\0\0\xff\0\0\0\0\0");
    let reply = post_binary(&server, "BYTES", json!([2]), 10, raw, true);
    let length = format!("inference-header-content-length: {}", reply.body.len() - raw.len());
    assert!(reply.body.ends_with(raw) && reply.headers.contains(&length), "{}", reply.headers);
    post_binary(&server, "BYTES", json!([2]), 10, raw, false).assert_refused(400, "not UTF-8");
    post_binary(&server, "BYTES", json!([3]), 10, raw, true).assert_refused(400, "found 2");
    post_binary(&server, "BYTES", json!([1]), 5, &raw[..5], true)
        .assert_refused(400, "past the end");
}

#[test]
fn byte_lengths_are_checked_against_shapes() {
    let (server, nan) = (echo("DT_FLOAT"), f32::NAN.to_le_bytes());
    let refusal = |shape, size| post_binary(&server, "FP32", shape, size, &nan, false);
    refusal(json!([1u64 << 40]), 4).assert_refused(400, "found 4");
    refusal(json!([2]), 8).assert_refused(400, "4 bytes are left");
    refusal(json!([0]), 0).assert_refused(400, "belong to no input");
    refusal(json!([1]), 4).assert_refused(400, "NaN");
    let header = "Inference-Header-Content-Length: 3\r\n";
    Reply::read(send(&server, ECHO, header, b"{}")).assert_refused(400, "within the body");
}

#[test]
fn bad_requests_are_refused_and_counted() {
    let server = start(&[], Limits::default());
    let sound = request("FP32", json!([1, 2]), json!([1, 2]));
    let wanting = |outputs| json!({ "inputs": sound["inputs"], "outputs": outputs });
    let bad = [
        (json!([]), "JSON"),
        (json!({ "inputs": [] }), "missing"),
        (request("FLOAT", json!([1, 2]), json!([1, 2])), "FP32"),
        (request("FP64", json!([1, 2]), json!([1, 2])), "float32"),
        (request("FP32", json!([-1, 2]), json!([1, 2])), "negative"),
        (request("FP32", json!([1, 2]), json!([1])), "a list of 2"),
        (request("FP32", json!([1, 2]), json!([[1], [2]])), "a list of 2"),
        (request("FP32", json!([1, 2]), json!([1, "2"])), "does not fit"),
        (wanting(json!([{ "name": "z" }])), "the outputs are"),
        (wanting(json!([{ "name": "y" }, { "name": "y" }])), "twice"),
        (wanting(json!([{ "name": "y", "parameters": { "classification": 1 } }])), "not supported"),
    ];
    let count = bad.len();
    bad.into_iter()
        .for_each(|(body, words)| post(&server, AFFINE, body).assert_refused(400, words));
    post(&server, AFFINE, sound).json();
    let metrics = get(&server, "/metrics").text();
    let labels = r#"_count{endpoint="http_infer",model="affine",outcome="#;
    for line in [format!("{labels}\"bad_request\"}} {count}"), format!("{labels}\"ok\"}} 1")] {
        assert!(metrics.contains(&line), "{metrics}");
    }
}

#[test]
fn a_model_that_mixes_rows_is_never_merged() {
    let graph = "node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } }
          attr { key: 'shape' value { shape { dim { size: -1 } } } } }
        node { name: 'y' op: 'Softmax' input: 'x' }";
    let server = &start(&[("shares", graph)], Limits::default());
    std::thread::scope(|scope| {
        for caller in 0..16 {
            scope.spawn(move || {
                for _ in 0..10 {
                    let body = request("FP32", json!([1]), json!([caller]));
                    let answer = post(server, "/v2/models/shares/infer", body).json();
                    assert_eq!(answer["outputs"][0]["data"], json!([1.0]));
                }
            });
        }
    });
    assert!(
        get(server, "/metrics").text().contains("inferry_batch_size_count{model=\"shares\"} 160")
    );
}

#[test]
fn a_name_with_slashes_has_every_route() {
    let named = inferry_server::Deployment::new("owner/ready", crate::support::affine().path);
    let server = crate::support::try_start(&[named], Limits::default()).unwrap();
    for name in ["owner/ready", "owner%2Fready", "owner/ready/versions/1"] {
        let at = |route| format!("/v2/models/{name}{route}");
        assert_eq!(get(&server, &at("")).json()["platform"], "onnx_onnxv1");
        assert_eq!(get(&server, &at("/ready")).json()["ready"], true);
        assert_eq!(get(&server, &at("/config")).json()["output"][0]["data_type"], "TYPE_FP32");
        post(&server, &at("/infer"), request("FP32", json!([1, 2]), json!([1, 2]))).json();
    }
    assert_eq!(get(&server, "/v2/models/stats").json()["model_stats"][0]["inference_count"], 3);
}
