//! Arithmetic on two or more numbers.

use inferry_ir::Dim;
use inferry_kernels::chain::{self, Chain};
use inferry_kernels::{Binary, Unary};
use inferry_tensor::{DType, Tensor};

use super::complex;
use super::symbolic::{self, Rule};
use crate::error::ensure;
use crate::numeric::{self, Number, Types, with_float, with_number, zip};
use crate::{Call, InputBounds, Registry, Result, Site, args, magnitude};

/// Combines two widened tensors of one type.
type BinaryFn = fn(&Call, Tensor, Tensor) -> Result<Tensor>;

/// A [`BinaryFn`] from a method of [`Number`], and the vector kernel that does the same for `f32`.
macro_rules! binary {
    ($method:ident) => {
        |call, a, b| with_number!(a.dtype(), T => zip(call, &a, &b, T::$method))
    };
    ($method:ident, $kernel:ident) => {
        |call, a, b| match a.dtype() {
            DType::F32 => numeric::zip_kernel(call, Binary::$kernel, a, b),
            dtype => with_number!(dtype, T => zip(call, &a, &b, T::$method); F64: f64, U64: u64; i64),
        }
    };
}

const ADD: BinaryFn = binary!(add, Add);
const DIV: BinaryFn = |call, a, b| divide(call, a, b, binary!(divide, Div));
const FLOOR_DIV: BinaryFn = |call, a, b| divide(call, a, b, binary!(floor_divide));

type Bound = fn(&Site, InputBounds) -> f64;
const UNBOUNDED: Bound = |_, _| f64::INFINITY;

const FOLDS: &[(&str, BinaryFn, Rule, Bound)] = &[
    ("Add(A, B) -> (C)", ADD, |a, b| a.clone() + b.clone(), magnitude::of_sum),
    ("Sub(A, B) -> (C)", binary!(subtract, Sub), |a, b| a.clone() - b.clone(), magnitude::of_sum),
    (
        "Mul(A, B) -> (C)",
        binary!(multiply, Mul),
        |a, b| a.clone() * b.clone(),
        magnitude::of_product,
    ),
    ("Div(A, B) -> (C)", DIV, symbolic::quotient, UNBOUNDED),
    ("FloorDiv(A, B) -> (C)", FLOOR_DIV, symbolic::floor_quotient, UNBOUNDED),
    ("Max(data_0...) -> (max)", binary!(max_of, Max), symbolic::maximum, magnitude::of_largest),
    ("Min(data_0...) -> (min)", binary!(min_of, Min), Dim::minimum, magnitude::of_largest),
    ("Sum(data_0...) -> (sum)", ADD, |a, b| a.clone() + b.clone(), magnitude::of_sum),
];

pub(super) fn register(ops: &mut Registry) {
    for &(signature, combine, rule, bound) in FOLDS {
        let infer = move |site: &Site| symbolic::follow(site, symbolic::like_operands(site), rule);
        ops.add(signature, infer, move |call| match complex::operator(call) {
            Some(operator) => complex::fold(call, operator),
            None => fold(call, combine),
        })
        .elementwise()
        .bounded_by(bound);
    }
    ops.add("Mean(data_0...) -> (mean)", symbolic::like_operands, mean).elementwise();
    ops.add("Mod(A, B) -> (C) {fmod: int = 0}", symbolic::like_operands, modulo).elementwise();
    ops.add("Atan2(Y, X) -> (Z)", symbolic::like_operands, atan2).elementwise();
    ops.add(
        "Pow(X, Y) -> (Z) {negative_integer_exponents: int = 1}",
        |site| symbolic::broadcast(site, site.dtype(0)),
        pow,
    )
    .elementwise();
    ops.add("PRelu(X, slope) -> (Y)", Site::like_input, prelu).elementwise();
}

fn fold(call: &mut Call, combine: BinaryFn) -> Result<Tensor> {
    let dtype = Types::Numbers.check_all(call)?;
    let result = fold_widened(call, dtype, combine)?;
    numeric::convert(call, result, dtype)
}

fn fold_widened(call: &mut Call, dtype: DType, combine: BinaryFn) -> Result<Tensor> {
    let wide = numeric::widened(dtype);
    let mut result = numeric::take_as(call, 0, wide)?;
    for index in 1..call.input_count() {
        let next = numeric::take_as(call, index, wide)?;
        result = combine(call, result, next)?;
    }
    Ok(result)
}

/// Calls `combine`, which divides, unless it would divide an integer by zero.
fn divide(call: &Call, a: Tensor, b: Tensor, combine: BinaryFn) -> Result<Tensor> {
    if b.dtype().is_integer() && !a.is_empty() {
        let has_zero = with_number!(b.dtype(), T => b.as_slice::<T>()?.contains(&0); U64: u64; i64);
        ensure!(!has_zero, "integer division by zero");
    }
    combine(call, a, b)
}

