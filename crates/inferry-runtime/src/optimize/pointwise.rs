//! The ops that passes may move across a change of layout.

use inferry_ir::Node;

/// Whether each output element depends only on the inputs' elements at its own place, after
/// broadcasting.
pub(super) fn is_pointwise(node: &Node) -> bool {
    const OPS: &str = "Abs Add And Cast Ceil Celu Clip Cos Div Elu Equal Erf Erfc Exp Floor Gelu Greater \
        GreaterOrEqual HardSigmoid HardSwish IsNaN LeakyRelu Less LessOrEqual Log Max Mean Min Mish Mul Neg \
        Not Or PRelu Pow Reciprocal Relu Round Selu Sigmoid Sign Sin Softplus Softsign Sqrt Sub Sum Swish \
        Tanh ThresholdedRelu Where";
    OPS.split(' ').any(|op| op == &*node.op)
}
