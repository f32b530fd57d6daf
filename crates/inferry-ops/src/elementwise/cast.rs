//! Cast and CastLike. The tensor crate converts numbers; text is handled here.

use std::fmt::Display;
use std::str::FromStr;

use inferry_ir::{Dim, Fact};
use inferry_tensor::{CastOptions, DType, Element, ExponentRounding, Strings, Tensor};

use super::symbolic;
use crate::error::{ensure, invalid};
use crate::numeric::{self, with_number};
use crate::{Call, InputBounds, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        r#"Cast(input) -> (output) {to: type, saturate: int = 1, round_mode: string = "up"}"#,
        |site| infer_cast(site, site.attr("to")),
        |call| cast(call, call.attr("to")),
    )
    .elementwise()
    .bounded_by(cast_bound);
    ops.add(
        r#"CastLike(input, target_type) -> (output) {saturate: int = 1, round_mode: string = "up"}"#,
        |site| infer_cast(site, site.dtype(1)),
        |call| cast(call, call.tensor(1)?.dtype()),
    );
}

fn infer_cast(site: &Site, to: Option<DType>) -> Fact {
    let mut elements = site.input(0).elements();
    if to == Some(DType::Bool) {
        for element in elements.iter_mut().flatten() {
            *element = symbolic::unequal(element, &Dim::from(0));
        }
    }
    Fact::partial(to, site.shape(0).map(<[Dim]>::to_vec)).with_elements(elements)
}

fn cast(call: &mut Call, to: DType) -> Result<Tensor> {
    use ExponentRounding::{Down, Nearest, Up};
    let options = CastOptions {
        saturate: call.attr("saturate"),
        exponent_rounding: call
            .attrs()
            .choice("round_mode", &[("up", Up), ("down", Down), ("nearest", Nearest)])?,
    };
    let input = call.take(0)?;
    cast_tensor(call, input, to, options)
}

/// Converts numbers or text to numbers or text.
pub(crate) fn cast_tensor(
    call: &Call,
    input: Tensor,
    to: DType,
    options: CastOptions,
) -> Result<Tensor> {
    let numbers = match (input.dtype(), to) {
        (from, _) if from == to => return Ok(input),
        (_, DType::String) => return print(call, input),
        (DType::String, DType::F32) => parse(call, &input, number::<f32>)?,
        (DType::String, _) if to.is_integer() => parse(call, &input, integer)?,
        (DType::String, _) => parse(call, &input, number::<f64>)?,
        _ => input,
    };
    Ok(numbers.cast_with(to, options, call.memory())?)
}

/// Writes each number in plain notation, with the fewest digits that read back as the same value.
fn print(call: &Call, input: Tensor) -> Result<Tensor> {
    fn print_all<T: Element + Display>(call: &Call, input: &Tensor) -> Result<Tensor> {
        /// The strings between checks of the memory limit.
        const BATCH: usize = 4096;
        let mut strings = Strings::new();
        for batch in input.as_slice::<T>()?.chunks(BATCH) {
            call.memory().check(strings.size_in_bytes(), 2)?;
            // The specification's spelling of infinity is in capitals.
            strings.extend(batch.iter().map(|number| number.to_string().replace("inf", "INF")));
        }
        Ok(Tensor::from(strings).reshape(input.shape())?)
    }
    let dtype = input.dtype();
    ensure!(!dtype.is_complex(), "cannot convert {dtype} elements to string");
    let input = numeric::convert(call, input, numeric::widened(dtype))?;
    with_number!(input.dtype(), T => print_all::<T>(call, &input))
}

fn parse<T: Element>(call: &Call, input: &Tensor, read: fn(&str) -> Option<T>) -> Result<Tensor> {
    let mut out = call.memory().uninit(T::DTYPE, input.shape())?;
    for (out, bytes) in out.as_mut_slice()?.iter_mut().zip(input.as_strings()?.iter()) {
        let text = String::from_utf8_lossy(bytes.trim_ascii());
        *out = read(&text).ok_or_else(|| {
            let start: String = text.chars().take(40).collect();
            invalid!("cannot read {start:?} as a number")
        })?;
    }
    Ok(out.finish())
}

fn number<T: FromStr>(text: &str) -> Option<T> {
    text.parse().ok()
}

/// The low 64 bits of a whole number, or of a finite fraction rounded towards zero.
fn integer(text: &str) -> Option<i64> {
    let fraction =
        || number::<f64>(text).filter(|value| value.is_finite()).map(|value| value as i128);
    number::<i128>(text).or_else(fraction).map(|value| value as i64)
}

/// Only a cast to a wide float is sure not to overflow or wrap.
fn cast_bound(site: &Site, bound: InputBounds) -> f64 {
    if matches!(site.attr("to"), DType::F32 | DType::F64) { bound(0) } else { f64::INFINITY }
}
