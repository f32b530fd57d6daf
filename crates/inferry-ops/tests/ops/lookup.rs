use inferry_ir::Value;
use inferry_tensor::{DType, Tensor};

use crate::support::{Case, ints, iota, op, tensor};

fn table(case: Case) -> Value {
    case.try_run().unwrap().swap_remove(0)
}

fn words(words: &[&str]) -> Tensor {
    Tensor::from_strings(words)
}

fn from_text(contents: &str, key: i64, value: i64) -> Case {
    op("TableFromText")
        .input(Tensor::scalar_string(contents))
        .attr("key_index", key)
        .attr("value_index", value)
        .attr("key_dtype", DType::String)
        .attr("value_dtype", DType::I64)
}

fn find(table: Value, keys: &[&str]) -> Tensor {
    op("TableFind").input(table).input(words(keys)).input(Tensor::scalar(-1i64)).run()
}

#[test]
fn a_repeated_key_must_repeat_its_value() {
    let make = |values| op("MakeTable").input(words(&["a", "b", "a"])).input(ints(values));
    assert_eq!(op("TableSize").input(table(make(&[1, 2, 1]))).run(), Tensor::scalar(2i64));
    assert!(make(&[1, 2, 3]).error().contains(r#"same key "a""#));
}

#[test]
fn inserting_vectors_overwrites_and_leaves_the_old_table_alone() {
    let old = table(op("TableInsert").omit().input(ints(&[7, 8])).input(iota(&[2, 2])));
    let rows = tensor(&[2, 2], [4i64, 5, 6, 7]);
    let new = table(op("TableInsert").input(old.clone()).input(ints(&[8, 8])).input(rows));
    let find =
        |table| op("TableFind").input(table).input(ints(&[8, 9, 7])).input(ints(&[-1, -2])).run();
    assert_eq!(find(new), tensor(&[3, 2], [6i64, 7, -1, -2, 0, 1]));
    assert_eq!(find(old), tensor(&[3, 2], [2i64, 3, -1, -2, 0, 1]));
}

#[test]
fn a_default_may_be_given_for_each_key_but_types_must_match() {
    let held = table(op("MakeTable").input(ints(&[1])).input(words(&["one"])));
    let find = |keys| op("TableFind").input(held.clone()).input(keys).input(words(&["x", "y"]));
    assert_eq!(find(ints(&[1, 2])).run(), words(&["one", "y"]));
    assert!(find(words(&["1", "2"])).error().contains("maps int64 to string"));
}

#[test]
fn line_endings_do_not_matter() {
    for contents in ["a\nb\n", "a\r\nb\r\n", "a\nb", "a\nb\n\r"] {
        let held = table(from_text(contents, -2, -1).attr("offset", 10));
        assert_eq!(find(held, &["b", "a", ""]), ints(&[11, 10, -1]), "{contents:?}");
    }
}

#[test]
fn columns_are_read_up_to_the_vocabulary_size() {
    let held = table(from_text("5\tb\rc\n6\td\n\n", 1, 0).attr("vocab_size", 1));
    assert_eq!(find(held, &["b\rc", "d"]), ints(&[5, -1]));
}

#[test]
fn a_faulty_vocabulary_is_refused_with_the_cause() {
    assert!(from_text("a\n\nb", -2, -1).error().contains("line 2"));
    assert!(from_text("a\t1\nb", 0, 1).error().contains("line 2"));
    assert!(from_text("a\tx", 0, 1).error().contains("not a number"));
    assert!(from_text("a\n", -2, -1).attr("vocab_size", 2).error().contains("only 1"));
}
