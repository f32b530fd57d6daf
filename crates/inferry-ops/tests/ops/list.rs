use inferry_ir::Value;
use inferry_tensor::{DType, Tensor};

use crate::support::{Case, ints, iota, op, tensor};

fn int(value: i64) -> Tensor {
    Tensor::scalar(value)
}

fn typed(name: &str) -> Case {
    op(name).attr("element_dtype", DType::I64)
}

#[track_caller]
fn made(case: Case) -> Value {
    case.try_run().unwrap().swap_remove(0)
}

fn reserved(item_shape: &[i64], len: i64) -> Value {
    made(typed("ListNew").input(ints(item_shape)).input(int(len)))
}

fn set(list: Value, index: i64, item: Tensor) -> Case {
    op("ListSet").input(list).input(int(index)).input(item)
}

#[test]
fn unset_items_are_zeros_of_the_merged_shape() {
    let get = |list| typed("ListGet").input(list).input(int(0));
    let open = reserved(&[-1, 2], 2);
    assert_eq!(get(open.clone()).input(ints(&[1, -1])).run(), tensor(&[1, 2], [0i64; 2]));
    assert!(get(open.clone()).error().contains("[?, 2]"));
    assert_eq!(get(made(set(open, 1, iota(&[3, 2])))).run(), tensor(&[3, 2], [0i64; 6]));
    let strings = |name| op(name).attr("element_dtype", DType::String);
    let list = made(strings("ListNew").input(ints(&[])).input(int(2)));
    assert_eq!(strings("ListStack").input(list).run(), Tensor::from_strings(["", ""]));
}

#[test]
fn an_empty_list_stacks_to_its_declared_shape() {
    let stack = typed("ListStack").input(reserved(&[-1, 2], 0)).input(ints(&[3, -1]));
    assert_eq!(stack.run().shape(), [0, 3, 2]);
}

#[test]
fn items_of_different_shapes_concatenate_but_do_not_stack() {
    let split = op("ListSplit").input(reserved(&[-1, 2], 2)).input(iota(&[3, 2]));
    let list = made(split.input(ints(&[1, 2])));
    assert!(typed("ListStack").input(list.clone()).error().contains("[1, 2] and [2, 2]"));
    let longer = made(op("ListResize").input(list).input(int(3)));
    let concat = typed("ListConcat").input(longer).omit().input(ints(&[1, 2, 1])).outputs(2);
    assert_eq!(concat.run_all(), [tensor(&[4, 2], [0i64, 1, 2, 3, 4, 5, 0, 0]), ints(&[1, 2, 1])]);
}

#[test]
fn scattered_rows_are_gathered_back() {
    let scatter = || op("ListFromTensor").input(ints(&[7, 8])).omit().input(ints(&[3, 1]));
    assert_eq!(typed("ListStack").input(made(scatter())).run(), ints(&[0, 8, 0, 7]));
    let list = made(scatter().input(int(5)));
    assert_eq!(op("ListLength").input(list.clone()).run(), Tensor::scalar(5i32));
    assert_eq!(typed("ListGather").input(list).input(ints(&[1, 4, 3])).run(), ints(&[8, 0, 7]));
    assert!(scatter().input(int(3)).error().contains("index 3 is out of range"));
}

#[test]
fn pushing_stops_at_the_limit_and_popping_at_the_bottom() {
    let empty = made(typed("ListNew").input(int(-1)).omit().input(int(1)));
    let shape = op("ListElementShape").attr("shape_type", DType::I32).input(empty.clone());
    assert_eq!(shape.run(), Tensor::scalar(-1i32));
    let full = made(op("ListPush").input(empty.clone()).input(int(4)));
    assert!(op("ListPush").input(full.clone()).input(int(5)).error().contains("full"));
    let popped = typed("ListPop").input(full).outputs(2).try_run().unwrap();
    assert_eq!(popped, [empty.clone(), int(4).into()]);
    assert!(typed("ListPop").input(empty).outputs(2).error().contains("empty"));
}

#[test]
fn a_write_must_fit_the_list() {
    let list = || reserved(&[], 1);
    assert!(set(list(), 1, int(0)).error().contains("out of range"));
    assert!(set(list(), -1, int(0)).attr("resize", true).error().contains("out of range"));
    assert!(set(list(), 0, ints(&[0])).error().contains("shape []"));
    assert!(set(list(), 0, Tensor::scalar(0f32)).error().contains("float32"));
    let huge = set(list(), i64::MAX, int(0)).attr("resize", true).try_run().unwrap_err();
    assert_eq!(huge.kind(), inferry_ir::ErrorKind::OutOfMemory);
}
