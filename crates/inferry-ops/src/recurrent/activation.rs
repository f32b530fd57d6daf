//! The functions that gates apply.

use inferry_kernels::{Activation, Unary};

use crate::error::{ensure, invalid};
use crate::{Attributes, Result};

/// An activation with its alpha and beta, where it has them.
#[derive(Clone, Copy)]
pub(super) enum Function {
    Relu,
    Tanh,
    Sigmoid,
    Affine(f64, f64),
    LeakyRelu(f64),
    ThresholdedRelu(f64),
    ScaledTanh(f64, f64),
    HardSigmoid(f64, f64),
    Elu(f64),
    Softsign,
    Softplus,
}

impl Function {
    /// The functions that a node names. Only those with an alpha or a beta use one up.
    pub(super) fn parse_all(attrs: Attributes, names: &[Vec<u8>]) -> Result<Vec<Function>> {
        let [mut alphas, mut betas] = ["activation_alpha", "activation_beta"].map(|name| {
            attrs.get::<Option<&[f32]>>(name).unwrap_or_default().iter().map(|&x| f64::from(x))
        });
        let parse = |name: &Vec<u8>| {
            let mut alpha = |default| alphas.next().unwrap_or(default);
            let mut beta = |default| betas.next().unwrap_or(default);
            let name = String::from_utf8_lossy(name);
            Ok(match &*name.to_ascii_lowercase() {
                "relu" => Function::Relu,
                "tanh" => Function::Tanh,
                "sigmoid" => Function::Sigmoid,
                "affine" => Function::Affine(alpha(1.0), beta(0.0)),
                "leakyrelu" => Function::LeakyRelu(alpha(0.01)),
                "thresholdedrelu" => Function::ThresholdedRelu(alpha(1.0)),
                "scaledtanh" => {
                    let (alpha, beta) = (alpha(f64::NAN), beta(f64::NAN));
                    ensure!(!(alpha + beta).is_nan(), "{name} needs an alpha and a beta");
                    Function::ScaledTanh(alpha, beta)
                }
                "hardsigmoid" => Function::HardSigmoid(alpha(0.2), beta(0.5)),
                "elu" => Function::Elu(alpha(1.0)),
                "softsign" => Function::Softsign,
                "softplus" => Function::Softplus,
                _ => return Err(invalid!("{name:?} is not an activation, such as Tanh or Relu")),
            })
        };
        names.iter().map(parse).collect()
    }

    /// The vector kernel, for the functions in common use.
    pub(super) fn kernel(self) -> Option<Unary> {
        Some(match self {
            Function::Relu => Unary::Activation(Activation::Relu),
            Function::Tanh => Unary::Activation(Activation::Tanh),
            Function::Sigmoid => Unary::Activation(Activation::Sigmoid),
            Function::HardSigmoid(alpha, beta) => {
                Unary::HardSigmoid { alpha: alpha as f32, beta: beta as f32 }
            }
            _ => return None,
        })
    }

    pub(super) fn of(self, x: f64) -> f64 {
        match self {
            Function::Relu if x < 0.0 => 0.0,
            Function::LeakyRelu(alpha) if x < 0.0 => alpha * x,
            Function::Elu(alpha) if x < 0.0 => alpha * x.exp_m1(),
            Function::ThresholdedRelu(alpha) if x < alpha => 0.0,
            Function::Relu
            | Function::LeakyRelu(_)
            | Function::Elu(_)
            | Function::ThresholdedRelu(_) => x,
            Function::Tanh => x.tanh(),
            Function::Sigmoid => 1.0 / (1.0 + (-x).exp()),
            Function::Affine(alpha, beta) => alpha * x + beta,
            Function::ScaledTanh(alpha, beta) => alpha * (beta * x).tanh(),
            Function::HardSigmoid(alpha, beta) => (alpha * x + beta).clamp(0.0, 1.0),
            Function::Softsign => x / (1.0 + x.abs()),
            Function::Softplus => x.max(0.0) + (-x.abs()).exp().ln_1p(),
        }
    }
}
