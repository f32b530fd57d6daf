//! Functions of one `f32`, applied to whole slices.

use crate::simd::prelude::*;
use crate::simd::{self, Level, dispatch, map_groups, map_vectors, splat};
use crate::split::{LINE, part, split_work};
use crate::{ThreadPool, math};

/// Vectors that go through a long function together: as many as the registers hold.
const LOCKSTEP: usize = 4;

/// A function that a matrix product or convolution can apply to its result. NaN stays NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activation {
    /// max(x, 0).
    Relu,
    /// x (1 + erf(x / sqrt 2)) / 2.
    Gelu,
    /// The tanh approximation of GELU.
    GeluTanh,
    /// x sigmoid(x).
    Silu,
    /// 1 / (1 + e^-x).
    Sigmoid,
    /// The hyperbolic tangent.
    Tanh,
    /// x clamp(x / 6 + 1/2, 0, 1).
    HardSwish,
    /// `alpha` x below zero, x elsewhere.
    LeakyRelu {
        /// The slope below zero.
        alpha: f32,
    },
    /// min(max(x, `min`), `max`).
    Clip {
        /// The lower bound.
        min: f32,
        /// The upper bound, which wins if the two cross.
        max: f32,
    },
}

/// The larger of `x` and `min`, or `x` if either is NaN.
#[inline(always)]
pub(crate) fn at_least<S, V: Float<S>>(x: V, min: V) -> V {
    // The x86 instruction gives its second operand unless the first wins the comparison.
    if cfg!(target_arch = "x86_64") { min.max(x) } else { x.simd_lt(min).select(min, x) }
}

/// min(max(`x`, `min`), `max`), where a NaN in `x` stays as in [`at_least`].
#[inline(always)]
pub(crate) fn clamp<S, V: Float<S>>(x: V, min: V, max: V) -> V {
    let x = at_least(x, min);
    if cfg!(target_arch = "x86_64") { max.min(x) } else { max.simd_lt(x).select(max, x) }
}

#[inline(always)]
fn clip<S: Simd>(simd: S, x: S::f32s, min: f32, max: f32) -> S::f32s {
    clamp(x, splat(simd, min), splat(simd, max))
}

impl Activation {
    /// The bounds, if the function only clamps. That is cheap enough to do in a kernel's registers.
    #[inline(always)]
    pub(crate) fn limits(self) -> Option<[f32; 2]> {
        match self {
            Self::Relu => Some([0.0, f32::INFINITY]),
            Self::Clip { min, max } => Some([min, max]),
            _ => None,
        }
    }

    /// The slope below zero, if the function is a leaky ReLU.
    pub(crate) fn slope(self) -> Option<f32> {
        if let Self::LeakyRelu { alpha } = self { Some(alpha) } else { None }
    }

    /// The function of one vector. It is large: inline it in few places.
    #[inline(always)]
    pub(crate) fn apply<S: Simd>(self, simd: S, x: S::f32s) -> S::f32s {
        match self {
            Self::Relu => x.simd_lt(0.0).select(splat(simd, 0.0), x),
            Self::LeakyRelu { alpha } => x.simd_lt(0.0).select(x * alpha, x),
            Self::Gelu => math::gelu(simd, x),
            Self::GeluTanh => math::gelu_tanh(simd, x),
            Self::Silu => x * math::sigmoid(simd, x),
            Self::Sigmoid => math::sigmoid(simd, x),
            Self::Tanh => math::tanh(simd, x),
            Self::HardSwish => x * clip(simd, x.mul_add(1.0 / 6.0, 0.5), 0.0, 1.0),
            Self::Clip { min, max } => clip(simd, x, min, max),
        }
    }

    /// Does the first values, as [`map_groups`] does, if the function is so long that one vector
    /// alone would mostly wait for its previous step.
    #[inline(always)]
    pub(crate) fn apply_in_lockstep<S: Simd>(
        self,
        simd: S,
        source: Option<&[f32]>,
        out: &mut [f32],
    ) -> usize {
        macro_rules! groups {
            ($each:path) => {
                map_groups::<S, LOCKSTEP>(
                    simd,
                    source,
                    out,
                    #[inline(always)]
                    |xs| $each(simd, xs),
                )
            };
        }
        match self {
            Self::Gelu => groups!(math::gelu_each),
            Self::Silu => groups!(math::silu_each),
            Self::Sigmoid => groups!(math::sigmoid_each),
            Self::Tanh => groups!(math::tanh_each),
            _ => 0,
        }
    }

    /// Applies the function in place, on this thread.
    pub fn apply_slice(self, level: Level, values: &mut [f32]) {
        map_piece(level, self.into(), None, values);
    }
}

/// A function that [`map`] can apply.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unary {
    /// Any [`Activation`].
    Activation(Activation),
    /// |x|.
    Abs,
    /// -x.
    Neg,
    /// x^2.
    Square,
    /// x^3.
    Cube,
    /// -1, 0 or 1.
    Sign,
    /// The square root.
    Sqrt,
    /// 1 / x.
    Reciprocal,
    /// Rounds down.
    Floor,
    /// Rounds up.
    Ceil,
    /// Rounds to the nearest integer, ties to even.
    Round,
    /// e^x, with results below the smallest normal number flushed to 0.
    Exp,
    /// The error function.
    Erf,
    /// 1 - erf(x).
    Erfc,
    /// The natural logarithm.
    Log,
    /// The sine.
    Sin,
    /// The cosine.
    Cos,
    /// ln(1 + e^x).
    Softplus,
    /// x / (1 + |x|).
    Softsign,
    /// x tanh(softplus(x)).
    Mish,
    /// `gamma` `alpha` (e^x - 1) below zero, `gamma` x elsewhere.
    Selu {
        /// The depth of the negative side.
        alpha: f32,
        /// The scale of both sides.
        gamma: f32,
    },
    /// `alpha` (e^(x / `alpha`) - 1) below zero, x elsewhere.
    Celu {
        /// The depth of the negative side.
        alpha: f32,
    },
    /// clamp(`alpha` x + `beta`, 0, 1).
    HardSigmoid {
        /// The slope.
        alpha: f32,
        /// The value at zero.
        beta: f32,
    },
    /// x sigmoid(`alpha` x).
    Swish {
        /// The sharpness of the gate.
        alpha: f32,
    },
}

