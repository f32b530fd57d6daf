use inferry_server::{Deployment, Limits, Server};

use crate::support::{affine, pipeline, start, try_start};

#[test]
fn a_bad_deployment_is_refused() {
    let padded = |mut deployment: Deployment, input: &str, value: &str| {
        deployment.padding.push((input.into(), value.into()));
        deployment
    };
    for (second, words) in [
        (affine(), "two models"),
        (Deployment::new("a//b", affine().path), "only letters"),
        (Deployment::new("absent", "absent.onnx"), "absent.onnx"),
        (pipeline("encoder"), "pooled"),
        (padded(Deployment::new("fixed", affine().path), "x", "0"), "no open second dimension"),
        (padded(pipeline("scorer"), "ids", "0"), "no such input"),
        (padded(pipeline("scorer"), "input_ids", "0.5"), "not a value of int64"),
    ] {
        let message = try_start(&[affine(), second], Limits::default()).err().unwrap().to_string();
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn a_port_that_is_taken_is_named() {
    let first = start(&[], Limits::default());
    let taken = first.http_address();
    let error = Server::start(&[affine()], Limits::default(), taken, taken).err().unwrap();
    assert!(error.to_string().starts_with(&format!("cannot listen on {taken}")), "{error}");
}
