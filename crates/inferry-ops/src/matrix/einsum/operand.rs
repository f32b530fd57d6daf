//! A tensor with labelled axes, and the matrix product of two of them.

use inferry_tensor::{Shape, Tensor};

use super::equation::Label;
use crate::layout::View;
use crate::matrix::product::{Matrices, multiply};
use crate::{Call, Result};

/// Its labels are distinct, and no axis has size 1. An axis that broadcasts is simply not there.
pub(super) struct LabeledTensor {
    tensor: Tensor,
    pub(super) labels: Vec<Label>,
}

impl LabeledTensor {
    /// Axes with the same label must have the same size; their diagonal is taken.
    pub(super) fn new(call: &Call, tensor: &Tensor, labels: &[Label]) -> Result<LabeledTensor> {
        let axes = labels.iter().zip(tensor.shape()).filter(|(_, size)| **size != 1);
        let (mut labels, shape): (Vec<Label>, Shape) = axes.map(|(l, size)| (*l, *size)).unzip();
        let mut tensor = tensor.reshape(shape)?;
        while let Some(pair) = repeated(&labels) {
            let rest = (0..labels.len()).filter(|axis| !pair.contains(axis));
            let order: Shape = pair.into_iter().chain(rest).collect();
            let paired = View::of(&tensor).permuted(&order).to_tensor(call)?;
            let (size, mut shape) = (paired.shape()[0], Shape::from_slice(&paired.shape()[1..]));
            shape[0] *= size;
            let diagonal = paired.reshape(shape)?;
            tensor = View::of(&diagonal).sliced(0, 0, size, size as isize + 1).to_tensor(call)?;
            labels = order[1..].iter().map(|&axis| labels[axis]).collect();
        }
        Ok(LabeledTensor { tensor, labels })
    }

    /// Sums over the axes that are not `needed`.
    pub(super) fn summed(
        self,
        call: &Call,
        needed: &dyn Fn(&Label) -> bool,
    ) -> Result<LabeledTensor> {
        let labels = self.select(|label| !needed(label));
        if labels.is_empty() {
            return Ok(self);
        }
        let ones = call.memory().build(self.sizes(&labels), |out| out.fill(1f32))?;
        let tensor = ones.cast(self.tensor.dtype(), call.memory())?;
        self.product(call, &LabeledTensor { tensor, labels }, needed)
    }

    /// Multiplies, and sums over the shared axes that are not `needed`.
    pub(super) fn product(
        &self,
        call: &Call,
        other: &LabeledTensor,
        needed: &dyn Fn(&Label) -> bool,
    ) -> Result<LabeledTensor> {
        // The larger side sets the order of the shared axes, which may spare it a copy.
        let (larger, smaller) =
            if self.tensor.len() < other.tensor.len() { (other, self) } else { (self, other) };
        let batch = larger.select(|label| smaller.labels.contains(label) && needed(label));
        let inner = larger.select(|label| smaller.labels.contains(label) && !needed(label));
        let rows = self.select(|label| !other.labels.contains(label));
        let columns = other.select(|label| !self.labels.contains(label));
        let left = self.stack(call, &batch, &rows, &inner)?;
        let right = other.stack(call, &batch, &inner, &columns)?;
        let [left, right] = [&left, &right]
            .map(|(tensor, transposed)| Matrices { tensor, transposed: *transposed });
        let shape = [self.sizes(&batch), self.sizes(&rows), other.sizes(&columns)].concat();
        let tensor = multiply(call, left, right)?.reshape(shape)?;
        Ok(LabeledTensor { tensor, labels: [batch, rows, columns].concat() })
    }

    /// The tensor with its axes in this order. Labels that it lacks are skipped.
    pub(super) fn arranged(&self, call: &Call, labels: &[Label]) -> Result<Tensor> {
        View::of(&self.tensor).permuted(&self.axes(labels)).to_tensor(call)
    }

    /// A stack of matrices, and whether they are stored transposed.
    fn stack(
        &self,
        call: &Call,
        batch: &[Label],
        rows: &[Label],
        columns: &[Label],
    ) -> Result<(Tensor, bool)> {
        // Keeping the last axis last lets the copy, if one is needed, move whole runs.
        let transposed = self.labels.last().is_some_and(|last| rows.contains(last));
        let groups = if transposed { [batch, columns, rows] } else { [batch, rows, columns] };
        let shape = groups.map(|labels| self.sizes(labels).iter().product());
        Ok((self.arranged(call, &groups.concat())?.reshape(shape)?, transposed))
    }

    fn select(&self, keep: impl Fn(&Label) -> bool) -> Vec<Label> {
        self.labels.iter().copied().filter(keep).collect()
    }

    fn axes(&self, labels: &[Label]) -> Shape {
        labels.iter().filter_map(|label| self.labels.iter().position(|own| own == label)).collect()
    }

    fn sizes(&self, labels: &[Label]) -> Vec<usize> {
        self.axes(labels).iter().map(|&axis| self.tensor.shape()[axis]).collect()
    }
}

/// Two axes with the same label.
fn repeated(labels: &[Label]) -> Option<[usize; 2]> {
    (0..labels.len()).find_map(|second| {
        Some([labels[..second].iter().position(|label| *label == labels[second])?, second])
    })
}
