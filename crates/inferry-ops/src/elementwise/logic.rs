//! Comparisons, predicates, and logic on booleans and bits.

use inferry_ir::{Dim, Fact};
use inferry_kernels::broadcast::{self, Walk};
use inferry_tensor::{Complex64, DType, Element, Tensor};

use super::symbolic::{self, Rule};
use crate::error::{ensure, invalid};
use crate::numeric::{self, Types, with_float, with_number};
use crate::{Call, Registry, Result, Site, args};

type Eval = fn(&mut Call) -> Result<Tensor>;

macro_rules! compare {
    ($types:ident, $operator:tt) => {
        |call: &mut Call| {
            let wide = numeric::widened(Types::$types.check_all(call)?);
            with_number!(wide, T => pairwise(call, |a: T, b: T| a $operator b))
        }
    };
}

const COMPARISONS: &[(&str, Eval, Rule)] = &[
    ("Less", compare!(Numbers, <), symbolic::less),
    ("LessOrEqual", compare!(Numbers, <=), symbolic::less_or_equal),
    ("Greater", compare!(Numbers, >), |a, b| symbolic::less(b, a)),
    ("GreaterOrEqual", compare!(Numbers, >=), |a, b| symbolic::less_or_equal(b, a)),
];

const LOGIC: &[(&str, Eval)] = &[
    ("And(A, B) -> (C)", |call| bitwise(call, Types::Booleans, |a: bool, b| a & b)),
    ("Or(A, B) -> (C)", |call| bitwise(call, Types::Booleans, |a: bool, b| a | b)),
    ("Xor(A, B) -> (C)", |call| bitwise(call, Types::Booleans, |a: bool, b| a ^ b)),
    ("Not(X) -> (Y)", |call| invert::<bool>(call, Types::Booleans)),
    ("BitwiseAnd(A, B) -> (C)", |call| bitwise(call, Types::Integers, |a: i64, b| a & b)),
    ("BitwiseOr(A, B) -> (C)", |call| bitwise(call, Types::Integers, |a: i64, b| a | b)),
    ("BitwiseXor(A, B) -> (C)", |call| bitwise(call, Types::Integers, |a: i64, b| a ^ b)),
    ("BitwiseNot(X) -> (Y)", |call| invert::<i64>(call, Types::Integers)),
    ("BitShift(X, Y) -> (Z) {direction: string}", shift),
];

