//! BatchNormalization.

use inferry_ir::{Dim, Fact};
use inferry_kernels::Affine;
use inferry_kernels::broadcast::Walk;
use inferry_tensor::{DType, Tensor};

use crate::channels::Channels;
use crate::error::ensure;
use crate::numeric::{self, Types};
use crate::reduce::Reducer;
use crate::{Call, Layout, Outputs, Registry, Result, Site};

const SCALE: usize = 1;
const BIAS: usize = 2;
const MEAN: usize = 3;
const VARIANCE: usize = 4;

pub(super) fn register(ops: &mut Registry) {
    // `update_rate` takes the place of 1 - `momentum`; at 1, training reads no input statistics.
    // With `unbiased`, the running variance follows the sample variance. Without `spatial`, each
    // position of an image has its own parameters. Outside training, the statistics pass through.
    ops.add(
        "BatchNormalization(X, scale, B, input_mean, input_var) -> (Y, running_mean?, running_var?)
         {epsilon: float = 1e-5, momentum: float = 0.9, training_mode: int = 0, channels_last: int = 0,
          update_rate: float?, unbiased: int = 0, spatial: int = 1}",
        infer,
        eval,
    ).layout(|site| if site.attr("spatial") { Layout::Follows } else { Layout::Fixed }).row_wise(&["X"]).mixes_rows(|attrs| attrs.get("training_mode"));
}

fn infer(site: &Site) -> [Fact; 3] {
    let statistic =
        |index| Fact::partial(site.dtype(index), site.shape(SCALE).map(<[Dim]>::to_vec));
    [Site::like_input(site), statistic(MEAN), statistic(VARIANCE)]
}

/// Which axes of X have their own parameters.
struct Features {
    own: Vec<bool>,
    /// The shape of a parameter as it is given.
    given: Vec<usize>,
    /// The shape in which it broadcasts against X.
    aligned: Vec<usize>,
}

impl Features {
    fn of(call: &Call) -> Result<Features> {
        let shape = call.tensor(0)?.shape();
        ensure!(!shape.is_empty(), "the input must have a batch axis, but is a scalar");
        let (channels, spatial) =
            (Channels::of(call.attrs()).axis(shape.len()), call.attr::<bool>("spatial"));
        let own: Vec<bool> =
            (0..shape.len()).map(|axis| axis > 0 && (axis == channels || !spatial)).collect();
        let sizes = || shape.iter().zip(&own).map(|(&size, own)| own.then_some(size));
        let given = if shape.len() == 1 { vec![1] } else { sizes().flatten().collect() };
        let aligned = sizes().map(|size| size.unwrap_or(1)).collect();
        Ok(Features { own, given, aligned })
    }

    /// A parameter in `f64`, aligned with X.
    fn parameter(&self, call: &Call, index: usize) -> Result<Tensor> {
        let (tensor, expected) = (call.tensor(index)?, &self.given);
        let shape = tensor.shape();
        ensure!(
            shape == expected,
            "{} has shape {shape:?}, expected {expected:?}",
            call.name(index)
        );
        numeric::convert(call, tensor.reshape(&self.aligned)?, DType::F64)
    }
}

fn eval(call: &mut Call) -> Result<Outputs> {
    let dtype = Types::Floats.check(call, 0)?;
    (SCALE..=VARIANCE).try_for_each(|index| Types::Floats.check(call, index).map(drop))?;
    let features = Features::of(call)?;
    let x = numeric::take_as(call, 0, numeric::widened(dtype))?;
    let ([mean, variance], running) = if call.attr("training_mode") {
        train(call, &features, &x)?
    } else {
        let given = [features.parameter(call, MEAN)?, features.parameter(call, VARIANCE)?];
        (given, [call.tensor(MEAN)?.clone(), call.tensor(VARIANCE)?.clone()])
    };
    let epsilon = f64::from(call.attr::<f32>("epsilon"));
    let factor = numeric::zip(
        call,
        &features.parameter(call, SCALE)?,
        &variance,
        |scale: f64, variance: f64| scale / (variance + epsilon).sqrt(),
    )?;
    let y = affine(call, x, [mean, factor, features.parameter(call, BIAS)?])?;
    let [running_mean, running_variance] = running;
    Ok([numeric::convert(call, y, dtype)?, running_mean, running_variance].into())
}

/// `(x - center) * factor + bias`, for parameters in `f64` that have one shape.
fn affine(call: &Call, x: Tensor, [center, factor, bias]: [Tensor; 3]) -> Result<Tensor> {
    if x.dtype() == DType::F64 {
        let y = numeric::zip(call, &x, &center, |x: f64, center: f64| x - center)?;
        let y = numeric::zip(call, &y, &factor, |y: f64, factor: f64| y * factor)?;
        return numeric::zip(call, &y, &bias, |y: f64, bias: f64| y + bias);
    }
    let walk = Walk::broadcast(x.shape(), &[bias.shape()]);
    let narrow = |parameter| numeric::convert(call, parameter, DType::F32);
    let (center, factor, bias) = (narrow(center)?, narrow(factor)?, narrow(bias)?);
    let affine =
        Affine { center: center.as_slice()?, factor: factor.as_slice()?, bias: bias.as_slice()? };
    numeric::rewrite(
        call,
        x,
        |values| affine.apply(call.pool(), &walk, None, values),
        |x, out| affine.apply(call.pool(), &walk, Some(x), out),
    )
}

/// The batch's mean and variance, and the running ones after it.
fn train(call: &Call, features: &Features, x: &Tensor) -> Result<([Tensor; 2], [Tensor; 2])> {
    let x = numeric::convert(call, x.clone(), DType::F64)?;
    let reducer = Reducer::new(call, features.own.iter().map(|own| !own));
    let count = reducer.count(x.shape()) as f64;
    let mean_of =
        |values: &Tensor| numeric::map(call, reducer.sum(values)?, |sum: f64| sum / count);
    let mean = mean_of(&x)?;
    let variance =
        mean_of(&numeric::zip(call, &x, &mean, |x: f64, mean: f64| (x - mean).powi(2))?)?;

    let stated_rate = call.attr::<Option<f32>>("update_rate").map(f64::from);
    let rate = stated_rate.unwrap_or(1.0 - f64::from(call.attr::<f32>("momentum")));
    let running = |index, batch: &Tensor, correction: f64| {
        let mut next = numeric::map(call, batch.clone(), |new: f64| new * correction * rate)?;
        if stated_rate != Some(1.0) {
            let old = features.parameter(call, index)?;
            next = numeric::zip(call, &next, &old, |new: f64, old: f64| new + old * (1.0 - rate))?;
        }
        numeric::convert(call, next.reshape(&features.given)?, call.tensor(index)?.dtype())
    };
    let correction = if call.attr("unbiased") { count / (count - 1.0).max(1.0) } else { 1.0 };
    let running = [running(MEAN, &mean, 1.0)?, running(VARIANCE, &variance, correction)?];
    Ok(([mean, variance], running))
}
