//! The PyTorch activations that a configuration can name.

use std::f32::consts::FRAC_1_SQRT_2;

use crate::{Result, error};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Activation {
    Identity,
    Sigmoid,
    Tanh,
    Relu,
    Gelu,
    Silu,
}

const CLASSES: [(&str, Activation); 6] = [
    ("Identity", Activation::Identity),
    ("Sigmoid", Activation::Sigmoid),
    ("Tanh", Activation::Tanh),
    ("ReLU", Activation::Relu),
    ("GELU", Activation::Gelu),
    ("SiLU", Activation::Silu),
];

impl Activation {
    /// From a class such as `torch.nn.modules.activation.Tanh`.
    pub(crate) fn named(class: &str) -> Result<Activation> {
        let name = class.strip_prefix("torch.").and_then(|path| path.rsplit('.').next());
        let found = CLASSES.into_iter().find(|(known, _)| Some(*known) == name);
        found.map(|(_, activation)| activation).ok_or_else(|| {
            let known = CLASSES.map(|(name, _)| name).join(", ");
            error::unsupported(format!("the activation {class:?} is not one of torch.nn's {known}"))
        })
    }

    pub(crate) fn apply(self, x: f32) -> f32 {
        match self {
            Activation::Identity => x,
            Activation::Sigmoid => 1.0 / (1.0 + (-x).exp()),
            Activation::Tanh => x.tanh(),
            Activation::Relu => x.clamp(0.0, f32::INFINITY),
            Activation::Gelu => 0.5 * x * (1.0 + libm::erff(x * FRAC_1_SQRT_2)),
            Activation::Silu => x / (1.0 + (-x).exp()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_class_gives_its_value_at_minus_one() {
        let expected = [-1.0, 0.268_941_4, -0.761_594_2, 0.0, -0.158_655_3, -0.268_941_4];
        for ((name, _), want) in CLASSES.into_iter().zip(expected) {
            let got = Activation::named(&format!("torch.nn.{name}")).unwrap().apply(-1.0);
            assert!((got - want).abs() < 1e-6, "{name}: {got}");
        }
        assert!(Activation::named("custom.Tanh").is_err());
    }
}
