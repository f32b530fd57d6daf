//! ZipMap's results, in each format.

use std::fs;

use anyhow::{Context, Result};
use inferry::tensor::Memory;
use inferry::{Value, ValueType, onnx};
use serde_json::Value as Json;

use crate::{case, inferry, stdout};

const RUN: [&str; 4] = ["run", "model.onnx", "--input", "test_data_set_0/input_0.pb"];

#[test]
fn maps_are_written_as_json_by_default() -> Result<()> {
    for name in ["sklearn/zip-map-binary", "sklearn/zip-map-multiclass"] {
        let (case, out) = (case(name), tempfile::tempdir()?);
        stdout(inferry(&case).args(RUN).arg("--output-dir").arg(out.path()));
        assert!(out.path().join("output_label.npy").exists());
        let got: Vec<Json> =
            serde_json::from_slice(&fs::read(out.path().join("output_probability.json"))?)?;
        let spec: Json = serde_json::from_slice(&fs::read(case.join("case.json"))?)?;
        let want = spec["maps"].as_array().context("no maps")?;
        assert_eq!(got.len(), want.len());
        for (got, want) in got.iter().zip(want) {
            for (label, want) in want.as_object().context("not a map")? {
                let (got, want) = got[label].as_f64().zip(want.as_f64()).context("no number")?;
                assert!((got - want).abs() < 1e-5, "{label} has {got}, not {want}");
            }
        }
    }
    Ok(())
}

#[test]
fn maps_keep_the_type_of_their_keys() -> Result<()> {
    let (case, out) = (case("sklearn/zip-map-binary"), tempfile::tempdir()?);
    let shown = stdout(inferry(&case).args(["inspect", "model.onnx"]));
    assert!(shown.contains("sequence of map from int64 to float32"), "{shown}");
    stdout(
        inferry(&case).args(RUN).args(["--output-format", "pb", "--output-dir"]).arg(out.path()),
    );
    let (bytes, declared) =
        (fs::read(out.path().join("output_1.pb"))?, ValueType::Sequence(Box::default()));
    let (_, value) = onnx::decode_value(&bytes, Some(&declared), &Memory::default())?;
    let Value::Sequence(rows) = value else { panic!("{value}") };
    let Value::Map(map) = &rows[0] else { panic!("{}", rows[0]) };
    assert_eq!(map.keys().as_slice::<i64>()?, [3, 7]);
    Ok(())
}
