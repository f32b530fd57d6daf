//! The forms in which `run` takes its inputs.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use inferry::tensor::npy;
use inferry::{DType, Tensor};
use inferry_proto::Message;
use inferry_proto::onnx::tensor_shape_proto::{Dimension, dimension};
use inferry_proto::onnx::{
    GraphProto, ModelProto, OperatorSetIdProto, TensorShapeProto, TypeProto, ValueInfoProto,
    type_proto,
};
use rawzip::{CompressionMethod, ZipArchiveWriter};
use serde_json::{Value as Json, json};
use tempfile::TempDir;

use crate::{inferry, stderr, stdout};

/// A dimension of any size.
pub(crate) const OPEN: i64 = -1;

pub(crate) fn port(name: &str, dtype: DType, dims: &[i64]) -> ValueInfoProto {
    let dim = |&size| Dimension {
        value: (size != OPEN).then_some(dimension::Value::DimValue(size)),
        ..Dimension::default()
    };
    let shape = Some(TensorShapeProto { dim: dims.iter().map(dim).collect() });
    let value = Some(type_proto::Value::TensorType(type_proto::Tensor {
        elem_type: Some(dtype.code()),
        shape,
    }));
    let r#type = Some(TypeProto { value, ..TypeProto::default() });
    ValueInfoProto { name: Some(name.into()), r#type, ..ValueInfoProto::default() }
}

/// A folder with `model.onnx`.
pub(crate) fn with_graph(graph: GraphProto) -> Result<TempDir> {
    let opset_import = vec![OperatorSetIdProto { domain: None, version: Some(18) }];
    let model = ModelProto {
        ir_version: Some(9),
        opset_import,
        graph: Some(graph),
        ..ModelProto::default()
    };
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("model.onnx"), model.encode_to_vec())?;
    Ok(folder)
}

/// A folder with a model whose outputs are its inputs.
pub(crate) fn with_echo(ports: &[ValueInfoProto]) -> Result<TempDir> {
    with_graph(GraphProto { input: ports.into(), output: ports.into(), ..GraphProto::default() })
}

fn run(folder: &TempDir, inputs: &[&str]) -> Command {
    let mut command = inferry(folder.path());
    command.args(["run", "model.onnx", "--output-format", "json"]);
    command.args(inputs.iter().flat_map(|input| ["--input", input]));
    command
}

#[track_caller]
fn outputs(folder: &TempDir, inputs: &[&str]) -> Json {
    stdout(&mut run(folder, inputs)).parse().unwrap()
}

#[track_caller]
fn assert_refused(folder: &TempDir, inputs: &[&str], cause: &str) {
    let message = stderr(&mut run(folder, inputs), 1);
    assert!(message.contains(cause), "{message}");
}

pub(crate) fn npy_of(tensor: &Tensor) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    npy::write(&mut bytes, tensor)?;
    Ok(bytes)
}

/// An archive as `numpy.savez_compressed` writes it.
fn save_npz(path: &Path, arrays: &[(&str, Tensor)]) -> Result<()> {
    let mut zip = ZipArchiveWriter::new(fs::File::create(path)?);
    for (name, tensor) in arrays {
        let name = format!("{name}.npy");
        let file = zip.new_file(name.as_str()).compression_method(CompressionMethod::DEFLATE);
        let (mut entry, checksum) = file.start()?;
        let mut content =
            checksum.wrap(flate2::write::DeflateEncoder::new(&mut entry, <_>::default()));
        content.write_all(&npy_of(tensor)?)?;
        let (packer, descriptor) = content.finish()?;
        packer.finish()?;
        entry.finish(descriptor)?;
    }
    zip.finish()?;
    Ok(())
}

#[test]
fn arrays_take_the_declared_type_unless_they_overflow() -> Result<()> {
    let folder = with_echo(&[port("x", DType::F32, &[2]), port("ids", DType::I64, &[1])])?;
    let (x, ids) = (Tensor::vector([0.5f64, -2.0]), Tensor::vector([7i32]));
    let want = json!({ "x": [0.5, -2.0], "ids": [7] });
    let at = |name| folder.path().join(name);
    fs::write(at("x.npy"), npy_of(&x)?)?;
    fs::write(at("huge.npy"), npy_of(&Tensor::vector([1e300f64, 0.0]))?)?;
    save_npz(&at("both.npz"), &[("ids", ids.clone()), ("x", x.clone())])?;
    save_npz(&at("sole.npz"), &[("arr_0", ids.clone())])?;
    save_npz(&at("typo.npz"), &[("idz", ids), ("x", x)])?;
    fs::write(at("cut.npz"), &fs::read(at("both.npz"))?[..100])?;

    assert_eq!(outputs(&folder, &["both.npz"]), want);
    assert_eq!(outputs(&folder, &["x=x.npy", "ids=sole.npz"]), want);
    assert_eq!(outputs(&folder, &["x=typo.npz", "ids=both.npz"]), want);
    assert_refused(&folder, &["x=huge.npy"], "1e300 is outside the range of float32");
    assert_refused(&folder, &["typo.npz"], "no input \"idz\"");
    assert_refused(&folder, &["cut.npz"], "truncated");
    assert_refused(&folder, &["both.npz", "x=x.npy"], "twice");
    Ok(())
}

