//! Functions of one number: mathematics and activations.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};
use std::ops::Neg;

use inferry_ir::{AttrKind, Fact};
use inferry_kernels::Activation::{Gelu, GeluTanh, HardSwish, LeakyRelu, Relu, Sigmoid, Tanh};
use inferry_kernels::Unary;
use inferry_tensor::{Complex64, DType, Tensor};

use crate::numeric::{self, Types};
use crate::{Attributes, Call, InputBounds, Registry, Result, Site, magnitude};

/// An op of one input. Its parameters are the signature's float attributes, in order.
#[derive(Clone, Copy)]
struct Function {
    types: Types,
    /// The definition, used wherever neither of the others applies.
    real: fn(f64, [f64; 2]) -> f64,
    /// The vector kernel for `f32` and narrower floats.
    kernel: Option<fn([f32; 2]) -> Unary>,
    /// The exact form for integers.
    integer: Option<fn(i128) -> i128>,
    /// The form for complex numbers, if the op takes them.
    complex: Option<fn(Complex64) -> Complex64>,
    /// Its name in an epilogue, if one can apply it.
    activation: fn(Attributes) -> Option<&'static str>,
    /// How large its results can be.
    bound: fn(&Site, InputBounds) -> f64,
}

const fn real(real: fn(f64, [f64; 2]) -> f64) -> Function {
    Function {
        types: Types::Floats,
        real,
        kernel: None,
        integer: None,
        complex: None,
        activation: |_| None,
        bound: |_, _| f64::INFINITY,
    }
}

