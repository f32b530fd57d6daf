//! The product with weights that are packed once, which the optimiser makes of MatMul and Gemm.

use inferry_ir::{Dim, Fact};
use inferry_kernels::gemm::{Epilogue, MatRef, Product, Weights, gemm_packed, gemm_packed_many};
use inferry_tensor::{DType, Shape, Tensor, TensorMut, ToSize};

use super::packed_weights;
use crate::error::{ensure, invalid};
use crate::{Call, InputBounds, Registry, Result, Site, epilogue, magnitude};

pub(super) fn register(ops: &mut Registry) {
    // activation(alpha * input x weights + bias + residual), for weights of `inner` x `columns`.
    ops.add(
        r#"Linear(input, packed, bias?, residual?) -> (output)
           {inner: int, columns: int, alpha: float = 1, activation: string = "", parameters: floats?,
           format: string = "float32", bits: int = 0, block_size: int = 0, has_zero_points: int = 0,
           has_half_scales: int = 0, rounds_activations: int = 0}"#,
        infer_linear,
        linear,
    )
    .token_wise(&["input", "residual"])
    .takes_epilogue()
    .bounded_by(linear_bound);
    // Several Linear ops on one input. `weights` are pairs: a packed matrix, and a bias or none.
    // `activated` is the member that has the activation, if there is one.
    ops.add(
        r#"LinearGroup(input, weights...) -> (outputs...) {inner: int, columns: ints,
           activated: int = 0, activation: string = "", parameters: floats?,
           format: string = "float32", bits: int = 0, block_size: int = 0, has_zero_points: int = 0,
           has_half_scales: int = 0, rounds_activations: int = 0}"#,
        infer_group,
        group,
    )
    .token_wise(&["input"]);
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
    let sizes = ["inner", "columns"].map(|name| site.attr::<i64>(name).max(0).to_size());
    let largest = match site.input(1).tensor_value() {
        _ if site.dtype(1) == Some(DType::F32) => bound(1),
        Some(packed) => packed_weights(site.attrs(), packed, sizes)
            .map_or(f64::INFINITY, |weights| weights.largest().into()),
        None => f64::INFINITY,
    };
    let sum = sizes[0] as f64 * bound(0) * largest;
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
    weights: Weights<'a>,
    bias: Option<&'a [f32]>,
    result_shape: Shape,
}

impl<'a> LinearInputs<'a> {
    /// The weights are the input at `index`, and their bias the next.
    fn new(call: &'a Call, index: usize, columns: i64) -> Result<LinearInputs<'a>> {
        let [inner, columns] = [call.attr("inner"), columns].map(|size| size.max(0).to_size());
        let input = call.tensor(0)?;
        let weights = packed_weights(call.attrs(), call.tensor(index)?, [inner, columns])?;
        let Some(leading) = input.shape().strip_suffix(&[inner]) else {
            return Err(invalid!(
                "cannot multiply shapes {:?} and [{inner}, {columns}]: the inner sizes differ",
                input.shape()
            ));
        };
        call.count_multiply_adds(input.len().saturating_mul(columns));
        Ok(LinearInputs {
            rows: MatRef::row_major(input.as_slice()?, leading.iter().product(), inner),
            weights,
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
    let (activated, activation) =
        (call.attr::<i64>("activated"), epilogue::activation(call.attrs())?);
    let products = (0..).zip(&members).zip(&mut results).map(|((at, member), result)| {
        let activation = activation.filter(|_| at == activated);
        Ok(Product::new(
            member.weights,
            &Epilogue { bias: member.bias, activation, ..Epilogue::default() },
            result.as_mut_slice()?,
        ))
    });
    if let Some(first) = members.first() {
        gemm_packed_many(call.pool(), first.rows, &mut products.collect::<Result<Vec<_>>>()?);
    }
    Ok(results.into_iter().map(TensorMut::finish).collect())
}