#[test]
fn an_archive_cannot_unpack_past_the_memory_limit() -> Result<()> {
    let folder = with_echo(&[port("x", DType::U8, &[OPEN])])?;
    save_npz(&folder.path().join("x.npz"), &[("x", Tensor::vector(vec![0u8; 1 << 20]))])?;
    assert!(stderr(run(&folder, &["x.npz"]).args(["--max-memory", "100K"]), 1).contains("limit"));
    Ok(())
}

#[test]
fn a_literal_takes_the_declared_type_and_rank() -> Result<()> {
    let ports = [
        port("sr", DType::I32, &[]),
        port("gain", DType::F32, &[OPEN]),
        port("say", DType::String, &[1, 1]),
    ];
    let folder = with_echo(&ports)?;
    assert_eq!(
        outputs(&folder, &["sr=16000", "gain=-0.5", "say=a = b."]),
        json!({ "sr": 16000, "gain": [-0.5], "say": [["a = b."]] })
    );
    assert_eq!(
        outputs(&folder, &["sr=1e3", "gain=[1, 2]", r#"say="a.txt""#]),
        json!({ "sr": 1000, "gain": [1.0, 2.0], "say": [["a.txt"]] })
    );
    for (input, cause) in [
        ("sr=3000000000", "3000000000 does not fit in int32"),
        ("sr=1.5", "1.5"),
        ("gain=1e39", "range of float32"),
        ("gain=1e999", "must be a value"),
        ("rate=1", "no input \"rate\""),
        ("say=absent.txt", "absent.txt"),
        ("say=texts.text", "like a file's name"),
    ] {
        assert_refused(&folder, &[input], cause);
    }
    Ok(())
}

#[test]
fn a_table_gives_each_input_its_column() -> Result<()> {
    let folder = with_echo(&[
        port("id", DType::I64, &[OPEN]),
        port("fare", DType::F32, &[OPEN, 1]),
        port("zip", DType::String, &[OPEN, 1]),
        port("paid", DType::Bool, &[OPEN]),
    ])?;
    let want = json!({
        "id": [9_007_199_254_740_993i64, -2], "fare": [[7.25], ["NaN"]],
        "zip": [["007"], ["a,b"]], "paid": [true, false]
    });
    for table in [
        "zip,note,fare,id,paid\n007,x,7.25,9007199254740993,1\n\"a,b\",,nan,-2.0,0\n",
        "\u{feff}Fares;;;\r\n\r\nID;Fare;Zip;Paid\r\n9007199254740993;7,25;007;TRUE\r\n;;;\r\n-2;NaN;a,b;FALSE\r\n",
    ] {
        fs::write(folder.path().join("in.csv"), table)?;
        assert_eq!(outputs(&folder, &["in.csv"]), want);
    }
    for (table, cause) in [
        ("id,fare\n1,\n", "line 2, column \"fare\": it is empty"),
        ("id,fare\n1.5,2\n", "line 2, column \"id\""),
        ("id;fare\n1;1,250\n", "a fraction or thousands"),
        ("id;fare\n1;1.250\n2;2,5\n", "one decimal mark"),
        ("id,fare\n1,1e39\n", "range of float32"),
        ("id,fare\n1,2\n", "are missing"),
        ("a,b\n1,2\n", "line 1 has \"a\", \"b\""),
    ] {
        fs::write(folder.path().join("in.csv"), table)?;
        assert_refused(&folder, &["in.csv"], cause);
    }
    Ok(())
}

#[test]
fn a_table_of_numbers_is_a_matrix() -> Result<()> {
    for width in [2, OPEN] {
        let folder = with_echo(&[port("x", DType::F32, &[OPEN, width])])?;
        for table in [
            "1.5,2\n3,4\n",
            "x,y\n1.5,2\n3,4\n",
            "Points\n\nx;y\n1,5;2\n3;4\n",
            ",0,1\n0,1.5,2\n1,3,4\n",
            "# saved by NumPy today\n1.5e+00 2e+00\n3e+00 4e+00\n",
        ] {
            fs::write(folder.path().join("in.csv"), table)?;
            assert_eq!(
                outputs(&folder, &["in.csv"]),
                json!({ "x": [[1.5, 2.0], [3.0, 4.0]] }),
                "{table}"
            );
        }
        for (table, cause) in [
            ("1.5,oops\n3,4\n", "line 1, column 2"),
            ("NA,NA\n3,4\n", "line 1, column 1"),
            ("0,1\n1.5,2\n", "pandas"),
            ("x\n1,5\n", "2 cells, not 1"),
        ] {
            fs::write(folder.path().join("in.csv"), table)?;
            assert_refused(&folder, &["in.csv"], cause);
        }
    }
    Ok(())
}

#[test]
fn a_large_json_input_keeps_its_order_within_a_few_times_its_size() -> Result<()> {
    let folder = with_echo(&[port("x", DType::I32, &[OPEN, 2])])?;
    let rows = json!((0..200_000).map(|row| [row, -row]).collect::<Vec<_>>());
    fs::write(folder.path().join("x.json"), rows.to_string())?;
    let mut command = run(&folder, &["x.json"]);
    // A tree of this document takes over 40 MB, which the system would refuse.
    if cfg!(target_os = "linux") {
        let limited = r#"ulimit -d 32000 && exec "$0" "$@" --threads 1"#;
        let mut shell = Command::new("sh");
        shell.current_dir(folder.path()).args(["-c", limited]);
        shell.arg(command.get_program()).args(command.get_args());
        command = shell;
    }
    assert!(stdout(&mut command).parse::<Json>()?["x"] == rows);
    Ok(())
}
