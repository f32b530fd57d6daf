//! The product with weights that are packed once, which the optimiser makes of MatMul and Gemm.
//!
//! PackMatrix has a constant input, so folding runs it at load and drops the original weights.

use inferry_ir::{Dim, Fact};
use inferry_kernels::gemm::{Epilogue, MatRef, PackedRef, gemm_packed, pack, packed_len};
use inferry_tensor::{DType, Shape, Tensor};

use crate::error::{ensure, invalid};
use crate::{Call, Registry, Result, Site, epilogue};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        "PackMatrix(matrix) -> (packed) {transposed: int = 0}",
        Site::typed_like_input,
        pack_matrix,
    );
    // activation(alpha * input x weights + bias + residual), for weights of `inner` x `columns`.
    ops.add(
        r#"Linear(input, packed, bias?, residual?) -> (output)
           {inner: int, columns: int, alpha: float = 1, activation: string = "", limits: floats?}"#,
        infer_linear,
        linear,
    );
}

fn pack_matrix(call: &mut Call) -> Result<Tensor> {
    let tensor = call.tensor(0)?;
    let &[rows, columns] = tensor.shape() else {
        return Err(invalid!("expected a matrix, found shape {:?}", tensor.shape()));
    };
    let stored = MatRef::row_major(tensor.as_slice()?, rows, columns);
    let matrix = if call.attr("transposed") { stored.transposed() } else { stored };
    Ok(call
        .memory()
        .build([packed_len(matrix.rows(), matrix.cols())], |out| pack(call.pool(), matrix, out))?)
}

fn infer_linear(site: &Site) -> Fact {
    let columns = Dim::from(site.attr::<i64>("columns").max(0));
    Fact::partial(
        DType::F32,
        site.shape(0).and_then(|dims| Some([dims.split_last()?.1, &[columns]].concat())),
    )
}

fn linear(call: &mut Call) -> Result<Tensor> {
    let [inner, columns] = ["inner", "columns"].map(|name| call.attr::<i64>(name).max(0) as usize);
    let (input, packed) = (call.tensor(0)?, call.tensor(1)?.as_slice()?);
    ensure!(
        packed.len() == packed_len(inner, columns),
        "the weights are not a packed {inner} x {columns} matrix"
    );
    let Some(leading) = input.shape().strip_suffix(&[inner]) else {
        return Err(invalid!(
            "cannot multiply shapes {:?} and [{inner}, {columns}]: the inner sizes differ",
            input.shape()
        ));
    };
    let shape: Shape = leading.iter().copied().chain([columns]).collect();
    let addend = |index, expected: &[usize]| {
        let Some(tensor) = call.optional(index)? else { return Ok(None) };
        ensure!(
            tensor.shape() == expected,
            "shapes {:?} and {shape:?} cannot be added",
            tensor.shape()
        );
        Ok(Some(tensor.as_slice()?))
    };
    let epilogue = Epilogue {
        alpha: call.attr("alpha"),
        bias: addend(2, &[columns])?,
        residual: addend(3, &shape)?,
        activation: epilogue::activation(call.attrs())?,
    };
    let rows = MatRef::row_major(input.as_slice()?, leading.iter().product(), inner);
    call.count_multiply_adds(input.len().saturating_mul(columns));
    let weights = PackedRef::new(packed, inner, columns);
    Ok(call
        .memory()
        .build(&shape, |out| gemm_packed(call.pool(), rows, weights, &epilogue, out))?)
}
