//! NegativeLogLikelihoodLoss, from which the rule tables also build cross entropy.

use inferry_ir::Fact;
use inferry_tensor::{DType, Shape, Tensor};

use crate::error::{ensure, invalid};
use crate::numeric::{self, Number, Types, with_float};
use crate::{Attributes, Call, Registry, Result, Site, args};

pub(crate) fn register(ops: &mut Registry) {
    ops.add(
        r#"NegativeLogLikelihoodLoss(input, target, weight?) -> (loss)
           {ignore_index: int?, reduction: string = "mean"}"#,
        infer,
        |call| {
            let dtype = Types::Floats.check(call, 0)?;
            let loss = with_float!(numeric::widened(dtype), T => loss::<T>(call))?;
            numeric::convert(call, loss, dtype)
        },
    );
}

#[derive(Clone, Copy, PartialEq)]
enum Reduction {
    None,
    Sum,
    Mean,
}

fn reduction(attrs: Attributes) -> Result<Reduction> {
    let choices = [("none", Reduction::None), ("sum", Reduction::Sum), ("mean", Reduction::Mean)];
    attrs.choice("reduction", &choices)
}

fn infer(site: &Site) -> Fact {
    site.shaped(match reduction(site.attrs()) {
        Ok(Reduction::None) => site.shape(1).map(<[_]>::to_vec),
        _ => Some(Vec::new()),
    })
}

fn loss<T: Number + Into<f64>>(call: &Call) -> Result<Tensor> {
    let (input, target) = (call.tensor(0)?.cast(T::DTYPE, call.memory())?, call.indices(1)?);
    let shape = input.shape();
    ensure!(shape.len() >= 2, "expected scores of shape [batch, classes, ...], found {shape:?}");
    let expected: Shape = shape[..1].iter().chain(&shape[2..]).copied().collect();
    ensure!(
        target.shape() == &expected[..],
        "scores of shape {shape:?} need labels of shape {expected:?}, found {:?}",
        target.shape()
    );
    let (_, classes, inner) = args::around_axis(shape, 1);
    let weights = call.optional(2)?.map(|w| w.cast(DType::F64, call.memory())).transpose()?;
    if let Some(found) = weights.as_ref().map(Tensor::shape) {
        ensure!(found == [classes], "expected weights of shape [{classes}], found {found:?}");
    }
    let weights = weights.as_ref().map(Tensor::as_slice::<f64>).transpose()?;

    let (scores, ignored) = (input.as_slice::<T>()?, call.attr::<Option<i64>>("ignore_index"));
    let mut losses = call.memory().zeroed(DType::F64, &expected)?;
    let (mut sum, mut total_weight) = (0.0, 0.0);
    let samples = losses.as_mut_slice::<f64>()?.iter_mut().zip(target.as_slice::<i64>()?);
    for (at, (loss, &label)) in samples.enumerate().filter(|(_, s)| Some(*s.1) != ignored) {
        let class = usize::try_from(label).ok().filter(|class| *class < classes);
        let class =
            class.ok_or_else(|| invalid!("label {label} is out of range for {classes} classes"))?;
        let weight = weights.map_or(1.0, |weights| weights[class]);
        *loss = -weight * scores[(at / inner * classes + class) * inner + at % inner].into();
        sum += *loss;
        total_weight += weight;
    }
    Ok(match reduction(call.attrs())? {
        Reduction::None => losses.finish(),
        Reduction::Sum => Tensor::scalar(sum),
        Reduction::Mean => Tensor::scalar(sum / total_weight),
    })
}