#[rustfmt::skip]
const FUNCTIONS: &[(&str, Function)] = &[
    ("Abs(X) -> (Y)", real(|x, _| x.abs()).kernel(|_| Unary::Abs).integer(i128::abs).within_input()),
    ("Sign(input) -> (output)", real(|x, _| if x == 0.0 { 0.0 } else { x.signum() }).kernel(|_| Unary::Sign).integer(i128::signum)),
    ("Ceil(X) -> (Y)", real(|x, _| x.ceil()).kernel(|_| Unary::Ceil)),
    ("Floor(X) -> (Y)", real(|x, _| x.floor()).kernel(|_| Unary::Floor)),
    ("Round(X) -> (Y)", real(|x, _| x.round_ties_even()).kernel(|_| Unary::Round)),
    ("Sqrt(X) -> (Y)", real(|x, _| x.sqrt()).kernel(|_| Unary::Sqrt)),
    ("Reciprocal(X) -> (Y)", real(|x, _| x.recip()).kernel(|_| Unary::Reciprocal)),
    ("Exp(input) -> (output)", real(|x, _| x.exp()).kernel(|_| Unary::Exp).complex(complex_exp)),
    ("Log(input) -> (output)", real(|x, _| x.ln()).kernel(|_| Unary::Log)),
    ("Expm1(X) -> (Y)", real(|x, _| x.exp_m1())),
    ("Log1p(X) -> (Y)", real(|x, _| x.ln_1p())),
    ("Lgamma(X) -> (Y)", real(|x, _| libm::lgamma(x))),
    ("Sin(input) -> (output)", real(|x, _| x.sin()).kernel(|_| Unary::Sin).within_one()),
    ("Cos(input) -> (output)", real(|x, _| x.cos()).kernel(|_| Unary::Cos).within_one()),
    ("Tan(input) -> (output)", real(|x, _| x.tan())),
    ("Asin(input) -> (output)", real(|x, _| x.asin())),
    ("Acos(input) -> (output)", real(|x, _| x.acos())),
    ("Atan(input) -> (output)", real(|x, _| x.atan())),
    ("Sinh(input) -> (output)", real(|x, _| x.sinh())),
    ("Cosh(input) -> (output)", real(|x, _| x.cosh())),
    ("Tanh(input) -> (output)", real(|x, _| x.tanh()).kernel(|_| Tanh.into()).within_one()
        .activation(|_| Some("Tanh"))),
    ("Asinh(input) -> (output)", real(|x, _| libm::asinh(x))),
    ("Acosh(input) -> (output)", real(|x, _| if x < 1.0 { f64::NAN } else { libm::acosh(x) })),
    ("Atanh(input) -> (output)", real(|x, _| libm::atanh(x))),
    ("Erf(input) -> (output)", real(|x, _| libm::erf(x)).kernel(|_| Unary::Erf).any_number().within_one()),
    ("Erfc(X) -> (Y)", real(|x, _| libm::erfc(x)).kernel(|_| Unary::Erfc)),
    ("Relu(X) -> (Y)", real(|x, _| if x < 0.0 { 0.0 } else { x }).kernel(|_| Relu.into()).integer(|n| n.max(0)).within_input()
        .activation(|_| Some("Relu"))),
    ("Sigmoid(X) -> (Y)", real(|x, _| sigmoid(x)).kernel(|_| Sigmoid.into()).within_one()
        .activation(|_| Some("Sigmoid"))),
    ("HardSwish(X) -> (Y)", real(|x, _| x * (x / 6.0 + 0.5).clamp(0.0, 1.0)).kernel(|_| HardSwish.into()).within_input()
        .activation(|_| Some("HardSwish"))),
    ("Softplus(X) -> (Y)", real(|x, _| softplus(x)).kernel(|_| Unary::Softplus)),
    ("Softsign(input) -> (output)", real(|x, _| x / (1.0 + x.abs())).kernel(|_| Unary::Softsign)),
    ("Mish(X) -> (Y)", real(|x, _| x * softplus(x).tanh()).kernel(|_| Unary::Mish)),
    ("LeakyRelu(X) -> (Y) {alpha: float = 0.01}",
        real(|x, [alpha, _]| if x < 0.0 { alpha * x } else { x }).kernel(|[alpha, _]| LeakyRelu { alpha }.into())
        .activation(|attrs| attrs.get::<f32>("alpha").is_finite().then_some("LeakyRelu"))),
    ("ThresholdedRelu(X) -> (Y) {alpha: float = 1}",
        real(|x, [alpha, _]| if x > alpha { x } else { 0.0 })),
    ("Elu(X) -> (Y) {alpha: float = 1}",
        real(|x, [alpha, _]| elu(x, alpha)).kernel(|[alpha, _]| Unary::Selu { alpha, gamma: 1.0 })),
    ("Selu(X) -> (Y) {alpha: float = 1.6732632, gamma: float = 1.050701}",
        real(|x, [alpha, gamma]| gamma * elu(x, alpha)).kernel(|[alpha, gamma]| Unary::Selu { alpha, gamma })),
    ("Celu(X) -> (Y) {alpha: float = 1}",
        real(|x, [alpha, _]| if x < 0.0 { alpha * (x / alpha).exp_m1() } else { x }).kernel(|[alpha, _]| Unary::Celu { alpha })),
    ("HardSigmoid(X) -> (Y) {alpha: float = 0.2, beta: float = 0.5}",
        real(|x, [alpha, beta]| (alpha * x + beta).clamp(0.0, 1.0)).kernel(|[alpha, beta]| Unary::HardSigmoid { alpha, beta })),
    ("Swish(X) -> (Y) {alpha: float = 1}",
        real(|x, [alpha, _]| x * sigmoid(alpha * x)).kernel(|[alpha, _]| Unary::Swish { alpha })
        .activation(|attrs| (attrs.get::<f32>("alpha") == 1.0).then_some("Silu"))),
    ("Shrink(input) -> (output) {bias: float = 0, lambd: float = 0.5}",
        real(|x, [bias, lambd]| if x < -lambd { x + bias } else if x > lambd { x - bias } else { 0.0 }).any_number()),
];

const NEG: Function =
    real(|x, _| -x).kernel(|_| Unary::Neg).integer(i128::neg).complex(Complex64::neg);
const GELU: Function =
    real(|x, _| 0.5 * x * libm::erfc(-x * FRAC_1_SQRT_2)).kernel(|_| Gelu.into());
const GELU_TANH: Function =
    real(|x, _| x * sigmoid(FRAC_2_SQRT_PI / FRAC_1_SQRT_2 * (x + 0.044_715 * x.powi(3))))
        .kernel(|_| GeluTanh.into());

