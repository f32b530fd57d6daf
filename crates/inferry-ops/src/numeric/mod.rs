//! What the arithmetic ops share. They widen their inputs to one of four types, compute, and
//! narrow the result, so the amount of code does not grow with the number of element types.

mod number;

use inferry_kernels::broadcast::{self, Walk};
use inferry_kernels::{Binary, Unary};
use inferry_tensor::{DType, Element, Tensor, bf16, f16};

pub(crate) use self::number::{Number, with_float, with_number};
use crate::error::ensure;
use crate::{Call, Result, args};

/// The element types that an op takes.
#[derive(Clone, Copy)]
pub(crate) enum Types {
    Floats,
    Integers,
    Numbers,
    NumbersOrBooleans,
    Booleans,
}

impl Types {
    /// The element type of an input, which must be one of these.
    pub(crate) fn check(self, call: &Call, index: usize) -> Result<DType> {
        let dtype = call.tensor(index)?.dtype();
        let float = dtype.is_float() && dtype.bits() >= 16;
        let integer = dtype.is_integer() && dtype.bits() >= 8;
        let (fits, wanted) = match self {
            Types::Floats => (float, "floats of 16 bits or more"),
            Types::Integers => (integer, "integers of 8 bits or more"),
            Types::Numbers => (float || integer, "integers, or floats of 16 bits or more"),
            Types::NumbersOrBooleans => {
                (float || integer || dtype == DType::Bool, "numbers or booleans")
            }
            Types::Booleans => (dtype == DType::Bool, "booleans"),
        };
        ensure!(fits, "{} must hold {wanted}, found {dtype}", call.name(index));
        Ok(dtype)
    }

    /// The element type that all the given inputs share, which must be one of these.
    pub(crate) fn check_all(self, call: &Call) -> Result<DType> {
        self.check(call, 0)?;
        shared_type(call, 0)
    }
}

/// The element type of the given inputs from `first` on, which must agree.
pub(crate) fn shared_type(call: &Call, first: usize) -> Result<DType> {
    let dtype = call.tensor(first)?.dtype();
    for index in (first + 1..call.input_count()).filter(|&index| call.has(index)) {
        let other = call.tensor(index)?.dtype();
        ensure!(
            other == dtype,
            "{} holds {other} and {} holds {dtype}, but they must have one type",
            call.name(index),
            call.name(first)
        );
    }
    Ok(dtype)
}

/// The [`Number`] type that holds every value of `dtype`.
pub(crate) fn widened(dtype: DType) -> DType {
    match dtype {
        DType::F64 | DType::U64 => dtype,
        _ if dtype.is_float() => DType::F32,
        _ => DType::I64,
    }
}

/// The least and the greatest finite value of `dtype`, in its widened type `T`.
pub(crate) fn finite_range<T: Number>(dtype: DType) -> (T, T) {
    let symmetric = |most: f64| (-most, most);
    // The 64-bit integer bounds round outwards in an f64, and saturate back to the exact ones.
    let span = 2f64.powi(dtype.bits() as i32);
    let (least, most) = match dtype {
        DType::F64 => symmetric(f64::MAX),
        DType::F32 => symmetric(f32::MAX.into()),
        DType::F16 => symmetric(f16::MAX.into()),
        DType::BF16 => symmetric(bf16::MAX.into()),
        DType::Bool => (0.0, 1.0),
        _ if dtype.is_unsigned() => (0.0, span - 1.0),
        _ => (-span / 2.0, span / 2.0 - 1.0),
    };
    (T::from_f64(least), T::from_f64(most))
}

/// Casts a tensor without sharing it, so that the result can be written over.
pub(crate) fn convert(call: &Call, tensor: Tensor, to: DType) -> Result<Tensor> {
    if tensor.dtype() == to { Ok(tensor) } else { Ok(tensor.cast(to, call.memory())?) }
}

/// Takes an input and converts it to `to`.
pub(crate) fn take_as(call: &mut Call, index: usize, to: DType) -> Result<Tensor> {
    let tensor = call.take(index)?;
    convert(call, tensor, to)
}

