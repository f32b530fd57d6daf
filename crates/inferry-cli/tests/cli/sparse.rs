//! Outputs that a model declares sparse.

use std::fs;

use anyhow::Result;
use inferry::tensor::SparseTensor;
use inferry::{DType, Memory, Model, Tensor, Value, onnx};
use inferry_proto::onnx::type_proto::{self, Value::SparseTensorType, Value::TensorType};
use inferry_proto::onnx::{GraphProto, NodeProto, ValueInfoProto};
use tempfile::TempDir;

use crate::inferry;
use crate::inputs::{port, with_graph};

fn sparse_port(name: &str, dims: &[i64]) -> ValueInfoProto {
    let mut port = port(name, DType::F32, dims);
    let declared = &mut port.r#type.as_mut().unwrap().value;
    let Some(TensorType(type_proto::Tensor { elem_type, shape })) = declared.take() else {
        unreachable!("a port is a tensor");
    };
    *declared = Some(SparseTensorType(type_proto::SparseTensor { elem_type, shape }));
    port
}

/// A folder with `y = op(x)` as `model.onnx` and as `model.inferry`.
fn with_op(op: &str, dims: &[i64]) -> Result<TempDir> {
    let (input, output) = (vec!["x".into()], vec!["y".into()]);
    let folder = with_graph(GraphProto {
        node: vec![NodeProto { op_type: op.into(), input, output, ..NodeProto::default() }],
        input: vec![sparse_port("x", dims)],
        output: vec![sparse_port("y", dims)],
        ..GraphProto::default()
    })?;
    let [source, converted] = FILES.map(|name| folder.path().join(name));
    Model::builder().convert(source, converted)?;
    Ok(folder)
}

const FILES: [&str; 2] = ["model.onnx", "model.inferry"];

fn matrix(size: usize, entries: &[([i64; 2], f32)]) -> Result<Value> {
    let (places, values): (Vec<_>, Vec<_>) = entries.iter().copied().unzip();
    let indices = Tensor::from_vec([entries.len(), 2], places.concat())?;
    Ok(SparseTensor::new(indices, Tensor::vector(values), [size, size])?.into())
}

#[test]
fn a_computed_output_is_sparse_in_the_library_and_in_files() -> Result<()> {
    let folder = with_op("Relu", &[2, 2])?;
    let (x, y) = (matrix(2, &[([0, 1], -3.0), ([1, 0], 4.0)])?, matrix(2, &[([1, 0], 4.0)])?);
    fs::write(folder.path().join("x.pb"), onnx::encode_value("x", &x)?)?;
    for file in FILES {
        let model = Model::load(folder.path().join(file))?;
        assert_eq!(model.outputs()[0].value_type.to_string(), "sparse float32[2, 2]");
        assert_eq!(model.run([("x", &x)])?["y"], y);

        let run = |flags: &[&str]| {
            inferry(folder.path()).args(["run", file, "--input", "x.pb"]).args(flags).output()
        };
        assert!(run(&["--output-dir", "out", "--output-format", "pb"])?.status.success());
        let written = fs::read(folder.path().join("out/output_0.pb"))?;
        assert_eq!(
            onnx::decode_value(&written, None, &Memory::default())?,
            ("y".into(), y.clone())
        );
        let json = run(&["--output-format", "json"])?;
        assert_eq!(String::from_utf8(json.stdout)?.trim(), r#"{"y":[[0.0,0.0],[4.0,0.0]]}"#);
    }
    Ok(())
}

#[test]
fn a_value_that_is_passed_on_never_becomes_dense() -> Result<()> {
    let folder = with_op("Identity", &[1 << 30, 1 << 30])?;
    let x = matrix(1 << 30, &[([5, 1 << 29], 0.0), ([1 << 29, 7], 2.0)])?;
    for file in FILES {
        assert_eq!(Model::load(folder.path().join(file))?.run([("x", &x)])?["y"], x);
    }
    Ok(())
}
