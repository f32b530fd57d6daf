use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use inferry_server::{Limits, Server};
use serde_json::json;

use crate::support::{Reply, get, open, post, request, send, start};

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
    let line = format!("inferry_queue_depth{{model=\"spin\"}} {depth}");
    let is_reached = |_| {
        std::thread::sleep(Duration::from_millis(5));
        get(server, "/metrics").text().contains(&line)
    };
    assert!((0..4000).any(is_reached), "the depth never became {depth}");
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
    let waiting = spin(&server, false);
    await_depth(&server, 2);
    Reply::read(spin(&server, false)).assert_refused(503, "full");
    Reply::read(send(&server, AFFINE, "", &row())).json();
    drop(endless);
    assert_eq!(Reply::read(waiting).json()["outputs"][0]["data"], json!([false]));
    await_depth(&server, 0);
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
