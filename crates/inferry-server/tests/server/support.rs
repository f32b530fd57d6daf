//! Small models, and a client that sends exactly what it is told to.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use inferry_server::{Deployment, Error, Limits, Server};
use serde_json::Value;

pub(crate) fn affine() -> Deployment {
    Deployment::new("affine", "../inferry-model/tests/models/affine.onnx")
}

pub(crate) fn pipeline(name: &str) -> Deployment {
    let mut deployment = Deployment::new(name, format!("../inferry-pipeline/tests/models/{name}"));
    deployment.max_tokens = Some(8);
    deployment
}

pub(crate) fn any_port() -> SocketAddr {
    SocketAddr::from(([127, 0, 0, 1], 0))
}

pub(crate) fn try_start(models: &[Deployment], limits: Limits) -> Result<Server, Error> {
    Server::start(models, limits, any_port(), any_port())
}

/// Serves `affine`, and TensorFlow graphs that are given by name and text.
pub(crate) fn start(graphs: &[(&str, &str)], limits: Limits) -> Server {
    let (folder, mut models) = (tempfile::tempdir().unwrap(), vec![affine()]);
    for (name, text) in graphs {
        let path = folder.path().join(format!("{name}.pbtxt"));
        std::fs::write(&path, text).unwrap();
        let mut deployment = Deployment::new(*name, path);
        deployment.model = deployment.model.threads(2);
        models.push(deployment);
    }
    try_start(&models, limits).unwrap()
}

pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: String,
    pub(crate) body: Vec<u8>,
}

impl Reply {
    pub(crate) fn read(mut stream: TcpStream) -> Reply {
        let mut all = Vec::new();
        // A server that refuses a body unread resets the connection after its reply.
        stream.read_to_end(&mut all).ok();
        let end = all.windows(4).position(|window| window == b"\r\n\r\n").unwrap();
        let headers = String::from_utf8(all[..end].to_vec()).unwrap();
        Reply { status: headers[9..12].parse().unwrap(), headers, body: all.split_off(end + 4) }
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text());
        serde_json::from_slice(&self.body).unwrap()
    }

    #[track_caller]
    pub(crate) fn assert_refused(&self, status: u16, words: &str) {
        let text = self.text();
        assert!(self.status == status && text.contains(words), "{}: {text}", self.status);
    }
}

/// Sends a request's line and headers. With HTTP/1.0, a stream comes without chunks.
pub(crate) fn open(server: &Server, line: &str, headers: &str, length: usize) -> TcpStream {
    let mut stream = TcpStream::connect(server.http_address()).unwrap();
    let head = format!(
        "{line} HTTP/1.0\r\nHost: test\r\nConnection: close\r\nContent-Length: {length}\r\n{headers}\r\n"
    );
    stream.write_all(head.as_bytes()).unwrap();
    stream
}

pub(crate) fn send(server: &Server, path: &str, headers: &str, body: &[u8]) -> TcpStream {
    let mut stream = open(server, &format!("POST {path}"), headers, body.len());
    stream.write_all(body).unwrap();
    stream
}

pub(crate) fn post(server: &Server, path: &str, body: Value) -> Reply {
    Reply::read(send(server, path, "", body.to_string().as_bytes()))
}

pub(crate) fn get(server: &Server, path: &str) -> Reply {
    Reply::read(open(server, &format!("GET {path}"), "", 0))
}

pub(crate) fn request(datatype: &str, shape: Value, data: Value) -> Value {
    serde_json::json!({ "inputs": [{ "name": "x", "datatype": datatype, "shape": shape, "data": data }] })
}
