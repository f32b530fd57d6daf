//! The ops that work on the bits of elements.

use inferry_tensor::{DType, Tensor};

use crate::support::{op, tensor};

#[test]
fn unpacking_undoes_packing() {
    for (radix, group) in [(2i64, 62i64), (3, 5), (7, 1), (256, 7)] {
        for word in [DType::U8, DType::U32] {
            let codes = tensor(&[2, 67, 3], (0..402).map(|at| (at * at / 5 % radix) as u8));
            let case =
                |name| op(name).attr("radix", radix).attr("group_size", group).attr("axis", 1i64);
            let words = case("Pack").attr("output_type", word).input(codes.clone()).run();
            assert_eq!(case("Unpack").input(words).input(Tensor::scalar(67i64)).run(), codes);
        }
    }
}

#[test]
fn what_does_not_fit_is_refused() {
    let byte = || tensor(&[1], [8u8]);
    assert!(op("Pack").attr("bits", 3i64).input(byte()).error().contains("below 8"));
    assert!(op("BitCast").attr("to", DType::F32).input(byte()).error().contains("width"));
    let blocks = op("DequantizePacked").attr("format", "gguf:q8_0").attr("shape", vec![32i64]);
    assert!(blocks.input(byte()).error().contains("[34]"));
}