impl From<Activation> for Unary {
    fn from(activation: Activation) -> Self {
        Self::Activation(activation)
    }
}

impl Unary {
    /// Roughly the time for an element, with an addition as 1.
    pub(crate) fn cost(self) -> usize {
        use Activation::{Clip, HardSwish, LeakyRelu, Relu};
        match self {
            Self::Activation(Relu | LeakyRelu { .. } | HardSwish | Clip { .. }) => 1,
            Self::Activation(_) | Self::Exp | Self::Erf | Self::Swish { .. } => 4,
            Self::Log | Self::Mish | Self::Selu { .. } | Self::Celu { .. } => 4,
            Self::Erfc | Self::Sin | Self::Cos | Self::Softplus => 6,
            _ => 1,
        }
    }
}

/// Writes `function` of each value of `x` to `out`.
///
/// # Panics
/// If the lengths differ.
pub fn map(pool: &ThreadPool, function: Unary, x: &[f32], out: &mut [f32]) {
    assert_eq!(x.len(), out.len(), "input and output differ in length");
    map_shared(pool, function, Some(x), out);
}

/// Replaces each value by `function` of it.
pub fn map_in_place(pool: &ThreadPool, function: Unary, values: &mut [f32]) {
    map_shared(pool, function, None, values);
}

fn map_shared(pool: &ThreadPool, function: Unary, source: Option<&[f32]>, out: &mut [f32]) {
    let level = simd::level();
    split_work(pool, out, LINE, function.cost(), |offset, out| {
        map_piece(level, function, part(source, offset, out.len()), out);
    });
}

pub(crate) fn map_piece(level: Level, function: Unary, source: Option<&[f32]>, out: &mut [f32]) {
    dispatch!(level, simd => map_with(simd, function, source, out));
}

#[inline(always)]
fn map_with<S: Simd>(simd: S, function: Unary, source: Option<&[f32]>, out: &mut [f32]) {
    use Activation::{Clip, Gelu, GeluTanh, HardSwish, LeakyRelu, Relu, Sigmoid, Silu, Tanh};
    let done = match function {
        Unary::Activation(activation) => activation.apply_in_lockstep(simd, source, out),
        _ => 0,
    };
    let (source, out) = (source.map(|source| &source[done..]), &mut out[done..]);
    // A loop for each function keeps the choice out of the loops.
    macro_rules! loops {
        ($x:ident: $($pattern:pat => $value:expr,)*) => {
            match function {
                $($pattern => map_vectors(simd, source, out, 1.0, #[inline(always)] |$x| $value),)*
            }
        };
    }
    loops! { x:
        Unary::Activation(Relu) => Relu.apply(simd, x),
        Unary::Activation(Gelu) => Gelu.apply(simd, x),
        Unary::Activation(GeluTanh) => GeluTanh.apply(simd, x),
        Unary::Activation(Silu) => Silu.apply(simd, x),
        Unary::Activation(Sigmoid) => Sigmoid.apply(simd, x),
        Unary::Activation(Tanh) => Tanh.apply(simd, x),
        Unary::Activation(HardSwish) => HardSwish.apply(simd, x),
        Unary::Activation(Clip { min, max }) => clip(simd, x, min, max),
        Unary::Abs => x.abs(),
        Unary::Neg => -x,
        Unary::Square => x * x,
        Unary::Cube => x * x * x,
        Unary::Sign => x.abs().simd_gt(0.0).select(splat(simd, 1.0).copysign(x), x.abs()),
        Unary::Sqrt => x.sqrt(),
        Unary::Reciprocal => splat(simd, 1.0) / x,
        Unary::Floor => x.floor(),
        Unary::Ceil => x.ceil(),
        Unary::Round => x.round_ties_even(),
        Unary::Exp => math::exp(simd, x),
        Unary::Erf => math::erf(simd, x),
        Unary::Erfc => math::erfc(simd, x),
        Unary::Log => math::ln(simd, x),
        Unary::Sin => math::sin(simd, x),
        Unary::Cos => math::cos(simd, x),
        Unary::Softplus => math::softplus(simd, x),
        Unary::Softsign => x / (x.abs() + 1.0),
        Unary::Mish => math::mish(simd, x),
        Unary::Selu { alpha, gamma } => x.simd_lt(0.0).select(math::exp_m1(simd, x) * alpha, x) * gamma,
        Unary::Celu { alpha } => x.simd_lt(0.0).select(math::exp_m1(simd, x / alpha) * alpha, x),
        Unary::Activation(LeakyRelu { alpha }) => LeakyRelu { alpha }.apply(simd, x),
        Unary::HardSigmoid { alpha, beta } => clip(simd, x.mul_add(alpha, beta), 0.0, 1.0),
        Unary::Swish { alpha } => x * math::sigmoid(simd, x * alpha),
    }
}
