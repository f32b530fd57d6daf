//! LayerNormalization and RMSNormalization.

use inferry_ir::{Dim, Fact};
use inferry_kernels::Norm;
use inferry_tensor::{DType, Tensor};

use crate::error::invalid;
use crate::numeric::{self, Types, zip};
use crate::reduce::Reducer;
use crate::slicing::{self, OutputAxis, Slicing};
use crate::{Attributes, Call, InputBounds, Outputs, Registry, Result, Site, args};

const ATTRIBUTES: &str = "{axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1}";

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        &format!("LayerNormalization(X, Scale, B?) -> (Y, Mean?, InvStdDev?) {ATTRIBUTES}"),
        infer_layer,
        |call| {
            Types::Floats.check_all(call)?;
            normalize(call, true)
        },
    )
    .sliced_by(before_axis)
    .bounded_by(bound);
    ops.add(
        &format!("RMSNormalization(X, scale) -> (Y) {ATTRIBUTES}"),
        |site| Fact::partial(site.dtype(1), site.shape(0).map(<[Dim]>::to_vec)),
        |call| normalize(call, false),
    )
    .sliced_by(before_axis)
    .bounded_by(bound);
}

/// The type of the statistics. They are computed in at least this precision.
fn stash_type(attrs: Attributes) -> Result<DType> {
    let code = attrs.get("stash_type");
    DType::from_code(code).filter(|dtype| dtype.is_float()).ok_or_else(|| {
        invalid!("attribute \"stash_type\" is {code}, expected the code of a float type")
    })
}

fn infer_layer(site: &Site) -> [Fact; 3] {
    let dims = site.shape(0).and_then(|dims| {
        let mut dims = dims.to_vec();
        let axis = args::from_either_end(site.attr("axis"), dims.len())?;
        dims[axis..].fill(Dim::from(1));
        Some(dims)
    });
    let statistic = Fact::partial(stash_type(site.attrs()).ok(), dims);
    [Site::like_input(site), statistic.clone(), statistic]
}

fn normalize(call: &mut Call, centred: bool) -> Result<Outputs> {
    let (x_type, y_type) = (Types::Floats.check(call, 0)?, Types::Floats.check(call, 1)?);
    let stash = stash_type(call.attrs())?;
    let shape = call.tensor(0)?.shape();
    let axis = args::axis(call.attr("axis"), shape.len())?;
    let row_len: usize = shape[axis..].iter().product();
    let mut fits_kernel =
        ![x_type, y_type, stash].contains(&DType::F64) && !call.wants(1) && !call.wants(2);
    for index in (1..3).filter(|&index| call.has(index)) {
        numeric::check_broadcasts_to(call, index, shape)?;
        // The weights must be one whole row.
        let weights = call.tensor(index)?;
        let in_row: usize = weights.shape().iter().rev().take(shape.len() - axis).product();
        fits_kernel &= in_row == row_len && weights.len() == row_len;
    }
    let wide = if fits_kernel { DType::F32 } else { DType::F64 };
    let (x, scale) = (numeric::take_as(call, 0, wide)?, numeric::take_as(call, 1, wide)?);
    let bias = call.has(2).then(|| numeric::take_as(call, 2, wide)).transpose()?;
    if fits_kernel {
        let y = with_kernel(call, centred, x, &scale, bias.as_ref())?;
        return Ok(numeric::convert(call, y, y_type)?.into());
    }
    let [y, mean, inverse] = by_definition(call, centred, axis, x, &scale, bias.as_ref())?;
    let y = numeric::convert(call, y, y_type)?;
    if !centred {
        return Ok(y.into());
    }
    Ok([y, numeric::convert(call, mean, stash)?, numeric::convert(call, inverse, stash)?].into())
}

fn with_kernel(
    call: &Call,
    centred: bool,
    x: Tensor,
    scale: &Tensor,
    bias: Option<&Tensor>,
) -> Result<Tensor> {
    let new = if centred { Norm::layer } else { Norm::rms };
    let norm =
        new(scale.as_slice()?, bias.map(Tensor::as_slice).transpose()?, call.attr("epsilon"));
    numeric::rewrite(
        call,
        x,
        |values| norm.apply_in_place(call.pool(), values),
        |x, out| norm.apply(call.pool(), x, out),
    )
}

/// The result, the mean and the inverse deviation, in `f64` and with any broadcasting of the weights.
fn by_definition(
    call: &Call,
    centred: bool,
    axis: usize,
    x: Tensor,
    scale: &Tensor,
    bias: Option<&Tensor>,
) -> Result<[Tensor; 3]> {
    let reducer = Reducer::new(call, (0..x.rank()).map(|index| index >= axis));
    let (count, epsilon) =
        (reducer.count(x.shape()) as f64, f64::from(call.attr::<f32>("epsilon")));
    let mean =
        numeric::map(call, reducer.sum(&x)?, |sum: f64| if centred { sum / count } else { 0.0 })?;
    let offsets = zip(call, &x, &mean, |x: f64, mean: f64| x - mean)?;
    let multiply = |a: &Tensor, b: &Tensor| zip(call, a, b, |a: f64, b: f64| a * b);
    let squares = reducer.sum(&multiply(&offsets, &offsets)?)?;
    let inverse = numeric::map(call, squares, |sum: f64| (sum / count + epsilon).sqrt().recip())?;
    let mut y = multiply(&multiply(&offsets, &inverse)?, scale)?;
    if let Some(bias) = bias {
        y = zip(call, &y, bias, |y: f64, bias: f64| y + bias)?;
    }
    Ok([y, mean, inverse])
}

fn before_axis(site: &Site, axis: OutputAxis) -> Slicing {
    let first = args::from_either_end(site.attr("axis"), axis.dims.len())?;
    (axis.index < first).then(|| slicing::broadcast(site, axis))?
}

/// A normalised row of n values has a length of at most the root of n, whatever the input was.
fn bound(site: &Site, bound: InputBounds) -> f64 {
    let row_len = || {
        let dims = site.shape(0)?;
        let row = &dims[args::from_either_end(site.attr("axis"), dims.len())?..];
        row.iter().map(|dim| Some(dim.size()? as f64)).product::<Option<f64>>()
    };
    let is_safe = site.attr::<f32>("epsilon") > 0.0 && !site.wants(1) && !site.wants(2);
    row_len().filter(|_| is_safe).map_or(f64::INFINITY, |len| len.sqrt() * bound(1) + bound(2))
}
