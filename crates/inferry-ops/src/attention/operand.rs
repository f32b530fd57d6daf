//! Tensors that are split into heads.

use inferry_ir::Dim;
use inferry_kernels::attention::Heads;
use inferry_tensor::{Tensor, ToSize};

use crate::error::{ensure, invalid};
use crate::layout::View;
use crate::numeric::Types;
use crate::{Call, Result, Site};

/// Floats by batch, head, position and feature. A tensor of rank 3 is *packed*: its axes are batch
/// and position, and then the features of all the heads.
pub(super) struct HeadedInput {
    pub(super) tensor: Tensor,
    pub(super) shape: [usize; 4],
}

impl HeadedInput {
    /// Reads an input. The attribute `heads_attr` counts the heads of a packed one.
    pub(super) fn read(call: &Call, index: usize, heads_attr: &str) -> Result<HeadedInput> {
        Types::Floats.check(call, index)?;
        let tensor = call.tensor(index)?.clone();
        let shape = match *tensor.shape() {
            [batches, heads, positions, features] => [batches, heads, positions, features],
            [batches, positions, width] => {
                let heads = call.attr::<Option<i64>>(heads_attr).unwrap_or(0);
                ensure!(
                    heads > 0 && width.is_multiple_of(heads.to_size()),
                    "{heads_attr} is {heads}, but must divide the {width} features of {}",
                    call.name(index)
                );
                [batches, heads.to_size(), positions, width / heads.to_size()]
            }
            ref other => {
                let name = call.name(index);
                return Err(invalid!("{name} must have rank 3 or 4, found shape {other:?}"));
            }
        };
        Ok(HeadedInput { tensor, shape })
    }

    /// What is known of the shape that [`read`](Self::read) would find.
    pub(super) fn dims(site: &Site, index: usize, heads_attr: &str) -> [Dim; 4] {
        let heads = site.attr::<Option<i64>>(heads_attr).filter(|heads| *heads > 0);
        match (site.shape(index), heads) {
            (Some(dims @ [_, _, _, _]), _) => std::array::from_fn(|axis| dims[axis].clone()),
            (Some([batches, positions, width]), Some(heads)) => {
                [batches.clone(), heads.into(), positions.clone(), width.floor_div(heads)]
            }
            _ => std::array::from_fn(|_| Dim::unknown()),
        }
    }

    pub(super) fn is_packed(&self) -> bool {
        self.tensor.rank() == 3
    }

    /// The elements of a float32 operand, where they lie.
    pub(super) fn heads(&self) -> Result<Heads<'_>> {
        let strides = strides(self.shape, self.is_packed());
        Ok(Heads { data: self.tensor.as_slice()?, shape: self.shape, strides })
    }

    /// The tensor of rank 4.
    pub(super) fn unpacked(&self, call: &Call) -> Result<Tensor> {
        if !self.is_packed() {
            return Ok(self.tensor.clone());
        }
        let [batches, heads, positions, features] = self.shape;
        swap_heads_and_positions(call, &self.tensor.reshape([batches, positions, heads, features])?)
    }
}

pub(super) fn strides([_, heads, positions, features]: [usize; 4], packed: bool) -> [usize; 4] {
    let (head, position) =
        if packed { (features, heads * features) } else { (positions * features, features) };
    [heads * positions * features, head, position, 1]
}

pub(super) fn swap_heads_and_positions(call: &Call, tensor: &Tensor) -> Result<Tensor> {
    View::of(tensor).permuted(&[0, 2, 1, 3]).to_tensor(call)
}

/// Fails unless each key has a value, and each head of them serves a whole number of query heads.
pub(super) fn check_fit(q: [usize; 4], k: [usize; 4], v: [usize; 4]) -> Result<()> {
    ensure!(
        q[0] == k[0] && q[3] == k[3] && k[..3] == v[..3] && k[1] > 0 && q[1].is_multiple_of(k[1]),
        "queries {q:?}, keys {k:?} and values {v:?} do not fit as [batch, head, position, feature]"
    );
    Ok(())
}