pub(super) fn register(ops: &mut Registry) {
    for &(name, eval, rule) in COMPARISONS {
        let infer = move |site: &Site| symbolic::follow(site, symbolic::boolean(site), rule);
        ops.add(&format!("{name}(A, B) -> (C)"), infer, eval).elementwise();
    }
    // Without `incompatible_shape_error`, shapes that do not broadcast give a single false.
    ops.add("Equal(A, B) -> (C) {incompatible_shape_error: int = 1}", infer_equal, equal)
        .elementwise();
    for &(signature, eval) in LOGIC {
        ops.add(signature, symbolic::like_operands, eval).elementwise();
    }
    ops.add(r#"CheckFinite(X) -> (Y) {message: string = ""}"#, Site::like_input, check_finite);
    ops.add("IsFinite(X) -> (Y)", symbolic::boolean, |call| classify(call, f64::is_finite))
        .elementwise();
    ops.add("IsNaN(X) -> (Y)", symbolic::boolean, |call| classify(call, f64::is_nan)).elementwise();
    ops.add(
        "IsInf(X) -> (Y) {detect_negative: int = 1, detect_positive: int = 1}",
        symbolic::boolean,
        |call| {
            let (negative, positive): (bool, bool) =
                (call.attr("detect_negative"), call.attr("detect_positive"));
            classify(call, |x| x.is_infinite() && if x < 0.0 { negative } else { positive })
        },
    )
    .elementwise();
}

/// Applies `f` to the two inputs, converted to `T`.
fn pairwise<T: Element, O: Element>(call: &mut Call, f: impl Fn(T, T) -> O) -> Result<Tensor> {
    let (a, b) = (numeric::take_as(call, 0, T::DTYPE)?, numeric::take_as(call, 1, T::DTYPE)?);
    numeric::zip(call, &a, &b, f)
}

fn infer_equal(site: &Site) -> Fact {
    let always_broadcast = |(a, b): (&[Dim], &[Dim])| {
        let mut pairs = a.iter().rev().zip(b.iter().rev());
        pairs.all(|(a, b)| a == b || a.value() == Some(1) || b.value() == Some(1))
    };
    let shapes = site.shape(0).zip(site.shape(1));
    if site.attr("incompatible_shape_error") || shapes.is_some_and(always_broadcast) {
        symbolic::follow(site, symbolic::boolean(site), symbolic::equal)
    } else {
        Fact::partial(DType::Bool, None)
    }
}

fn equal(call: &mut Call) -> Result<Tensor> {
    if !call.attr::<bool>("incompatible_shape_error")
        && args::broadcast_shape(call.tensor(0)?.shape(), call.tensor(1)?.shape()).is_err()
    {
        return Ok(Tensor::scalar(false));
    }
    match numeric::shared_type(call, 0)? {
        DType::String => equal_strings(call),
        DType::Bool => pairwise(call, |a: bool, b| a == b),
        dtype if dtype.is_complex() => pairwise(call, |a: Complex64, b| a == b),
        _ => compare!(Numbers, ==)(call),
    }
}

fn equal_strings(call: &Call) -> Result<Tensor> {
    let (a, b) = (call.tensor(0)?, call.tensor(1)?);
    let shape = args::broadcast_shape(a.shape(), b.shape())?;
    let mut out = call.memory().uninit(DType::Bool, &shape)?;
    let (many, one) = if a.len() == 1 { (b, a) } else { (a, b) };
    if one.len() == 1 {
        let (wanted, texts) = (&one.as_strings()?[0], many.as_strings()?);
        let flags = out.as_mut_slice()?.iter_mut();
        if wanted.is_empty() {
            // This is how graphs find padding, and the offsets alone tell.
            flags.zip(texts.offsets().windows(2)).for_each(|(out, ends)| *out = ends[0] == ends[1]);
        } else {
            flags.zip(texts.iter()).for_each(|(out, text)| *out = text == wanted);
        }
        return Ok(out.finish());
    }
    let walk = Walk::broadcast(&shape, &[a.shape(), b.shape()]);
    call.memory().check(a.len() + b.len(), size_of::<&[u8]>())?;
    let (a, b): (Vec<_>, Vec<_>) =
        (a.as_strings()?.iter().collect(), b.as_strings()?.iter().collect());
    broadcast::zip(&walk, &a, &b, out.as_mut_slice()?, |a, b| a == b);
    Ok(out.finish())
}

fn bitwise<T: Element>(call: &mut Call, types: Types, f: impl Fn(T, T) -> T) -> Result<Tensor> {
    let dtype = types.check_all(call)?;
    let result = pairwise(call, f)?;
    numeric::convert(call, result, dtype)
}

fn invert<T: Element + std::ops::Not<Output = T>>(call: &mut Call, types: Types) -> Result<Tensor> {
    let dtype = types.check(call, 0)?;
    let x = numeric::take_as(call, 0, T::DTYPE)?;
    numeric::convert(call, numeric::map(call, x, T::not)?, dtype)
}

/// Shifts in 64 bits. A count that is negative or too large leaves only what the sign fills in.
fn shift(call: &mut Call) -> Result<Tensor> {
    let left = call.attrs().choice("direction", &[("LEFT", true), ("RIGHT", false)])?;
    let unsigned = call.tensor(0)?.dtype().is_unsigned();
    bitwise(call, Types::Integers, |x: i64, count| {
        let count = u32::try_from(count).unwrap_or(u32::MAX);
        match (left, unsigned) {
            (true, _) => x.unbounded_shl(count),
            (false, true) => x.cast_unsigned().unbounded_shr(count).cast_signed(),
            (false, false) => x.unbounded_shr(count),
        }
    })
}

fn check_finite(call: &mut Call) -> Result<Tensor> {
    let x = call.tensor(0)?.clone();
    let finite = classify(call, f64::is_finite)?;
    if let Some(position) = finite.as_slice::<bool>()?.iter().position(|finite| !finite) {
        let message: &str = call.attr("message");
        return Err(invalid!("element {position} is NaN or infinite: {message}"));
    }
    Ok(x)
}

fn classify(call: &mut Call, test: impl Fn(f64) -> bool) -> Result<Tensor> {
    let dtype = call.tensor(0)?.dtype();
    ensure!(dtype.is_float(), "{} must hold floats, found {dtype}", call.name(0));
    let x = numeric::take_as(call, 0, numeric::widened(dtype))?;
    let mut out = call.memory().uninit(DType::Bool, x.shape())?;
    fn fill<T: Copy + Into<f64>>(x: &[T], out: &mut [u8], test: impl Fn(f64) -> bool) {
        out.iter_mut().zip(x).for_each(|(out, &x)| *out = test(x.into()).into());
    }
    with_float!(x.dtype(), T => fill(x.as_slice::<T>()?, out.as_bytes_mut(), test));
    Ok(out.finish())
}
