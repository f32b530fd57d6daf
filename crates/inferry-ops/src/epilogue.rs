//! The activation that a fused op applies last.

use inferry_kernels::Activation;

use crate::error::invalid;
use crate::{Attributes, Result};

/// Reads the attributes `activation: string = ""` and, for Clip, `limits: floats?`.
pub(crate) fn activation(attrs: Attributes) -> Result<Option<Activation>> {
    named_activation(attrs, ["activation", "limits"])
}

/// [`activation`] from attributes of other names.
pub(crate) fn named_activation(
    attrs: Attributes,
    [name, limits]: [&str; 2],
) -> Result<Option<Activation>> {
    Ok(Some(match (attrs.get(name), attrs.get::<Option<&[f32]>>(limits)) {
        ("", _) => return Ok(None),
        ("Relu", _) => Activation::Relu,
        ("Gelu", _) => Activation::Gelu,
        ("GeluTanh", _) => Activation::GeluTanh,
        ("Silu", _) => Activation::Silu,
        ("Sigmoid", _) => Activation::Sigmoid,
        ("Tanh", _) => Activation::Tanh,
        ("HardSwish", _) => Activation::HardSwish,
        ("Clip", Some(&[min, max])) => Activation::Clip { min, max },
        (other, limits) => {
            return Err(invalid!("there is no activation {other:?} with limits {limits:?}"));
        }
    }))
}
