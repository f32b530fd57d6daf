//! Einsum, as transpositions and batched matrix products.

mod equation;
mod operand;

use foldhash::HashMap;
use inferry_ir::{Dim, Fact};
use inferry_tensor::{Shape, Tensor};

use self::equation::{Equation, Label};
use self::operand::LabeledTensor;
use super::product::accumulator;
use crate::error::ensure;
use crate::{Call, Facts, Op, Outputs, Registry, Result, Site, numeric};

pub(super) fn register(ops: &mut Registry) {
    ops.add_prepared("Einsum(Inputs...) -> (Output) {equation: string}", |attrs| {
        Equation::parse(attrs.get("equation"))
    });
}

impl Op for Equation {
    fn infer(&self, site: &Site) -> Facts {
        let dims = || {
            let ranks: Vec<usize> = site.inputs().map(Fact::rank).collect::<Option<_>>()?;
            let (inputs, output) = self.labels(&ranks).ok()?;
            let dims = site.inputs().filter_map(Fact::shape).flatten();
            let size = |wanted: &Label| {
                let mut named = inputs.iter().flatten().zip(dims.clone()).filter(|a| a.0 == wanted);
                named.try_fold(Dim::of(1), |size, (_, dim)| size.broadcast(dim))
            };
            output.iter().map(size).collect()
        };
        Fact::partial(site.inputs().find_map(Fact::dtype), dims()).into()
    }

    fn eval(&self, call: &mut Call) -> Result<Outputs> {
        let (dtype, tensors) = (numeric::shared_type(call, 0)?, call.tensors(0)?);
        let (inputs, output) = self.labels(&tensors.iter().map(|x| x.rank()).collect::<Shape>())?;
        let (sizes, wide) = (label_sizes(&tensors, &inputs)?, accumulator(dtype)?);
        let mut operands = Vec::new();
        for (tensor, labels) in tensors.iter().zip(&inputs) {
            operands.push(LabeledTensor::new(call, &tensor.cast(wide, call.memory())?, labels)?);
        }
        let result = contract(call, operands, &output, &sizes)?.arranged(call, &output)?;
        let shape: Shape = output.iter().map(|label| sizes[label]).collect();
        Ok(result.reshape(shape)?.cast(dtype, call.memory())?.into())
    }
}

/// The size of each label. Between inputs, though not within one, a size of 1 broadcasts.
fn label_sizes(tensors: &[&Tensor], inputs: &[Vec<Label>]) -> Result<HashMap<Label, usize>> {
    let mut sizes = HashMap::default();
    for (index, (tensor, labels)) in tensors.iter().zip(inputs).enumerate() {
        let mut own = HashMap::default();
        for (axis, (&label, &size)) in labels.iter().zip(tensor.shape()).enumerate() {
            let known = sizes.entry(label).or_insert(1);
            ensure!(
                *own.entry(label).or_insert(size) == size
                    && (*known == size || *known == 1 || size == 1),
                "axis {axis} of input {index} has size {size}, but an earlier axis with its label \
                 has size {known}"
            );
            if size != 1 {
                *known = size;
            }
        }
    }
    Ok(sizes)
}

/// Multiplies one or more operands, always by the one that keeps the product smallest.
fn contract(
    call: &Call,
    mut rest: Vec<LabeledTensor>,
    output: &[Label],
    sizes: &HashMap<Label, usize>,
) -> Result<LabeledTensor> {
    let is_needed = |label: &Label, rest: &[LabeledTensor]| {
        output.contains(label) || rest.iter().any(|operand| operand.labels.contains(label))
    };
    let mut product = rest.remove(0);
    loop {
        product = product.summed(call, &|label| is_needed(label, &rest))?;
        let growth = |index: &usize| {
            let new = rest[*index].labels.iter().filter(|label| !product.labels.contains(label));
            new.map(|label| sizes[label]).product::<usize>()
        };
        let Some(next) = (0..rest.len()).min_by_key(growth) else { return Ok(product) };
        let factor = rest.remove(next);
        let factor = factor
            .summed(call, &|label| product.labels.contains(label) || is_needed(label, &rest))?;
        product = product.product(call, &factor, &|label| is_needed(label, &rest))?;
    }
}
