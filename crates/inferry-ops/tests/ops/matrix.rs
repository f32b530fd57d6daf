use inferry_tensor::{DType, Memory, Tensor};

use crate::support::{ints, iota, op, tensor};

fn cast(tensor: Tensor, dtype: DType) -> Tensor {
    tensor.cast(dtype, &Memory::default()).unwrap()
}

#[test]
fn matmul_broadcasts_in_every_kind_of_number() {
    for dtype in [DType::F32, DType::F64, DType::F16, DType::I32, DType::Complex64] {
        let product = |a: &[usize], b: &[usize]| {
            op("MatMul").input(cast(iota(a), dtype)).input(cast(iota(b), dtype)).run()
        };
        assert_eq!(
            product(&[2, 1, 1, 2], &[2, 2, 1]),
            cast(tensor(&[2, 2, 1, 1], [1i64, 3, 3, 13]), dtype)
        );
        assert_eq!(product(&[2, 2, 2], &[2]), cast(tensor(&[2, 2], [1i64, 3, 5, 7]), dtype));
        assert_eq!(product(&[3], &[3]), cast(Tensor::scalar(5i64), dtype));
        assert_eq!(product(&[2, 0], &[0, 1]), cast(tensor(&[2, 1], [0i64, 0]), dtype));
    }
    assert!(
        op("MatMul")
            .input(iota(&[2, 3]))
            .input(iota(&[2, 3]))
            .error()
            .contains("inner sizes 3 and 2")
    );
}

#[test]
fn gemm_scales_transposes_and_adds() {
    for dtype in [DType::F32, DType::F64, DType::I64] {
        let case =
            op("Gemm").attr("transA", 1).attr("transB", 1).attr("alpha", 2f32).attr("beta", 3f32);
        let result = case
            .input(cast(iota(&[2, 2]), dtype))
            .input(cast(iota(&[2, 2]), dtype))
            .input(cast(ints(&[1, 2]), dtype))
            .run();
        assert_eq!(result, cast(tensor(&[2, 2], [7i64, 18, 9, 28]), dtype));
    }
}
