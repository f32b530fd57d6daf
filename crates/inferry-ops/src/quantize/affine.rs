//! QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear: `real = (level - zero) * scale`.

use inferry_ir::Fact;
use inferry_kernels::int8::Quantization;
use inferry_tensor::{CastOptions, DType, Tensor};

use super::granularity::{Granularity, Run};
use crate::error::ensure;
use crate::slicing::{self, OutputAxis, Slicing};
use crate::{Attributes, Call, Registry, Result, Site, magnitude};

const ATTRIBUTES: &str = "axis: int = 1, block_size: int = 0, output_dtype: int = 0";

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        &format!(
            "QuantizeLinear(x, y_scale, y_zero_point?) -> (y)
             {{{ATTRIBUTES}, saturate: int = 1, precision: int = 0}}"
        ),
        |site| infer(site, if site.has(2) { site.dtype(2) } else { Some(DType::U8) }),
        quantize_linear,
    )
    .sliced_by(where_scales_agree);
    ops.add(
        &format!("DequantizeLinear(x, x_scale, x_zero_point?) -> (y) {{{ATTRIBUTES}}}"),
        |site| infer(site, site.dtype(1)),
        dequantize_linear,
    )
    .sliced_by(where_scales_agree)
    .bounded_by(|_, bound| (bound(0) + bound(2)) * bound(1));
    ops.add(
        "DynamicQuantizeLinear(x) -> (y, y_scale, y_zero_point)",
        |site| {
            let scalar = |dtype| Fact::partial(dtype, Some(Vec::new()));
            let y = Fact::partial(DType::U8, site.shape(0).map(<[_]>::to_vec));
            [y, scalar(DType::F32), scalar(DType::U8)]
        },
        dynamic_quantize,
    )
    .mixes_rows(|_| true)
    .bounded_by(|_, bound| bound(0) + magnitude::BYTE_RANGE);
}

fn infer(site: &Site, default: Option<DType>) -> Fact {
    let stated = DType::from_code(site.attr("output_dtype"));
    Fact::partial(stated.or(default), site.shape(0).map(<[_]>::to_vec))
}

/// An attribute that holds an element type's code, or 0 for none.
fn stated_type(attrs: Attributes, name: &str) -> Result<Option<DType>> {
    let code: i64 = attrs.get(name);
    let dtype = DType::from_code(code);
    ensure!(code == 0 || dtype.is_some(), "{name} is {code}, which is no element type");
    Ok(dtype)
}

fn is_real(dtype: DType) -> bool {
    dtype.is_float() && dtype.bits() >= 16
}

/// Whether real numbers can be quantised to this type.
pub(super) fn is_level(dtype: DType) -> bool {
    (dtype.is_integer() && dtype.bits() <= 16)
        || (dtype.is_float() && dtype.bits() <= 8 && dtype != DType::F8E8M0)
}

/// Whether the vector kernels know this type.
pub(crate) fn is_byte(dtype: DType) -> bool {
    matches!(dtype, DType::U8 | DType::I8)
}

pub(crate) fn byte_levels(dtype: DType, scale: f32, zero_point: u8) -> Quantization {
    Quantization { scale, zero_point, signed: dtype == DType::I8 }
}

/// The scale in input 1, the zero point in input 2 or else zeros of `dtype`, and where they apply.
fn parameters<'a>(call: &'a Call, dtype: DType) -> Result<(&'a Tensor, Tensor, Granularity)> {
    let (x, scale) = (call.tensor(0)?, call.tensor(1)?);
    ensure!(
        is_real(scale.dtype()) || matches!(scale.dtype(), DType::I32 | DType::F8E8M0),
        "a scale cannot be {}",
        scale.dtype()
    );
    let zero = match call.optional(2)? {
        Some(zero) => zero.clone(),
        None => call.memory().zeroed(dtype, scale.shape())?.finish(),
    };
    ensure!(zero.dtype() == dtype, "the zero point is {}, expected {dtype}", zero.dtype());
    ensure!(
        zero.shape() == scale.shape() || (zero.len() == 1 && scale.len() == 1),
        "the zero point has shape {:?}, but the scale {:?}",
        zero.shape(),
        scale.shape()
    );
    let (axis, block) = (call.attr("axis"), call.attr("block_size"));
    Ok((scale, zero, Granularity::new(x.shape(), scale.shape(), axis, block)?))
}

fn quantize_linear(call: &mut Call) -> Result<Tensor> {
    let (x, attrs) = (call.tensor(0)?, call.attrs());
    ensure!(is_real(x.dtype()) || x.dtype() == DType::I32, "cannot quantise {}", x.dtype());
    let of_zero = call.optional(2)?.map(Tensor::dtype);
    let dtype = stated_type(attrs, "output_dtype")?.or(of_zero).unwrap_or(DType::U8);
    let (scale, zero, granularity) = parameters(call, dtype)?;
    let precision = stated_type(attrs, "precision")?.unwrap_or(match scale.dtype() {
        DType::I32 => DType::F64,
        DType::F8E8M0 => DType::F32,
        real => real,
    });
    ensure!(
        is_real(precision),
        "the precision must be a float of 16 bits or more, not {precision}"
    );
    let [x, scale] = [x, scale].map(|tensor| tensor.cast(precision, call.memory()));
    quantize(call, &x?, &scale?, &zero, &granularity, call.attr("saturate"))
}

