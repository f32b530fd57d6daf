//! Loading with each setting, and what is said of files that are not models.

mod converted;
mod random;
mod running;
mod settings;

use inferry_ir::ErrorKind;
use inferry_model::Model;
use inferry_tensor::Tensor;

const AFFINE: &str = "tests/models/affine.onnx";

fn row(values: [f32; 2]) -> Tensor {
    Tensor::from_vec([1, 2], values.into()).unwrap()
}

#[test]
fn an_inner_value_can_be_an_output() {
    let model = Model::builder().outputs(["product", "y"]).load(AFFINE).unwrap();
    let outputs = model.run([("x", row([1.0, 2.0]))]).unwrap();
    assert_eq!((&outputs[0], &outputs["y"]), (&row([7.0, 10.0]).into(), &row([7.5, 9.5]).into()));
}

#[test]
fn an_unknown_output_or_signature_lists_the_real_ones() {
    assert!(
        Model::builder().outputs(["z"]).load(AFFINE).unwrap_err().to_string().contains(r#"["y"]"#)
    );
    assert!(
        Model::builder()
            .signature("other")
            .load(AFFINE)
            .unwrap_err()
            .to_string()
            .contains(r#"["main"]"#)
    );
}

#[test]
fn a_run_stays_within_its_memory() {
    let model = Model::builder().max_memory(4096).load(AFFINE).unwrap();
    let rows = Tensor::from_vec([1000, 2], vec![0f32; 2000]).unwrap();
    assert_eq!(model.run([("x", rows)]).unwrap_err().kind(), ErrorKind::OutOfMemory);
    assert!(model.run([("x", row([0.0, 0.0]))]).is_ok());
}

#[test]
fn a_summary_shows_ops_before_and_after_optimisation() {
    let summary = Model::builder().inspect(AFFINE).unwrap();
    assert_eq!(summary.signatures[0].inputs[0].value_type.to_string(), "float32[rows, 2]");
    assert_eq!(summary.ops.into_keys().collect::<Vec<_>>(), ["Add", "MatMul"]);
    assert_eq!(summary.optimized_ops.into_keys().collect::<Vec<_>>(), ["Linear"]);
    assert_eq!(summary.weight_bytes, 24);
}

#[test]
fn a_file_that_is_no_model_is_named_for_what_it_is() {
    let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("mistaken.onnx");
    for (content, word) in [
        ("", "empty"),
        ("\u{feff}\r\n<!DOCTYPE html>", "HTML"),
        ("version https://git-lfs.github.com/spec/v1", "LFS"),
    ] {
        std::fs::write(&path, content).unwrap();
        assert!(Model::load(&path).unwrap_err().to_string().contains(word));
    }
}

#[test]
fn an_optional_padding_mask_that_the_model_lacks_changes_nothing() {
    let model = Model::builder().padding_mask_if_present("attention_mask").load(AFFINE).unwrap();
    assert_eq!(model.run([("x", row([1.0, 2.0]))]).unwrap()["y"], row([7.5, 9.5]).into());
}
