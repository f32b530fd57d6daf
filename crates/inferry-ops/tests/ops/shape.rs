use inferry_ir::{Dim, Fact};
use inferry_tensor::DType;

use crate::support::{ints, iota, op};

#[test]
fn shape_clamps_its_range() {
    assert_eq!(
        op("Shape").attr("start", -2).attr("end", 9).input(iota(&[2, 3, 4])).run(),
        ints(&[3, 4])
    );
    assert_eq!(
        op("Shape").attr("start", 2).attr("end", 1).input(iota(&[2, 3, 4])).run(),
        ints(&[])
    );
}

#[test]
fn reshape_copies_zeros_and_works_out_the_rest() {
    assert_eq!(op("Reshape").input(iota(&[2, 3, 4])).input(ints(&[0, -1])).run(), iota(&[2, 12]));
    let literal = op("Reshape").attr("allowzero", 1).input(iota(&[3, 0])).input(ints(&[0, 7]));
    assert_eq!(literal.run(), iota(&[0, 7]));
    assert!(
        op("Reshape").input(iota(&[7, 2])).input(ints(&[3, 4])).error().contains("14 elements")
    );
    assert!(
        op("Reshape").input(iota(&[4])).input(ints(&[-1, -1])).error().contains("cannot reshape")
    );
}

#[test]
fn reshape_follows_named_dimensions() {
    let (batch, length) = (Dim::named("batch"), Dim::named("length"));
    let data = Fact::tensor(DType::F32, [batch.clone(), length.clone(), 48.into()]);
    let asked =
        |dims: Vec<Dim>| Fact::tensor(DType::I64, [Dim::of(dims.len())]).with_elements(Some(dims));
    let heads = asked(vec![batch.clone(), length.clone(), (-1).into(), 12.into()]);
    assert_eq!(
        op("Reshape").infer(&[data.clone(), heads]).to_string(),
        "float32[batch, length, 4, 12]"
    );
    // Either name may be 0, which would copy the other's size.
    let swapped = asked(vec![length, batch, 48.into()]);
    assert_eq!(op("Reshape").infer(&[data, swapped]).to_string(), "float32[?, ?, 48]");
}

#[test]
fn squeeze_undoes_unsqueeze() {
    let expanded = op("Unsqueeze").input(iota(&[2, 3])).input(ints(&[-1, 0])).run();
    assert_eq!(expanded.shape(), [1, 2, 3, 1]);
    assert_eq!(op("Squeeze").input(expanded.clone()).run(), iota(&[2, 3]));
    assert!(op("Squeeze").input(expanded).input(ints(&[1])).error().contains("not 1"));
}

#[test]
fn flatten_takes_the_rank_as_an_axis() {
    assert_eq!(op("Flatten").attr("axis", 2).input(iota(&[2, 3])).run(), iota(&[6, 1]));
}
