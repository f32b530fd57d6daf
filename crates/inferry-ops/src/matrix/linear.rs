//! The product with weights that are packed once, which the optimiser makes of MatMul and Gemm.
//!
//! PackMatrix has a constant input, so folding runs it at load and drops the original weights.

use inferry_ir::{Dim, Fact};
use inferry_kernels::gemm::{
    Epilogue, MatRef, PackedRef, Product, gemm_packed, gemm_packed_many, pack, packed_len,
};
use inferry_tensor::{DType, Shape, Tensor, TensorMut};

use crate::error::{ensure, invalid};
use crate::{Call, InputBounds, Registry, Result, Site, epilogue, magnitude};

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
    )
    .token_wise(&["input", "residual"])
    .takes_epilogue()
    .bounded_by(linear_bound);
    // Several plain Linear ops on one input. `weights` are pairs: a packed matrix, and a bias or none.
    ops.add(
        "LinearGroup(input, weights...) -> (outputs...) {inner: int, columns: ints}",
        infer_group,
        group,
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

fn product_fact(site: &Site, columns: i64) -> Fact {
    let dims = site
        .shape(0)
        .and_then(|dims| Some([dims.split_last()?.1, &[Dim::from(columns.max(0))]].concat()));
    Fact::partial(DType::F32, dims)
}

fn infer_linear(site: &Site) -> Fact {
    product_fact(site, site.attr("columns"))
}

fn linear_bound(site: &Site, bound: InputBounds) -> f64 {
    let sum = site.attr::<i64>("inner") as f64 * bound(0) * bound(1);
    magnitude::activated(
        site,
        f64::from(site.attr::<f32>("alpha").abs()) * sum + bound(2) + bound(3),
    )
}

fn infer_group(site: &Site) -> Vec<Fact> {
    site.attr::<&[i64]>("columns").iter().map(|&columns| product_fact(site, columns)).collect()
}

/// The first input as a matrix, and one matrix of weights that fits it.
struct LinearInputs<'a> {
    rows: MatRef<'a, f32>,
    weights: PackedRef<'a>,
    bias: Option<&'a [f32]>,
    result_shape: Shape,
}

impl<'a> LinearInputs<'a> {
    /// The weights are the input at `index`, and their bias the next.
    fn new(call: &'a Call, index: usize, columns: i64) -> Result<LinearInputs<'a>> {
        let [inner, columns] = [call.attr("inner"), columns].map(|size| size.max(0) as usize);
        let (input, packed) = (call.tensor(0)?, call.tensor(index)?.as_slice()?);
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
        call.count_multiply_adds(input.len().saturating_mul(columns));
        Ok(LinearInputs {
            rows: MatRef::row_major(input.as_slice()?, leading.iter().product(), inner),
            weights: PackedRef::new(packed, inner, columns),
            bias: addend(call, index + 1, &[columns])?,
            result_shape: leading.iter().copied().chain([columns]).collect(),
        })
    }
}

fn addend<'a>(call: &'a Call, index: usize, expected: &[usize]) -> Result<Option<&'a [f32]>> {
    let Some(tensor) = call.optional(index)? else { return Ok(None) };
    ensure!(
        tensor.shape() == expected,
        "shapes {:?} and {expected:?} cannot be added",
        tensor.shape()
    );
    Ok(Some(tensor.as_slice()?))
}

fn linear(call: &mut Call) -> Result<Tensor> {
    let LinearInputs { rows, weights, bias, result_shape } =
        LinearInputs::new(call, 1, call.attr("columns"))?;
    let epilogue = Epilogue {
        alpha: call.attr("alpha"),
        bias,
        residual: addend(call, 3, &result_shape)?,
        activation: epilogue::activation(call.attrs())?,
    };
    Ok(call
        .memory()
        .build(&result_shape, |out| gemm_packed(call.pool(), rows, weights, &epilogue, out))?)
}

fn group(call: &mut Call) -> Result<Vec<Tensor>> {
    let members = call.attr::<&[i64]>("columns").iter().enumerate();
    let members = members
        .map(|(at, &columns)| LinearInputs::new(call, 1 + 2 * at, columns))
        .collect::<Result<Vec<_>>>()?;
    let results =
        members.iter().map(|member| Ok(call.memory().uninit(DType::F32, &member.result_shape)?));
    let mut results = results.collect::<Result<Vec<_>>>()?;
    let products = members.iter().zip(&mut results).map(|(member, result)| {
        Ok(Product::new(
            member.weights,
            &Epilogue { bias: member.bias, ..Epilogue::default() },
            result.as_mut_slice()?,
        ))
    });
    if let Some(first) = members.first() {
        gemm_packed_many(call.pool(), first.rows, &mut products.collect::<Result<Vec<_>>>()?);
    }
    Ok(results.into_iter().map(TensorMut::finish).collect())
}
