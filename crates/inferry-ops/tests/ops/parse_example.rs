use inferry_ir::ErrorKind;
use inferry_proto::Message;
use inferry_proto::tensorflow::{Example, Feature, Features, Int64List, feature::Kind};
use inferry_tensor::{DType, Tensor};

use crate::support::{Case, ints, op, tensor};

/// A record whose feature `n` has these values.
fn record(values: &[i64]) -> Vec<u8> {
    let kind = Some(Kind::Int64List(Int64List { value: values.into() }));
    let features = Features { feature: [("n".into(), Feature { kind })].into() };
    Example { features: Some(features) }.encode_to_vec()
}

fn dense(records: &[Vec<u8>], shape: &[i64], default: Tensor) -> Case {
    let case = op("ParseExample").attr("sparse_types", Vec::<DType>::new());
    let case = case.attr("dense_shapes", vec![ints(shape)]).input(Tensor::from_strings(records));
    case.input(Tensor::scalar_string("n")).input(default)
}

#[test]
fn only_an_absent_feature_takes_the_default() {
    assert_eq!(dense(&[record(&[1]), vec![]], &[], Tensor::scalar(7i64)).run(), ints(&[1, 7]));
    assert!(dense(&[record(&[])], &[], Tensor::scalar(7i64)).error().contains("has 0 values"));
}

#[test]
fn sequences_are_padded_by_whole_steps() {
    let padded = dense(&[record(&[1, 2]), record(&[3, 4, 5, 6])], &[-1, 2], ints(&[0])).run();
    assert_eq!(padded, tensor(&[2, 2, 2], [1i64, 2, 0, 0, 3, 4, 5, 6]));
    assert!(dense(&[record(&[1])], &[-1, 2], ints(&[0])).error().contains("multiple of 2"));
}

#[test]
fn a_refusal_names_the_record() {
    let wrong_type = dense(&[vec![], record(&[1])], &[], Tensor::scalar(0f32)).error();
    assert_eq!(wrong_type, r#"feature "n" of record 1 holds int64, expected float32"#);
    assert!(dense(&[b"text".into()], &[], ints(&[])).error().starts_with("record 0 is not"));
}

#[test]
fn each_copy_of_a_feature_counts_against_the_memory_limit() {
    let ragged = |copies: usize| {
        op("ParseExample")
            .attr("sparse_types", Vec::<DType>::new())
            .attr("dense_shapes", Vec::<Tensor>::new())
            .attr("ragged_value_types", vec![DType::I64; copies])
            .attr("ragged_split_types", vec![DType::I64; copies])
            .input(Tensor::from_strings([record(&[1; 1000])]))
            .input(Tensor::from_strings(vec!["n"; copies]))
            .outputs(2 * copies)
            .run_within(100_000)
    };
    assert_eq!(ragged(2).unwrap()[1].tensor().unwrap(), &ints(&[1; 1000]));
    assert_eq!(ragged(20).unwrap_err().kind(), ErrorKind::OutOfMemory);
}
