//! Converting to `.inferry`, and choosing outputs afterwards.

use std::fs;
use std::path::Path;

use inferry_model::Model;
use inferry_tensor::Tensor;

use crate::{AFFINE, row};

/// `y = -f(x)`, where `f` squares in a node that has the name of the negation.
const CALL: &str = "
    node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } }
    node { name: 'call' op: 'f' input: 'x' }
    node { name: 'twin' op: 'Neg' input: 'call' }
    node { name: 'y' op: 'Identity' input: 'twin' }
    library { function {
      signature { name: 'f' input_arg { name: 'a' type: DT_FLOAT } output_arg { name: 'b' type: DT_FLOAT } }
      node_def { name: 'twin' op: 'Square' input: 'a' }
      ret { key: 'b' value: 'twin:y:0' } } }";

fn entries(folder: &Path) -> usize {
    fs::read_dir(folder).unwrap().count()
}

#[test]
fn a_converted_model_loads_from_a_path_and_from_unaligned_bytes() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("affine.inferry");
    Model::builder().convert(AFFINE, &file).unwrap();
    assert_eq!(entries(folder.path()), 1);
    let shifted = [&[0], &fs::read(&file).unwrap()[..]].concat();
    for model in [Model::load(&file), Model::from_bytes(&shifted[1..])].map(Result::unwrap) {
        assert_eq!(model.inputs()[0].value_type.to_string(), "float32[rows, 2]");
        assert_eq!(model.run([("x", row([1.0, 2.0]))]).unwrap()["y"], row([7.5, 9.5]).into());
    }
}

#[test]
fn a_refused_conversion_changes_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let [source, file] = ["source.onnx", "old.inferry"].map(|name| folder.path().join(name));
    fs::write(&source, "no model").unwrap();
    fs::write(&file, "old").unwrap();
    let refusal = Model::builder().convert(AFFINE, &file).unwrap_err();
    assert!(refusal.to_string().contains("not an Inferry model"));
    assert!(Model::builder().convert(&source, &file).is_err());
    assert!(
        Model::builder().convert(AFFINE, &source).unwrap_err().to_string().contains("must end")
    );
    assert_eq!([source, file].map(|path| fs::read_to_string(path).unwrap()), ["no model", "old"]);
    assert_eq!(entries(folder.path()), 2);
}

#[test]
fn a_conversion_replaces_an_earlier_one_but_not_its_own_source() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("affine.inferry");
    for _ in 0..2 {
        Model::builder().convert(AFFINE, &file).unwrap();
    }
    let before = fs::read(&file).unwrap();
    let refusal = Model::builder().outputs(["x"]).convert(&file, &file).unwrap_err();
    assert!(refusal.to_string().contains("being converted"));
    assert_eq!(fs::read(&file).unwrap(), before);
}

#[test]
fn the_tensors_of_a_graph_def_keep_their_names() {
    let folder = tempfile::tempdir().unwrap();
    let [source, file] = ["call.pbtxt", "call.inferry"].map(|name| folder.path().join(name));
    fs::write(&source, CALL).unwrap();
    Model::builder().convert(&source, &file).unwrap();
    for path in [source, file] {
        let model = Model::builder().outputs(["call", "twin:0", "y:0", "x"]).load(path).unwrap();
        let outputs = model.run([("x", Tensor::scalar(3f32))]).unwrap();
        let found =
            outputs.iter().map(|(name, value)| (name, value.tensor().unwrap().item().unwrap()));
        let expected = [("call", 9f32), ("twin:0", -9.0), ("y:0", -9.0), ("x", 3.0)];
        assert_eq!(found.collect::<Vec<_>>(), expected);
    }
}

#[test]
fn a_result_that_nothing_reads_can_be_chosen_after_converting() {
    let folder = tempfile::tempdir().unwrap();
    let [source, file] = ["halves.pbtxt", "halves.inferry"].map(|name| folder.path().join(name));
    let graph =
        "node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } }
        node { name: 'parts' op: 'Unpack' input: 'x' attr { key: 'num' value { i: 2 } } }
        node { name: 'y' op: 'Neg' input: 'parts' }";
    fs::write(&source, graph).unwrap();
    Model::builder().convert(&source, &file).unwrap();
    let model = Model::builder().outputs(["parts:1"]).load(file).unwrap();
    let outputs = model.run([("x", Tensor::vector([1.0f32, 2.0]))]).unwrap();
    assert_eq!(outputs[0], Tensor::scalar(2.0f32).into());
}

#[test]
fn a_drawing_has_shapes_with_and_without_optimisation() {
    for (optimize, edges) in [(true, 2), (false, 3)] {
        let dot = Model::builder().optimize(optimize).load(AFFINE).unwrap().to_dot();
        assert_eq!(dot.matches("float32[rows, 2]").count(), edges, "{dot}");
    }
}