fn mean(call: &mut Call) -> Result<Tensor> {
    let dtype = Types::Floats.check_all(call)?;
    let sum = fold_widened(call, dtype, ADD)?;
    let count = numeric::convert(call, Tensor::scalar(call.input_count() as f64), sum.dtype())?;
    numeric::convert(call, DIV(call, sum, count)?, dtype)
}

fn modulo(call: &mut Call) -> Result<Tensor> {
    let fmod: i64 = call.attr("fmod");
    ensure!(matches!(fmod, 0 | 1), "attribute \"fmod\" is {fmod}, expected 0 or 1");
    if fmod == 1 {
        fold(call, |call, a, b| divide(call, a, b, binary!(remainder)))
    } else {
        fold(call, |call, a, b| divide(call, a, b, binary!(modulo)))
    }
}

fn atan2(call: &mut Call) -> Result<Tensor> {
    Types::Floats.check(call, 0)?;
    fold(call, |call, y, x| with_float!(y.dtype(), T => zip(call, &y, &x, T::atan2)))
}

fn prelu(call: &mut Call) -> Result<Tensor> {
    numeric::check_broadcasts_to(call, 1, call.tensor(0)?.shape())?;
    fn leak<T: Number>(x: T, slope: T) -> T {
        if x < T::ZERO { x.multiply(slope) } else { x }
    }
    fold(call, |call, x, slope| match x.dtype() {
        DType::F32 => numeric::zip_kernel(call, Binary::Leak, x, slope),
        dtype => {
            with_number!(dtype, T => zip(call, &x, &slope, leak::<T>); F64: f64, U64: u64; i64)
        }
    })
}

fn pow(call: &mut Call) -> Result<Tensor> {
    let (dtype, exponent_type) = (Types::Numbers.check(call, 0)?, Types::Numbers.check(call, 1)?);
    if dtype.is_integer() && exponent_type.is_integer() {
        return integer_pow(call, dtype, exponent_type);
    }
    let wide = if dtype.is_float() { numeric::widened(dtype) } else { DType::F64 };
    let (base, exponent) = (numeric::take_as(call, 0, wide)?, call.take(1)?);
    let shape = args::broadcast_shape(base.shape(), exponent.shape())?;
    let in_f64 = || exponent.cast(DType::F64, call.memory());
    let single = if exponent.len() == 1 { Some(in_f64()?.item::<f64>()?) } else { None };
    let fits_f32 = numeric::widened(exponent_type) == DType::F32
        || single.is_some_and(|single| f64::from(single as f32) == single);
    let power = match (wide, single) {
        // Spelled-out norms square, and GELU's approximation cubes.
        (DType::F32, Some(2.0)) => numeric::map_kernel(call, Unary::Square, base),
        (DType::F32, Some(3.0)) => numeric::map_kernel(call, Unary::Cube, base),
        (DType::F32, _) if fits_f32 => {
            let power = Chain::new(2, vec![chain::Instruction::Power(0, 1)])
                .expect("it reads its operands");
            let exponent = numeric::convert(call, exponent, DType::F32)?;
            super::chain::run(call, &power, &mut [Some(base), Some(exponent)])
        }
        (DType::F32, _) => zip(call, &base, &in_f64()?, |x: f32, y| f64::from(x).powf(y) as f32),
        _ => zip(call, &base, &in_f64()?, f64::powf),
    };
    numeric::convert(call, power?.reshape(shape)?, dtype)
}

fn integer_pow(call: &mut Call, dtype: DType, exponent_type: DType) -> Result<Tensor> {
    // Wrapping multiplication is the same for signed and unsigned bits.
    let (base, exponent) =
        (numeric::take_as(call, 0, DType::I64)?, numeric::take_as(call, 1, DType::I64)?);
    if !call.attr::<bool>("negative_integer_exponents") && !exponent_type.is_unsigned() {
        let negative = exponent.as_slice::<i64>()?.iter().any(|exponent| *exponent < 0);
        ensure!(!negative || base.is_empty(), "integers cannot be raised to a negative power");
    }
    let divides_by_zero = std::cell::Cell::new(false);
    let power = zip(call, &base, &exponent, |base: i64, exponent: i64| {
        let inverted = exponent < 0 && !exponent_type.is_unsigned();
        let is_unit = base == 1 || (base == -1 && !dtype.is_unsigned());
        if inverted && !is_unit {
            divides_by_zero.set(divides_by_zero.get() || base == 0);
            return 0;
        }
        wrapping_pow(base, exponent.cast_unsigned())
    })?;
    ensure!(!divides_by_zero.get(), "integer division by zero: 0 has no negative power");
    numeric::convert(call, power, dtype)
}

/// `i64::wrapping_pow` for exponents of 64 bits.
fn wrapping_pow(base: i64, exponent: u64) -> i64 {
    let high =
        base.wrapping_pow((exponent >> 32) as u32).wrapping_pow(1 << 16).wrapping_pow(1 << 16);
    high.wrapping_mul(base.wrapping_pow(exponent as u32))
}
