use inferry_tensor::Tensor;

use crate::support::{ints, iota, op, tensor};

#[test]
fn sums_run_backwards_along_an_outer_axis() {
    let case = op("CumSum").attr("exclusive", 1).attr("reverse", 1).input(iota(&[3, 2]));
    assert_eq!(case.input(ints(&[0])).run(), tensor(&[3, 2], [6i64, 8, 4, 5, 0, 0]));
}

#[test]
fn products_of_small_integers_wrap() {
    let case = op("CumProd").input(Tensor::vector([16u8, 17, 2])).input(ints(&[-1]));
    assert_eq!(case.run(), Tensor::vector([16u8, 16, 32]));
}