/// Runs an `f32` kernel in place if nothing else holds `x`, and into a new tensor otherwise.
pub(crate) fn rewrite(
    call: &Call,
    x: Tensor,
    in_place: impl FnOnce(&mut [f32]),
    copying: impl FnOnce(&[f32], &mut [f32]),
) -> Result<Tensor> {
    match x.try_into_mut() {
        Ok(mut own) => {
            in_place(own.as_mut_slice()?);
            Ok(own.finish())
        }
        Err(shared) => {
            let values = shared.as_slice()?;
            Ok(call.memory().build(shared.shape(), |out| copying(values, out))?)
        }
    }
}

/// Applies a vector kernel to an `f32` tensor.
pub(crate) fn map_kernel(call: &Call, function: Unary, x: Tensor) -> Result<Tensor> {
    rewrite(
        call,
        x,
        |values| inferry_kernels::map_in_place(call.pool(), function, values),
        |x, out| inferry_kernels::map(call.pool(), function, x, out),
    )
}

/// Applies `f` to each element.
pub(crate) fn map<T: Element>(call: &Call, x: Tensor, f: impl Fn(T) -> T + Sync) -> Result<Tensor> {
    /// Enough to repay waking a thread, even if `f` is a single instruction.
    const CHUNK: usize = 1 << 14;
    let mut out = call.memory().make_mut(x)?;
    call.pool().for_each_chunk(out.as_mut_slice()?, CHUNK, |_, values| {
        values.iter_mut().for_each(|value| *value = f(*value));
    });
    Ok(out.finish())
}

/// Applies a vector kernel to two `f32` tensors, over either one if it has the result's shape.
pub(crate) fn zip_kernel(call: &Call, function: Binary, a: Tensor, b: Tensor) -> Result<Tensor> {
    let shape = args::broadcast_shape(a.shape(), b.shape())?;
    let claim = |x: Tensor| if x.shape() == &shape[..] { x.try_into_mut() } else { Err(x) };
    let (function, mut own, other) = match claim(a) {
        Ok(own) => (function, own, b),
        Err(a) => match claim(b) {
            Ok(own) => (function.swapped(), own, a),
            Err(b) => {
                let mut out = call.memory().uninit(DType::F32, &shape)?;
                let walk = Walk::broadcast(&shape, &[a.shape(), b.shape()]);
                inferry_kernels::binary(
                    call.pool(),
                    function,
                    &walk,
                    a.as_slice()?,
                    b.as_slice()?,
                    out.as_mut_slice()?,
                );
                return Ok(out.finish());
            }
        },
    };
    let walk = Walk::broadcast(&shape, &[other.shape()]);
    inferry_kernels::binary_in_place(
        call.pool(),
        function,
        &walk,
        own.as_mut_slice()?,
        other.as_slice()?,
    );
    Ok(own.finish())
}

/// Applies `f` to each pair of elements, with broadcasting.
pub(crate) fn zip<A: Element, B: Element, O: Element>(
    call: &Call,
    a: &Tensor,
    b: &Tensor,
    f: impl Fn(A, B) -> O,
) -> Result<Tensor> {
    let shape = args::broadcast_shape(a.shape(), b.shape())?;
    let mut out = call.memory().uninit(O::DTYPE, &shape)?;
    let walk = Walk::broadcast(&shape, &[a.shape(), b.shape()]);
    broadcast::zip(&walk, a.as_slice()?, b.as_slice()?, out.as_mut_slice()?, |&a, &b| f(a, b));
    Ok(out.finish())
}

/// Fails unless an input broadcasts to `shape` without changing it.
pub(crate) fn check_broadcasts_to(call: &Call, index: usize, shape: &[usize]) -> Result<()> {
    let own = call.tensor(index)?.shape();
    ensure!(
        args::broadcast_shape(own, shape).is_ok_and(|both| &both[..] == shape),
        "{} has shape {own:?}, which does not broadcast to {shape:?}",
        call.name(index)
    );
    Ok(())
}
