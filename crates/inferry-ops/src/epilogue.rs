//! The activation that a fused op applies last.

use inferry_kernels::Activation;

use crate::error::invalid;
use crate::{Attributes, Result};

/// Reads the attributes `activation: string = ""` and `parameters: floats?`, which are the limits
/// of a Clip or the slope of a LeakyRelu.
pub(crate) fn activation(attrs: Attributes) -> Result<Option<Activation>> {
    named_activation(attrs, ["activation", "parameters"])
}

/// [`activation`] from attributes of other names.
pub(crate) fn named_activation(
    attrs: Attributes,
    [name, parameters]: [&str; 2],
) -> Result<Option<Activation>> {
    Ok(Some(match (attrs.get(name), attrs.get::<Option<&[f32]>>(parameters)) {
        ("", _) => return Ok(None),
        ("Relu", _) => Activation::Relu,
        ("Gelu", _) => Activation::Gelu,
        ("GeluTanh", _) => Activation::GeluTanh,
        ("Silu", _) => Activation::Silu,
        ("Sigmoid", _) => Activation::Sigmoid,
        ("Tanh", _) => Activation::Tanh,
        ("HardSwish", _) => Activation::HardSwish,
        ("Clip", Some(&[min, max])) => Activation::Clip { min, max },
        ("LeakyRelu", Some(&[alpha])) => Activation::LeakyRelu { alpha },
        (other, parameters) => {
            return Err(invalid!(
                "there is no activation {other:?} with parameters {parameters:?}"
            ));
        }
    }))
}
