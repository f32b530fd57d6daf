use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use inferry_server::{Limits, Server, Service};
use serde_json::json;

use crate::support::{Reply, affine, any_port, get, open, post, request, send, start};

const AFFINE: &str = "/v2/models/affine/infer";
const SPIN: &str = "/v2/models/spin/infer";

/// Loops for as long as its input is true.
const LOOP: &str = "
    node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_BOOL } } }
    node { name: 'y' op: 'While' input: 'x' attr { key: 'T' value { list { type: DT_BOOL } } }
      attr { key: 'cond' value { func { name: 'or' } } } attr { key: 'body' value { func { name: 'or' } } } }
    library { function { node_def { name: 'c' op: 'LogicalOr' input: ['a', 'a'] } ret { key: 'b' value: 'c:z:0' }
      signature { name: 'or' input_arg { name: 'a' type: DT_BOOL } output_arg { name: 'b' type: DT_BOOL } } } }";

fn with(change: impl FnOnce(&mut Limits)) -> Server {
    let mut limits = Limits::default();
    change(&mut limits);
    start(&[("spin", LOOP)], limits)
}

fn spin(server: &Server, forever: bool) -> TcpStream {
    send(server, SPIN, "", request("BOOL", json!([]), json!([forever])).to_string().as_bytes())
}

fn await_depth(server: &Server, depth: usize) {
    await_metric(server, &format!("inferry_queue_depth{{model=\"spin\"}} {depth}"));
}

pub(crate) fn await_metric(server: &Server, line: &str) {
    let is_reached = |_| {
        std::thread::sleep(Duration::from_millis(5));
        get(server, "/metrics").text().contains(line)
    };
    assert!((0..4000).any(is_reached), "the metrics never had {line}");
}

fn row() -> Vec<u8> {
    request("FP32", json!([1, 2]), json!([1, 2])).to_string().into()
}

#[test]
fn a_body_is_limited_as_stated_and_as_decompressed() {
    let server = with(|limits| limits.max_body = 1000);
    Reply::read(open(&server, &format!("POST {AFFINE}"), "", 1001))
        .assert_refused(413, "1000 bytes");
    let gzip = |spaces| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(&[row(), vec![b' '; spaces]].concat()).unwrap();
        Reply::read(send(&server, AFFINE, "Content-Encoding: gzip\r\n", &encoder.finish().unwrap()))
    };
    assert_eq!(gzip(500).json()["outputs"][0]["data"], json!([7.5, 9.5]));
    gzip(100_000).assert_refused(413, "1000 bytes");
    Reply::read(send(&server, AFFINE, "Content-Encoding: gzip\r\n", &row()))
        .assert_refused(400, "decompress");
}

#[test]
fn a_full_queue_refuses_and_a_dropped_connection_frees_it() {
    let server = with(|limits| (limits.max_queue, limits.timeout) = (2, Duration::MAX));
    let endless = spin(&server, true);
    await_depth(&server, 1);
    // It cannot merge requests, so it runs two at once.
    assert_eq!(Reply::read(spin(&server, false)).json()["outputs"][0]["data"], json!([false]));
    let second = spin(&server, true);
    await_depth(&server, 2);
    Reply::read(spin(&server, false)).assert_refused(503, "full");
    Reply::read(send(&server, AFFINE, "", &row())).json();
    drop((endless, second));
    await_depth(&server, 0);
    Reply::read(spin(&server, false)).json();
}

#[test]
fn a_large_request_runs_in_parts() {
    let server = with(|limits| limits.max_batch = 4);
    let x = Vec::from_iter((0..1000).flat_map(|row| [row, 0]));
    let whole = post(&server, AFFINE, request("FP32", json!([1000, 2]), json!(x))).json();
    let stats = get(&server, "/v2/models/affine/stats").json()["model_stats"][0].take();
    assert!(
        stats["inference_count"] == 1 && stats["execution_count"].as_u64() > Some(3),
        "{stats}"
    );
    assert_eq!(whole["outputs"][0]["shape"], json!([1000, 2]));
    for row in [0, 3, 4, 36, 999] {
        let alone = post(&server, AFFINE, request("FP32", json!([1, 2]), json!([row, 0]))).json();
        let found = &whole["outputs"][0]["data"].as_array().unwrap()[2 * row..][..2];
        assert_eq!(json!(found), alone["outputs"][0]["data"]);
    }
}

#[test]
fn an_answer_that_is_not_read_is_dropped() {
    let fill = "node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_INT32 } } }
        node { name: 'one' op: 'Size' input: 'x' } node { name: 'y' op: 'Fill' input: ['x', 'one'] }";
    let mut limits = Limits::default();
    limits.timeout = Duration::from_secs(3);
    let server = start(&[("fill", fill)], limits);
    let mut asked = request("INT32", json!([1]), json!([8 << 20]));
    asked["parameters"] = json!({ "binary_data_output": true });
    let unread = send(&server, "/v2/models/fill/infer", "", asked.to_string().as_bytes());
    await_metric(&server, r#"model="fill",outcome="timed_out"} 1"#);
    assert!(Reply::read(unread).body.len() < 32 << 20);
}

#[test]
fn all_routes_but_those_of_health_want_the_key() {
    let load = || Service::load(&[affine()], Limits::default()).unwrap();
    assert!(load().with_api_key("").is_err());
    let server =
        Server::listen(load().with_api_key("sesame").unwrap(), any_port(), any_port()).unwrap();
    for path in ["/health", "/v2/health/live", "/v2/health/ready"] {
        get(&server, path).json();
    }
    for path in ["/v2", "/v2/models/affine", "/v1/models", "/metrics", "/info"] {
        get(&server, path).assert_refused(401, "Bearer");
    }
    let with_key = |key| {
        Reply::read(send(&server, AFFINE, &format!("Authorization: {key}\r\n"), &row())).status
    };
    assert_eq!(
        ["Bearer sesame", "bearer sesame", "Bearer sesam", "Basic sesame"].map(with_key),
        [200, 200, 401, 401]
    );
}

#[test]
fn a_run_or_a_body_that_takes_too_long_is_ended() {
    let server = with(|limits| limits.timeout = Duration::from_secs(1));
    let unsent = open(&server, &format!("POST {AFFINE}"), "", 10);
    Reply::read(spin(&server, true)).assert_refused(504, "within 1s");
    Reply::read(unsent).assert_refused(504, "within 1s");
    post(&server, SPIN, request("BOOL", json!([]), json!([false]))).json();
}

#[test]
fn stopping_answers_what_was_accepted() {
    let server = with(|_| {});
    let (address, mut begun) =
        (server.http_address(), open(&server, &format!("POST {AFFINE}"), "", row().len()));
    let stopping = std::thread::spawn(|| server.stop());
    while TcpStream::connect(address).is_ok() {
        std::thread::sleep(Duration::from_millis(5));
    }
    begun.write_all(&row()).unwrap();
    assert_eq!(Reply::read(begun).json()["outputs"][0]["data"], json!([7.5, 9.5]));
    stopping.join().unwrap();
}
