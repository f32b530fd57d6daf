//! The interface between ops and whoever runs them.

use std::cell::Cell;
use std::sync::Arc;

use inferry_ir::{Attrs, Fact, Signature, Value};
use inferry_tensor::{Tensor, TensorMut};
use smallvec::{SmallVec, smallvec};

use crate::{Attributes, Call, Context, Result, Site, Subgraphs};

/// An op's behaviour for one node.
///
/// Most ops are two functions given to [`Registry::add`](crate::Registry::add). Implement this
/// trait where the attributes need work that should be done once, such as compiling a pattern.
pub trait Op: Send + Sync {
    /// What is known of the outputs before a run.
    fn infer(&self, site: &Site) -> Facts;

    /// Computes the outputs.
    fn eval(&self, call: &mut Call) -> Result<Outputs>;
}

/// What a shape rule knows of each output, in order. Of those left off the end it knows nothing.
#[derive(Default)]
pub struct Facts(Vec<Fact>);

impl From<Fact> for Facts {
    fn from(fact: Fact) -> Facts {
        Facts(vec![fact])
    }
}

impl From<Vec<Fact>> for Facts {
    fn from(facts: Vec<Fact>) -> Facts {
        Facts(facts)
    }
}

impl<const N: usize> From<[Fact; N]> for Facts {
    fn from(facts: [Fact; N]) -> Facts {
        Facts(facts.into())
    }
}

impl<F: Into<Facts>> From<Option<F>> for Facts {
    fn from(facts: Option<F>) -> Facts {
        facts.map(Into::into).unwrap_or_default()
    }
}

/// An op's results, in order.
#[derive(Debug, Default)]
pub struct Outputs(SmallVec<[Value; 1]>);

impl From<Value> for Outputs {
    fn from(value: Value) -> Outputs {
        Outputs(smallvec![value])
    }
}

impl From<Tensor> for Outputs {
    fn from(tensor: Tensor) -> Outputs {
        Value::from(tensor).into()
    }
}

impl From<TensorMut> for Outputs {
    fn from(tensor: TensorMut) -> Outputs {
        tensor.finish().into()
    }
}

impl<V: Into<Value>> From<Vec<V>> for Outputs {
    fn from(values: Vec<V>) -> Outputs {
        Outputs(values.into_iter().map(Into::into).collect())
    }
}

impl<V: Into<Value>, const N: usize> From<[V; N]> for Outputs {
    fn from(values: [V; N]) -> Outputs {
        Outputs(values.into_iter().map(Into::into).collect())
    }
}

impl std::ops::Deref for Outputs {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.0
    }
}

impl IntoIterator for Outputs {
    type Item = Value;
    type IntoIter = smallvec::IntoIter<[Value; 1]>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

/// An op with one node's attributes, ready to run any number of times, from any thread.
pub struct BoundOp {
    pub(crate) op: Arc<dyn Op>,
    pub(crate) signature: Arc<Signature>,
    pub(crate) attrs: Attrs,
    pub(crate) wanted: SmallVec<[bool; 8]>,
    pub(crate) is_builtin: bool,
}

impl BoundOp {
    /// What is known of each of the node's outputs, given what is known of its inputs.
    pub fn infer(&self, inputs: &[Option<&Fact>]) -> Vec<Fact> {
        let Facts(mut facts) =
            self.op.infer(&Site { attrs: self.attributes(), inputs, wanted: &self.wanted });
        facts.resize(self.wanted.len(), Fact::default());
        facts
    }

    /// Evaluates a node that has no subgraphs. The op may take values out of `inputs`.
    pub fn eval(&self, context: &Context, inputs: &mut [Option<Value>]) -> Result<Outputs> {
        Ok(self.eval_in_graph(context, inputs, &[], None)?.0)
    }

    /// Evaluates any node, and also gives the floating-point operations that the op counted. An input
    /// that is `None` is looked for at the same position among the `constants`.
    pub fn eval_in_graph(
        &self,
        context: &Context,
        inputs: &mut [Option<Value>],
        constants: &[Option<Value>],
        subgraphs: Option<&dyn Subgraphs>,
    ) -> Result<(Outputs, u64)> {
        // A user's op may keep an input for later, which a borrowed one must not be.
        for input in inputs.iter_mut().filter(|_| !self.is_builtin) {
            *input = input.take().map(|value| value.unborrowed(&context.memory)).transpose()?;
        }
        let (attrs, wanted) = (self.attributes(), &self.wanted[..]);
        let mut call =
            Call { attrs, inputs, constants, wanted, context, subgraphs, flops: Cell::new(0) };
        let mut outputs = self.op.eval(&mut call)?;
        // Ops build strings and some vectors outside the budget, and only check that each one fits.
        for output in &mut outputs.0 {
            if let Value::Tensor(tensor) = output {
                tensor.charge_to(&context.memory)?;
            }
        }
        Ok((outputs, call.flops.get()))
    }

    fn attributes(&self) -> Attributes<'_> {
        Attributes { given: &self.attrs, signature: &self.signature }
    }
}
