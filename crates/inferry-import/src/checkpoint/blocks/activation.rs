//! Activations, by their names in transformers.

use inferry_ir::ValueId;

use super::network::Network;
use crate::Result;

#[derive(Clone, Copy)]
enum Activation {
    /// An op without attributes.
    Op(&'static str),
    TanhGelu,
    QuickGelu,
    SquaredRelu,
}

const ACTIVATIONS: [(&str, Activation); 18] = [
    ("gelu", Activation::Op("Gelu")),
    ("gelu_python", Activation::Op("Gelu")),
    ("gelu_new", Activation::TanhGelu),
    ("gelu_fast", Activation::TanhGelu),
    ("gelu_accurate", Activation::TanhGelu),
    ("gelu_pytorch_tanh", Activation::TanhGelu),
    ("gelu_python_tanh", Activation::TanhGelu),
    ("quick_gelu", Activation::QuickGelu),
    ("relu", Activation::Op("Relu")),
    ("relu2", Activation::SquaredRelu),
    ("leaky_relu", Activation::Op("LeakyRelu")),
    ("silu", Activation::Op("Swish")),
    ("swish", Activation::Op("Swish")),
    ("hardswish", Activation::Op("HardSwish")),
    ("mish", Activation::Op("Mish")),
    ("sigmoid", Activation::Op("Sigmoid")),
    ("tanh", Activation::Op("Tanh")),
    ("linear", Activation::Op("Identity")),
];

impl Network<'_, '_> {
    /// Applies the activation that an expression names.
    pub(super) fn activated(&mut self, expression: &str, input: ValueId) -> Result<ValueId> {
        Ok(match self.settings.choice(expression, &ACTIVATIONS)? {
            Activation::Op(op) => self.op(op, [input]),
            Activation::TanhGelu => self.op_with("Gelu", [input], [("approximate", "tanh".into())]),
            Activation::QuickGelu => self.op_with("Swish", [input], [("alpha", 1.702f32.into())]),
            Activation::SquaredRelu => {
                let positive = self.op("Relu", [input]);
                self.op("Mul", [positive, positive])
            }
        })
    }
}