pub(super) fn register(ops: &mut Registry) {
    for (signature, function) in FUNCTIONS {
        ops.add(signature, Site::like_input, |call| function.eval(call))
            .activation(function.activation)
            .elementwise()
            .bounded_by(function.bound);
    }
    ops.add("Neg(X) -> (Y)", infer_neg, |call| NEG.eval(call))
        .elementwise()
        .bounded_by(magnitude::of_first);
    ops.add(r#"Gelu(X) -> (Y) {approximate: string = "none"}"#, Site::like_input, |call| {
        call.attrs().choice("approximate", &[("none", GELU), ("tanh", GELU_TANH)])?.eval(call)
    })
    .activation(|attrs| attrs.choice("approximate", &[("none", "Gelu"), ("tanh", "GeluTanh")]).ok())
    .elementwise()
    .bounded_by(magnitude::of_first);
}

/// The vector kernel of the op of this name. Gelu's approximation is called `GeluTanh`.
pub(super) fn kernel(name: &str) -> Option<fn([f32; 2]) -> Unary> {
    let others = [("Neg(", NEG), ("Gelu(", GELU), ("GeluTanh(", GELU_TANH)];
    let is_named =
        |signature: &str| signature.strip_prefix(name).is_some_and(|rest| rest.starts_with('('));
    FUNCTIONS.iter().chain(&others).find(|(signature, _)| is_named(signature))?.1.kernel
}

/// The float attributes, in the signature's order.
pub(super) fn parameters(attrs: Attributes) -> [f32; 2] {
    let mut specs = attrs.signature.attrs.iter().filter(|spec| spec.kind == AttrKind::Float);
    [(); 2].map(|()| specs.next().and_then(|spec| attrs.get(&spec.name)).unwrap_or(0.0))
}

fn infer_neg(site: &Site) -> Fact {
    let elements = site.input(0).elements().filter(|_| site.dtype(0) != Some(DType::Bool));
    Site::like_input(site)
        .with_elements(elements.map(|elements| elements.into_iter().map(Neg::neg).collect()))
}

fn complex_exp(z: Complex64) -> Complex64 {
    let (length, (sin, cos)) = (z.re.exp(), z.im.sin_cos());
    Complex64::new(length * cos, if z.im == 0.0 { z.im } else { length * sin })
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// ln(1 + e^x), without overflow.
fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

fn elu(x: f64, alpha: f64) -> f64 {
    if x < 0.0 { alpha * x.exp_m1() } else { x }
}

impl Function {
    const fn activation(self, activation: fn(Attributes) -> Option<&'static str>) -> Function {
        Function { activation, ..self }
    }

    const fn within_one(self) -> Function {
        Function { bound: magnitude::one, ..self }
    }

    const fn within_input(self) -> Function {
        Function { bound: magnitude::of_first, ..self }
    }

    const fn kernel(self, kernel: fn([f32; 2]) -> Unary) -> Function {
        Function { kernel: Some(kernel), ..self }
    }

    const fn integer(self, integer: fn(i128) -> i128) -> Function {
        Function { integer: Some(integer), ..self.any_number() }
    }

    const fn complex(self, complex: fn(Complex64) -> Complex64) -> Function {
        Function { complex: Some(complex), ..self }
    }

    /// Admits integers, which without an exact form go through `f64`.
    const fn any_number(self) -> Function {
        Function { types: Types::Numbers, ..self }
    }

    fn eval(&self, call: &mut Call) -> Result<Tensor> {
        let dtype = call.tensor(0)?.dtype();
        if let Some(f) = self.complex.filter(|_| dtype.is_complex()) {
            let z = numeric::take_as(call, 0, DType::Complex128)?;
            return numeric::convert(call, numeric::map(call, z, f)?, dtype);
        }
        self.types.check(call, 0)?;
        let parameters = parameters(call.attrs());
        let real = |x| (self.real)(x, parameters.map(f64::from));
        let through_f64 = dtype.is_integer() && self.integer.is_none();
        let x = numeric::take_as(
            call,
            0,
            if through_f64 { DType::F64 } else { numeric::widened(dtype) },
        )?;
        let y = match (x.dtype(), self.kernel, self.integer) {
            (DType::F32, Some(kernel), _) => numeric::map_kernel(call, kernel(parameters), x),
            (DType::F32, None, _) => numeric::map(call, x, |x: f32| real(x.into()) as f32),
            (DType::I64, _, Some(f)) => numeric::map(call, x, |n: i64| f(n.into()) as i64),
            (DType::U64, _, Some(f)) => numeric::map(call, x, |n: u64| f(n.into()) as u64),
            _ => numeric::map(call, x, real),
        };
        numeric::convert(call, y?, dtype)
    }
}
