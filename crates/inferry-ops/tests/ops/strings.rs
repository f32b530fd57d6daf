//! The expected hashes were recorded from TensorFlow 2.22.

use inferry_ir::{ErrorKind, Node, Value, ValueId};
use inferry_ops::{Context, Registry};
use inferry_tensor::{Complex32, DType, Memory, Tensor};

use crate::support::{Case, ints, op, tensor};

fn texts(shape: &[usize], texts: &[&str]) -> Tensor {
    Tensor::from_strings(texts).reshape(shape).unwrap()
}

#[test]
fn concat_broadcasts_both_ways() {
    let concat = |x, y| op("StringConcat").input(x).input(y).run();
    let found = concat(texts(&[2, 1], &["a", "b"]), texts(&[2], &["x", "y"]));
    assert_eq!(found, texts(&[2, 2], &["ax", "ay", "bx", "by"]));
    assert_eq!(concat(texts(&[1, 1], &["a"]), texts(&[0], &[])), texts(&[1, 0], &[]));
}

#[test]
fn a_locale_with_its_own_case_rules_is_refused_where_case_matters() {
    let normalize = |locale: &str, action: &str| {
        let node = op("StringNormalizer").attr("locale", locale);
        node.attr("case_change_action", action).input(texts(&[1], &["IRMAK"]))
    };
    assert_eq!(normalize("en_US.UTF-8", "LOWER").run(), texts(&[1], &["irmak"]));
    assert_eq!(normalize("tr_TR", "NONE").run(), texts(&[1], &["IRMAK"]));
    for locale in ["tr_TR.UTF-8", "tr", "az-Latn-AZ"] {
        assert!(normalize(locale, "LOWER").error().contains(locale));
    }
}

#[test]
fn reduce_join_varies_the_first_axis_fastest() {
    let join =
        |axes| op("ReduceJoin").input(texts(&[2, 2], &["a", "b", "c", "d"])).input(ints(axes));
    assert_eq!(join(&[0, 1]).run(), texts(&[], &["acbd"]));
    assert_eq!(join(&[-2]).attr("keep_dims", 1).run(), texts(&[1, 2], &["ac", "bd"]));
    assert_eq!(join(&[]).run(), texts(&[2, 2], &["a", "b", "c", "d"]));
    assert!(join(&[0, 0]).error().contains("twice"));
}

#[test]
fn complex_numbers_are_decoded_and_printed_part_by_part() {
    let bytes = Tensor::scalar_string(b"?\x80\0\0@\0\0\0");
    let number = op("DecodeRaw")
        .attr("out_type", Tensor::scalar(Complex32::ONE).dtype())
        .attr("little_endian", 0)
        .input(bytes)
        .run();
    assert_eq!(
        op("AsString").attr("precision", 1).input(number).run(),
        texts(&[1], &["(1.0,2.0)"])
    );
}

#[test]
fn a_pattern_that_changes_between_runs_is_compiled_again() {
    let id = ValueId::from_index(0);
    let replace = Registry::builtin().bind(&Node::new("RegexReplace", [id; 3], [id])).unwrap();
    for (pattern, want) in [("a", "-b"), ("a", "-b"), ("b", "a-")] {
        let mut inputs =
            ["ab", pattern, "-"].map(|text| Some(Value::from(Tensor::scalar_string(text))));
        let outputs = replace.eval(&Context::default(), &mut inputs).unwrap();
        assert_eq!(outputs[0].tensor().unwrap(), &Tensor::scalar_string(want));
    }
}

/// Adds the sparse column [[5, -6], [7], []], with its values in these rows, and a dense one.
fn with_columns(case: Case, rows: [i64; 3]) -> Case {
    case.attr("sparse_count", 1)
        .input(tensor(&[3, 2], [rows[0], 0, rows[1], 1, rows[2], 0]))
        .input(ints(&[5, -6, 7]))
        .input(ints(&[3, 2]))
        .input(texts(&[3, 2], &["a", "b", "a", "b", "a", "b"]))
        .outputs(3)
}

#[test]
fn salted_crosses_hash_sparse_integers() {
    for (strong, want) in [(false, 810134547222703938), (true, 7008806970743028317)] {
        let case =
            op("SparseCrossHashed").input(Tensor::scalar(0i64)).input(Tensor::scalar(strong));
        let outputs = with_columns(case.input(ints(&[1, 2])), [0, 0, 1]).run_all();
        assert_eq!(outputs[1].as_slice::<i64>().unwrap()[2], want);
        assert_eq!(outputs[2], ints(&[3, 4]));
    }
}

#[test]
fn a_sparse_column_out_of_order_is_refused() {
    for rows in [[1, 0, 1], [0, 0, 3], [-1, 0, 1]] {
        let case = op("SparseCrossJoined").input(Tensor::scalar_string("_"));
        assert!(with_columns(case, rows).error().contains("in order and below 3"));
    }
}

#[test]
fn the_rows_of_all_crossed_columns_count_against_the_memory_limit() {
    let id = ValueId::from_index(0);
    let node = Node::new("SparseCrossJoined", [id; 9], [id; 3]).with("sparse_count", 0);
    let cross = Registry::builtin().bind(&node).unwrap();
    let context = Context { memory: Memory::new(1 << 20), ..Context::default() };
    let run = |rows| {
        let mut inputs = vec![Some(Value::from(texts(&[rows, 0], &[]))); 9];
        inputs[0] = Some(Tensor::scalar_string("_").into());
        cross.eval(&context, &mut inputs)
    };
    assert_eq!(run(100).unwrap()[2].tensor().unwrap(), &ints(&[100, 0]));
    // The splits of one column take half of the limit.
    assert_eq!(run(1 << 16).unwrap_err().kind(), ErrorKind::OutOfMemory);
}

#[test]
fn ragged_crosses_follow_the_input_order() {
    let cross = |order: &str, out_type: DType| {
        op("RaggedCross")
            .attr("input_order", order)
            .attr("out_type", out_type)
            .attr("splits_type", DType::I32)
            .attr("num_buckets", 0)
            .attr("hash_key", 7)
            .input(ints(&[5, -6]))
            .input(ints(&[0, 2]))
            .input(texts(&[1, 1], &["a"]))
            .outputs(2)
            .run_all()
    };
    assert_eq!(
        cross("DR", DType::String),
        [texts(&[2], &["a_X_5", "a_X_-6"]), Tensor::vector([0i32, 2])]
    );
    assert_eq!(cross("RD", DType::I64)[0], ints(&[1980331204680448521, 6345173370784754605]));
}

#[test]
fn string_results_count_against_the_memory_limit_while_they_live() {
    let context = Context { memory: Memory::new(10_000), ..Context::default() };
    let id = Some(ValueId::from_index(0));
    let node = Node::new("StringConcat", [id; 2], [id]);
    let concat = Registry::builtin().bind(&node).unwrap();
    let half = Value::from(Tensor::scalar_string([b'a'; 1000]));
    let run = || concat.eval(&context, &mut [Some(half.clone()), Some(half.clone())]);

    let mut kept = Vec::new();
    let refusal = (0..5).find_map(|_| run().map(|outputs| kept.push(outputs)).err());
    assert_eq!(refusal.unwrap().kind(), ErrorKind::OutOfMemory);
    kept.clear();
    assert_eq!(context.memory.used(), 0);
    assert!(run().is_ok());
}