/// Divides in the type of `x` and `scale`, and gives levels of the type of `zero`.
pub(super) fn quantize(
    call: &Call,
    x: &Tensor,
    scale: &Tensor,
    zero: &Tensor,
    granularity: &Granularity,
    saturate: bool,
) -> Result<Tensor> {
    let (memory, dtype) = (call.memory(), zero.dtype());
    ensure!(is_level(dtype), "cannot quantise to {dtype}");
    if x.dtype() == DType::F32 && is_byte(dtype) && granularity.has_shared_runs() {
        let (values, scale, zero) = (x.as_slice()?, scale.as_slice()?, zero.as_bytes()?);
        let mut y = memory.uninit(dtype, x.shape())?;
        let out = y.as_bytes_mut();
        granularity.for_each_run(|Run { elements, first, .. }| {
            let levels = byte_levels(dtype, scale[first], zero[first]);
            levels.quantize(call.pool(), &values[elements.clone()], &mut out[elements]);
        });
        return Ok(y.finish());
    }
    let apply = |values: &Tensor, parameters: &Tensor, f: &dyn Fn(f64, f64) -> f64| {
        let mut values = memory.make_mut(values.cast(DType::F64, memory)?)?;
        let parameters = parameters.cast(DType::F64, memory)?;
        let (out, parameters) = (values.as_mut_slice::<f64>()?, parameters.as_slice::<f64>()?);
        granularity.for_each_run(|run| {
            for (value, at) in out[run.elements.clone()].iter_mut().zip(run.parameters()) {
                *value = f(*value, parameters[at]);
            }
        });
        Result::Ok(values.finish())
    };
    // An f64 quotient of narrower floats rounds to what their own division would give.
    let steps = apply(x, scale, &|x, scale| x / scale)?.cast(x.dtype(), memory)?;
    let levels = if dtype.is_integer() {
        let count = f64::from(1 << dtype.bits());
        let low = if dtype.is_unsigned() { 0.0 } else { -count / 2.0 };
        let high = low + count - 1.0;
        apply(&steps, zero, &|steps, zero| (steps.round_ties_even() + zero).max(low).min(high))?
    } else {
        apply(&steps, zero, &|steps, zero| if zero == 0.0 { steps } else { steps + zero })?
    };
    Ok(levels.cast_with(dtype, CastOptions { saturate, ..CastOptions::default() }, memory)?)
}

fn dequantize_linear(call: &mut Call) -> Result<Tensor> {
    let (x, memory) = (call.tensor(0)?, call.memory());
    ensure!(is_level(x.dtype()) || x.dtype() == DType::I32, "cannot dequantise {}", x.dtype());
    let (scale, zero, granularity) = parameters(call, x.dtype())?;
    let dtype = stated_type(call.attrs(), "output_dtype")?.unwrap_or(scale.dtype());
    ensure!(is_real(dtype), "cannot dequantise to {dtype}; set output_dtype to a wider float");
    let scale = scale.cast(DType::F32, memory)?;
    let scale = scale.as_slice::<f32>()?;
    if is_byte(x.dtype()) && granularity.has_shared_runs() {
        let (bytes, zero) = (x.as_bytes()?, zero.as_bytes()?);
        let y = memory.build(x.shape(), |out: &mut [f32]| {
            granularity.for_each_run(|Run { elements, first, .. }| {
                let levels = byte_levels(x.dtype(), scale[first], zero[first]);
                levels.dequantize(call.pool(), &bytes[elements.clone()], &mut out[elements]);
            });
        })?;
        return Ok(y.cast(dtype, memory)?);
    }
    let zero = zero.cast(DType::F32, memory)?;
    let zero = zero.as_slice::<f32>()?;
    let mut y = memory.make_mut(x.cast(DType::F32, memory)?)?;
    let out = y.as_mut_slice::<f32>()?;
    granularity.for_each_run(|run| {
        for (value, at) in out[run.elements.clone()].iter_mut().zip(run.parameters()) {
            *value = (*value - zero[at]) * scale[at];
        }
    });
    Ok(y.finish().cast(dtype, memory)?)
}

/// Spreads the 256 levels over the range of the whole tensor, widened to include zero.
fn dynamic_quantize(call: &mut Call) -> Result<[Tensor; 3]> {
    let x = call.tensor(0)?;
    let levels = Quantization::covering(call.pool(), x.as_slice()?);
    let (scale, zero) = (Tensor::scalar(levels.scale), Tensor::scalar(levels.zero_point));
    Ok([quantize(call, x, &scale, &zero, &Granularity::per_tensor(x.len()), true)?, scale, zero])
}

/// Slices are converted alike along every axis that the scales do not vary along.
fn where_scales_agree(site: &Site, axis: OutputAxis) -> Slicing {
    if slicing::are_scalars(site, &[1, 2]) {
        return slicing::outside(site, axis, &[]);
    }
    (site.attr::<i64>("block_size") == 0).then(|| slicing::outside_axis(site, axis))?
}
