//! Ops that let a transformer skip the tokens that no output depends on. Only the optimiser makes them.
//!
//! A *selection* is a boolean tensor of batch x position. A tensor that is *packed* by one has a
//! batch of 1, and the selected tokens of all sequences along its axis of positions. An absent
//! selection stands for a tensor that is not packed.

mod attention;
mod choose;
mod head_norms;
mod movement;

use inferry_tensor::Tensor;

use crate::error::{ensure, invalid};
use crate::{Call, Registry, Result};

pub(crate) fn register(ops: &mut Registry) {
    attention::register(ops);
    choose::register(ops);
    head_norms::register(ops);
    movement::register(ops);
}

/// Which tokens of a batch a tensor has rows for.
#[derive(Clone, Copy)]
struct Selection<'a> {
    batches: usize,
    positions: usize,
    /// `None` if the tensor is not packed.
    flags: Option<&'a [bool]>,
}

impl<'a> Selection<'a> {
    /// The selection at input `index`, which must fit a tensor with this batch and these positions.
    fn of(call: &'a Call, index: usize, sizes @ [batches, positions]: [usize; 2]) -> Result<Self> {
        let selection =
            Selection::read(call, index)?.unwrap_or(Selection { batches, positions, flags: None });
        let expected = selection.sizes();
        ensure!(sizes == expected, "expected tokens {expected:?}, found {sizes:?}");
        Ok(selection)
    }

    fn read(call: &'a Call, index: usize) -> Result<Option<Selection<'a>>> {
        let Some(flags) = call.optional(index)? else { return Ok(None) };
        ensure!(
            flags.rank() == 2,
            "a selection of tokens has rank 2, found shape {:?}",
            flags.shape()
        );
        Ok(Some(Selection { flags: Some(flags.as_slice()?), ..Selection::dense(flags, 1)? }))
    }

    /// All the tokens of a tensor whose positions lie along `axis`.
    fn dense(tensor: &Tensor, axis: usize) -> Result<Selection<'a>> {
        match (tensor.shape().first(), tensor.shape().get(axis)) {
            (Some(&batches), Some(&positions)) => Ok(Selection { batches, positions, flags: None }),
            _ => Err(invalid!("shape {:?} has no axes for batch and position", tensor.shape())),
        }
    }

    /// The batch and the positions of a tensor with these tokens.
    fn sizes(&self) -> [usize; 2] {
        match self.flags {
            Some(flags) => [1, flags.iter().filter(|flag| **flag).count()],
            None => [self.batches, self.positions],
        }
    }

    /// Whether a token is selected, by its place in row-major order.
    fn has(&self, token: usize) -> bool {
        self.flags.is_none_or(|flags| flags[token])
    }

    /// The selected positions of one sequence.
    fn positions_of(&self, batch: usize) -> impl Iterator<Item = usize> {
        (0..self.positions).filter(move |position| self.has(batch * self.positions + position))
    }
}

/// An attention bias, read as batch, head, query, key.
struct Bias<'a> {
    data: &'a [f32],
    /// With 1 along the axes that broadcast.
    shape: [usize; 4],
    strides: [usize; 4],
}

impl<'a> Bias<'a> {
    fn new(tensor: &'a Tensor, tokens: &Selection) -> Result<Bias<'a>> {
        let mut shape = [1; 4];
        shape
            .iter_mut()
            .rev()
            .zip(tensor.shape().iter().rev())
            .for_each(|(slot, size)| *slot = *size);
        let scores = [tokens.batches, shape[1], tokens.positions, tokens.positions];
        let fits = tensor.rank() <= 4
            && shape.iter().zip(scores).all(|(size, full)| *size == 1 || *size == full);
        ensure!(fits, "shapes {:?} and {scores:?} do not broadcast", tensor.shape());
        let strides = crate::args::broadcast_strides(&shape, 4);
        Ok(Bias {
            data: tensor.as_slice()?,
            shape,
            strides: std::array::from_fn(|axis| strides[axis]),
        })
    }

    /// What one query adds for each key; a single value if it is the same for all.
    fn row(&self, batch: usize, head: usize, query: usize) -> &'a [f32] {
        &self.data[batch * self.strides[0] + head * self.strides[1] + query * self.strides[2]..]
            [..self.shape[3]]
    }
}
