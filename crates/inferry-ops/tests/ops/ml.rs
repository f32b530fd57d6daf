//! What the exported scikit-learn cases do not reach.

use inferry_ir::{Attr, Map};
use inferry_tensor::Tensor;

use crate::support::{Case, ints, op, tensor};

fn texts(items: &[&str]) -> Attr {
    Attr::Strings(items.iter().map(|item| item.as_bytes().to_vec()).collect())
}

/// One branch on feature 1, whose leaves give 10 and 20.
fn stump() -> Case {
    op("TreeEnsembleRegressor")
        .attr("n_targets", 1i64)
        .attr("nodes_modes", texts(&["BRANCH_LEQ", "LEAF", "LEAF"]))
        .attr("nodes_treeids", vec![4i64; 3])
        .attr("nodes_nodeids", vec![0i64, 7, 5])
        .attr("nodes_featureids", vec![1i64, 0, 0])
        .attr("nodes_values", vec![0.5f32, 0.0, 0.0])
        .attr("nodes_truenodeids", vec![5i64, 0, 0])
        .attr("nodes_falsenodeids", vec![7i64, 0, 0])
        .attr("target_treeids", vec![4i64; 2])
        .attr("target_nodeids", vec![5i64, 7])
        .attr("target_ids", vec![0i64; 2])
        .attr("target_weights", vec![10f32, 20.0])
        .input(tensor(&[3, 2], [0.0, 0.5, 0.0, 0.6, 0.0, f32::NAN]))
}

#[test]
fn a_missing_value_goes_where_the_node_says() {
    assert_eq!(stump().run(), tensor(&[3, 1], [10f32, 20.0, 20.0]));
    let tracking = stump().attr("nodes_missing_value_tracks_true", vec![1i64, 0, 0]);
    assert_eq!(tracking.run(), tensor(&[3, 1], [10f32, 20.0, 10.0]));
}

