//! Ops that put complex numbers together and take them apart, and their arithmetic.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{Complex32, Complex64, DType, Element, Tensor};

use super::symbolic;
use crate::error::invalid;
use crate::numeric;
use crate::{Call, Registry, Result, Site};

/// Each complex type, and the type of its parts.
const TYPES: [(DType, DType); 2] =
    [(DType::Complex64, DType::F32), (DType::Complex128, DType::F64)];

/// A real function of a complex number.
type Measure = fn(Complex64) -> f64;

const MEASURES: &[(&str, Measure)] = &[
    ("Real", |z| z.re),
    ("Imag", |z| z.im),
    ("ComplexAbs", |z| z.re.hypot(z.im)),
    ("Angle", |z| z.im.atan2(z.re)),
];

pub(super) type Operator = fn(Complex64, Complex64) -> Complex64;

/// The arithmetic ops that take complex numbers too.
const OPERATORS: &[(&str, Operator)] = &[
    ("Add", |a, b| a + b),
    ("Sum", |a, b| a + b),
    ("Sub", |a, b| a - b),
    ("Mul", |a, b| a * b),
    ("Div", quotient),
];

pub(super) fn register(ops: &mut Registry) {
    for &(name, f) in MEASURES {
        ops.add(&format!("{name}(Z) -> (Y)"), infer_measure, move |call| measure(call, f))
            .elementwise();
    }
    ops.add("Complex(real, imag) -> (Z)", infer_complex, complex);
    ops.add("Conj(Z) -> (Y)", Site::like_input, conjugate).elementwise();
}

/// What the call's op does to two complex numbers, if it is given such numbers and takes them.
pub(super) fn operator(call: &Call) -> Option<Operator> {
    call.tensor(0).ok().filter(|first| first.dtype().is_complex())?;
    let name = &call.attrs().signature.name;
    OPERATORS.iter().find(|(known, _)| known == name).map(|(_, operator)| *operator)
}

/// Combines all the inputs, in double precision.
pub(super) fn fold(call: &mut Call, operator: Operator) -> Result<Tensor> {
    let dtype = numeric::shared_type(call, 0)?;
    let mut result = numeric::take_as(call, 0, DType::Complex128)?;
    for index in 1..call.input_count() {
        let next = numeric::take_as(call, index, DType::Complex128)?;
        result = numeric::zip(call, &result, &next, operator)?;
    }
    numeric::convert(call, result, dtype)
}

/// Scales the divisor first, so that its squared length neither overflows nor vanishes.
fn quotient(a: Complex64, b: Complex64) -> Complex64 {
    let scale = b.re.abs().max(b.im.abs());
    if scale == 0.0 { a / scale } else { (a / scale) / (b / scale) }
}

fn infer_measure(site: &Site) -> Fact {
    let types = TYPES.iter().find(|(whole, _)| site.dtype(0) == Some(*whole));
    Fact::partial(types.map(|(_, part)| *part), site.shape(0).map(<[Dim]>::to_vec))
}

fn measure(call: &mut Call, f: Measure) -> Result<Tensor> {
    fn each<Z: Element, T: Element>(call: &Call, z: &Tensor, f: impl Fn(Z) -> T) -> Result<Tensor> {
        let values = z.as_slice::<Z>()?;
        Ok(call.memory().build(z.shape(), |out: &mut [T]| {
            out.iter_mut().zip(values).for_each(|(out, &z)| *out = f(z));
        })?)
    }
    let z = call.tensor(0)?;
    match z.dtype() {
        DType::Complex64 => {
            each(call, z, |z: Complex32| f(Complex64::new(z.re.into(), z.im.into())) as f32)
        }
        DType::Complex128 => each(call, z, f),
        other => Err(not_complex(call, other)),
    }
}

fn infer_complex(site: &Site) -> Fact {
    let types = TYPES.iter().find(|(_, part)| site.dtype(0) == Some(*part));
    symbolic::broadcast(site, types.map(|(whole, _)| *whole))
}

fn complex(call: &mut Call) -> Result<Tensor> {
    let (real, imag) = (call.tensor(0)?, call.tensor(1)?);
    match numeric::shared_type(call, 0)? {
        DType::F32 => numeric::zip(call, real, imag, Complex32::new),
        DType::F64 => numeric::zip(call, real, imag, Complex64::new),
        other => Err(invalid!("the parts must hold float32 or float64, found {other}")),
    }
}

fn conjugate(call: &mut Call) -> Result<Tensor> {
    let z = call.take(0)?;
    match z.dtype() {
        DType::Complex64 => numeric::map(call, z, |z: Complex32| z.conj()),
        DType::Complex128 => numeric::map(call, z, |z: Complex64| z.conj()),
        other => Err(not_complex(call, other)),
    }
}

fn not_complex(call: &Call, dtype: DType) -> crate::Error {
    invalid!("{} must hold complex numbers, found {dtype}", call.name(0))
}
