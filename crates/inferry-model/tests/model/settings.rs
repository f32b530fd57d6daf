//! What a model is loaded with, and what it says of itself.

use std::fs;
use std::sync::Arc;

use inferry_ir::ErrorKind;
use inferry_model::{Error, Model, ThreadPool};
use inferry_ops::{Registry, Site};
use inferry_proto::Message;
use inferry_proto::onnx::tensor_proto::DataLocation;
use inferry_proto::onnx::{ModelProto, OperatorSetIdProto, StringStringEntryProto};
use inferry_tensor::Memory;
use ndarray::{Array2, array};

const AFFINE: &str = "tests/models/affine.onnx";

fn affine() -> ModelProto {
    ModelProto::decode(&*fs::read(AFFINE).unwrap()).unwrap()
}

fn entry(key: &str, value: &str) -> StringStringEntryProto {
    StringStringEntryProto { key: Some(key.into()), value: Some(value.into()) }
}

/// The affine model, whose last node is `Offset` of a domain of its own.
fn with_foreign_op() -> ModelProto {
    let mut model = affine();
    let node = model.graph.as_mut().unwrap().node.last_mut().unwrap();
    (node.domain, node.op_type) = (Some("com.example".into()), "Offset".into());
    model
        .opset_import
        .push(OperatorSetIdProto { domain: Some("com.example".into()), version: Some(1) });
    model
}

#[test]
fn metadata_is_read_and_converted() -> Result<(), Error> {
    let (folder, mut proto) = (tempfile::tempdir()?, affine());
    (proto.producer_name, proto.producer_version) = (Some("tool".into()), Some("1.2".into()));
    proto.metadata_props = vec![entry("names", "{0: 'ferry'}")];
    let [source, converted] = ["model.onnx", "model.inferry"].map(|name| folder.path().join(name));
    fs::write(&source, proto.encode_to_vec())?;
    Model::builder().convert(&source, &converted)?;
    for path in [source, converted] {
        let metadata = Model::load(&path)?.metadata().clone();
        assert_eq!((&*metadata.producer, &*metadata.producer_version), ("tool", "1.2"));
        assert_eq!(metadata.properties["names"], "{0: 'ferry'}");
        assert_eq!(metadata.opsets["ai.onnx"], proto.opset_import[0].version());
        assert_eq!(Model::builder().inspect(&path)?.metadata, metadata);
    }
    Ok(())
}

#[test]
fn a_named_dimension_can_be_fixed() -> Result<(), Error> {
    let model = Model::builder().dim("rows", 3).load(AFFINE)?;
    assert_eq!(model.outputs()[0].value_type.to_string(), "float32[3, 2]");
    let run = |rows| model.run([("x", Array2::<f32>::zeros((rows, 2)))]);
    assert!(run(3).is_ok() && run(2).is_err());
    let misspelt = Model::builder().dim("rose", 3).load(AFFINE).unwrap_err().to_string();
    assert!(misspelt.contains("\"rose\"") && misspelt.contains("\"rows\""), "{misspelt}");
    Ok(())
}

#[test]
fn bytes_come_with_their_external_data() -> Result<(), Error> {
    let mut proto = affine();
    let weights = &mut proto.graph.as_mut().unwrap().initializer[0];
    let floats = std::mem::take(&mut weights.float_data).into_iter().flat_map(f32::to_le_bytes);
    let data = Vec::from_iter([0; 8].into_iter().chain(floats));
    weights.set_data_location(DataLocation::External);
    weights.external_data = vec![entry("location", "./weights.bin"), entry("offset", "8")];
    let load = |files: &[(&str, &[u8])]| {
        Model::builder().load_bytes_with_data(&proto.encode_to_vec(), files)
    };
    let y = load(&[("weights.bin", &data)])?.run([("x", array![[1f32, 2.0]])])?.take("y")?;
    assert_eq!(y.into_vec::<f32>()?, [7.5, 9.5]);
    assert!(load(&[]).unwrap_err().to_string().contains("weights.bin"));
    assert!(load(&[("weights.bin", &data[1..])]).unwrap_err().to_string().contains("truncated"));
    Ok(())
}

#[test]
fn models_share_the_pool_and_the_budget_that_they_are_given() -> Result<(), Error> {
    let (pool, memory) = (Arc::new(ThreadPool::new(3)), Memory::new(100_000));
    let builder = Model::builder().pool(pool.clone()).memory(memory.clone());
    let models = [builder.load(AFFINE)?, builder.load(AFFINE)?];
    drop(builder);
    assert_eq!(Arc::strong_count(&pool), 3);
    let run = |model: &Model| model.run([("x", Array2::<f32>::zeros((8000, 2)))]);
    let held = run(&models[0])?;
    assert_eq!(run(&models[1]).unwrap_err().kind(), ErrorKind::OutOfMemory);
    drop(held);
    run(&models[1]).map(drop)
}

#[test]
fn a_misspelt_padding_mask_is_an_error() {
    assert_eq!(
        Model::builder().padding_mask("atention").load(AFFINE).unwrap_err().input(),
        Some("atention")
    );
}

#[test]
fn one_call_maps_an_op() -> Result<(), Error> {
    let (mut ops, file) = (Registry::default(), with_foreign_op().encode_to_vec());
    ops.add("First(a, b) -> (y)", Site::like_input, |call| call.take(0));
    let refusal = Model::from_bytes(&file).unwrap_err();
    assert_eq!((refusal.missing_ops().len(), refusal.setting()), (1, Some("rules")));
    let model = Model::builder()
        .ops(ops)
        .map_onnx_op("com.example", "Offset", "First")
        .load_bytes(&file)?;
    assert_eq!(model.run([("x", array![[1f32, 2.0]])])?.take("y")?.into_vec::<f32>()?, [7.0, 10.0]);
    Ok(())
}

#[test]
fn a_refused_model_is_still_described() -> Result<(), Error> {
    let path = tempfile::Builder::new().suffix(".onnx").tempfile()?.into_temp_path();
    fs::write(&path, with_foreign_op().encode_to_vec())?;
    let (summary, sound) = (Model::builder().inspect(&path)?, Model::builder().inspect(AFFINE)?);
    assert_eq!(summary.unsupported, ["Offset (domain com.example, opset 1)"]);
    assert_eq!(Vec::from_iter(summary.ops.keys()), ["MatMul", "Offset"]);
    assert_eq!(summary.weight_bytes, sound.weight_bytes);
    assert_eq!(summary.signatures[0].inputs, sound.signatures[0].inputs);
    assert_eq!(summary.signatures[0].outputs, sound.signatures[0].outputs);

    let summary = Model::builder().inspect("../inferry/examples/models/pre_emphasis.pbtxt")?;
    assert_eq!((summary.ops["PreEmphasis"], &*summary.signatures[0].inputs[0].name), (1, "audio"));
    Ok(())
}

#[test]
fn trees_count_as_weights() -> Result<(), Error> {
    let path = "../inferry-cli/tests/cases/sklearn/forest-multiclass/model.onnx";
    let (weights, file) = (Model::builder().inspect(path)?.weight_bytes, fs::metadata(path)?.len());
    assert!(weights as u64 > file / 2, "{weights} of {file}");
    Ok(())
}