#[test]
fn broken_trees_are_refused() {
    for (name, values, cause) in [
        ("nodes_truenodeids", vec![0i64, 0, 0], "cycle"),
        ("nodes_truenodeids", vec![9, 0, 0], "no node 9"),
        ("nodes_nodeids", vec![0, 5, 5], "two nodes 5"),
        ("nodes_featureids", vec![2, 0, 0], "3 features"),
        ("nodes_featureids", vec![1], "needs 3"),
        ("target_ids", vec![0, 1], "target 1"),
    ] {
        let message = stump().attr(name, values).error();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn encoders_match_nan_and_fall_back_on_the_default() {
    let encoder = op("LabelEncoder")
        .attr("keys_floats", vec![f32::NAN, 0.0])
        .attr("values_int64s", vec![i64::MAX, 2]);
    assert_eq!(
        encoder.input(Tensor::vector([-f32::NAN, -0.0, 1.0])).run(),
        ints(&[i64::MAX, 2, -1])
    );
    let mapper = || op("CategoryMapper").attr("cats_strings", texts(&["a", "b"]));
    assert_eq!(mapper().input(Tensor::from_strings(["b", "c"])).run(), ints(&[1, -1]));
    assert_eq!(mapper().input(ints(&[0, 2])).run(), Tensor::from_strings(["a", "_Unused"]));
}

#[test]
fn vectorizers_fill_gaps_with_zeros() {
    let map = Map::new(Tensor::from_strings(["b", "z"]), Tensor::vector([2f32, 9.0])).unwrap();
    let dict = op("DictVectorizer").attr("string_vocabulary", texts(&["a", "b"])).input(map);
    assert_eq!(dict.run(), tensor(&[1, 2], [0f32, 2.0]));
    let joined = op("FeatureVectorizer").attr("inputdimensions", vec![1i64, 2]);
    let joined = joined.input(ints(&[1, 2])).input(ints(&[3])).run();
    assert_eq!(joined, tensor(&[1, 3], [1f32, 3.0, 0.0]));
}

#[test]
fn the_tokenizer_marks_rows_and_then_pads_them() {
    let tokens = op("Tokenizer")
        .attr("mark", true)
        .attr("mincharnum", 2i64)
        .attr("pad_value", "#")
        .attr("separators", texts(&[" ", ",|,;"]))
        .input(Tensor::from_strings(["é ab,;cd", ""]))
        .run();
    let want = Tensor::from_strings(["\u{2}", "ab", "cd", "\u{3}", "\u{2}", "\u{3}", "#", "#"]);
    assert_eq!(tokens, want.reshape([2, 4]).unwrap());
}

#[test]
fn half_of_the_votes_is_a_tie_that_the_first_class_wins() {
    let (trees, zeros) = (Vec::from_iter(0..10i64), vec![0i64; 10]);
    let mut forest = op("TreeEnsembleClassifier").outputs(2);
    for name in ["nodeids", "featureids", "truenodeids", "falsenodeids"] {
        forest = forest.attr(&format!("nodes_{name}"), zeros.clone());
    }
    let results = forest
        .attr("classlabels_int64s", vec![3i64, 7])
        .attr("nodes_modes", texts(&["LEAF"; 10]))
        .attr("nodes_values", vec![0f32; 10])
        .attr("nodes_treeids", trees.clone())
        .attr("class_treeids", trees)
        .attr("class_nodeids", zeros.clone())
        .attr("class_ids", zeros)
        .attr("class_weights", vec![0.05f32; 10])
        .input(Tensor::vector([0f32]))
        .run_all();
    assert_eq!(results, [ints(&[3]), tensor(&[1, 2], [0.5f32, 0.5])]);
}

/// The order, the spelling and the fillers are ONNX Runtime's.
#[test]
fn cast_map_orders_values_by_key() {
    let cast = |values: Tensor, to: &str| {
        op("CastMap").attr("cast_to", to).input(Map::new(ints(&[3, 0, 9]), values).unwrap())
    };
    let sparse = |case: Case| case.attr("map_form", "SPARSE").attr("max_map", 5i64).run();
    let row = |items: &[&str]| Tensor::from_strings(items).reshape([1, items.len()]).unwrap();
    let floats = || Tensor::vector([1.5f32, -2.75, 4.0]);
    let spelled = || Tensor::from_strings(["1.5", "-2.75", "4"]);

    assert_eq!(cast(floats(), "TO_FLOAT").run(), tensor(&[1, 3], [-2.75f32, 1.5, 4.0]));
    assert_eq!(cast(spelled(), "TO_INT64").run(), tensor(&[1, 3], [-2i64, 1, 4]));
    assert_eq!(cast(floats(), "TO_STRING").run(), row(&["-2.750000", "1.500000", "4.000000"]));
    assert_eq!(sparse(cast(floats(), "TO_INT64")), tensor(&[1, 5], [-2i64, 0, 0, 1, 0]));
    assert_eq!(
        sparse(cast(spelled(), "TO_FLOAT")),
        tensor(&[1, 5], [-2.75f32, 0.0, 0.0, 1.5, 0.0])
    );
    assert_eq!(sparse(cast(spelled(), "TO_STRING")), row(&["-2.75", "0.f", "0.f", "1.5", "0.f"]));

    let negative = Map::new(ints(&[-1]), Tensor::vector([1f32])).unwrap();
    let error = op("CastMap").attr("map_form", "SPARSE").input(negative).error();
    assert!(error.contains("the key -1 cannot be a column"), "{error}");
}

#[test]
fn distances_between_near_points_keep_their_digits() {
    let distances = op("CDist")
        .attr("metric", "euclidean")
        .input(tensor(&[1, 2], [10_000f32, 10_000.0]))
        .input(tensor(&[2, 2], [10_000f32, 10_000.0, 10_000.75, 10_001.0]));
    assert_eq!(distances.run(), tensor(&[1, 2], [0f32, 1.25]));
}
