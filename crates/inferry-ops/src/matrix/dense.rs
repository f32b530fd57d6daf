//! Dense: a layer of float32 vectors whose matrix may be stored in 16 bits.

use inferry_ir::Fact;
use inferry_kernels::gemm::{Epilogue, MatRef, gemm};
use inferry_tensor::{DType, Shape, Tensor};

use crate::error::{ensure, invalid};
use crate::{Call, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    // input x weights + bias. With `transposed`, the weights are outputs x inputs.
    ops.add("Dense(input, weights, bias?) -> (output) {transposed: int = 0}", infer, eval)
        .token_wise(&["input"]);
}

fn infer(site: &Site) -> Fact {
    let columns = site.dim(1, usize::from(!site.attr::<bool>("transposed")));
    let dims = site.shape(0).and_then(|dims| Some([dims.split_last()?.1, &[columns]].concat()));
    Fact::partial(DType::F32, dims)
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let (input, weights, memory) = (call.tensor(0)?, call.tensor(1)?, call.memory());
    let (&[rows, columns], DType::F32 | DType::F16 | DType::BF16) =
        (weights.shape(), weights.dtype())
    else {
        return Err(invalid!(
            "the weights must be a matrix of 16- or 32-bit floats, found {weights}"
        ));
    };
    let weights = weights.cast(DType::F32, memory)?;
    let stored = MatRef::row_major(weights.as_slice()?, rows, columns);
    let weights = if call.attr("transposed") { stored.transposed() } else { stored };
    let (inner, columns) = (weights.rows(), weights.cols());
    let Some(leading) = input.shape().strip_suffix(&[inner]) else {
        return Err(invalid!(
            "the last axis of the input must have size {inner}, found shape {:?}",
            input.shape()
        ));
    };
    let bias = call.optional(2)?;
    ensure!(
        bias.is_none_or(|bias| bias.shape() == [columns]),
        "the bias must have shape [{columns}]"
    );
    let epilogue =
        Epilogue { bias: bias.map(Tensor::as_slice).transpose()?, ..Epilogue::default() };
    let vectors = MatRef::row_major(input.as_slice()?, leading.iter().product(), inner);
    let shape: Shape = leading.iter().copied().chain([columns]).collect();
    call.count_multiply_adds(input.len().saturating_mul(columns));
    Ok(memory.build(&shape, |out| gemm(call.pool(), vectors, weights, &epilogue, out))?)
}
