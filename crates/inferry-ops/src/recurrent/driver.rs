//! Checks a recurrent layer's inputs, and takes its cell through time in each direction.

use inferry_tensor::{DType, Tensor};

use super::Layer;
use super::cell::{Cell, State, row};
use super::weights::{Dense, Real, pack_gates};
use crate::error::{ensure, invalid};
use crate::{Call, Result};

const W: usize = 1;
const R: usize = 2;
const BIAS: usize = 3;
const LENGTHS: usize = 4;
const INITIAL_H: usize = 5;
const INITIAL_C: usize = 6;
const PEEPHOLES: usize = 7;

/// An input of this shape, in the precision `T`. One that is left out is all zeros.
fn operand<T: Real>(call: &Call, index: usize, shape: &[usize]) -> Result<Tensor> {
    let Some(tensor) = call.optional(index)? else {
        return Ok(call.memory().zeroed(T::DTYPE, shape)?.finish());
    };
    let (found, dtype) = (tensor.shape(), call.tensor(0)?.dtype());
    ensure!(
        found == shape && tensor.dtype() == dtype,
        "{} is {} {found:?}, expected {dtype} {shape:?}",
        call.name(index),
        tensor.dtype()
    );
    Ok(tensor.cast(T::DTYPE, call.memory())?)
}

/// The length of each item's sequence.
fn lengths(call: &Call, batch: usize, steps: usize) -> Result<Tensor> {
    if !call.has(LENGTHS) {
        return Ok(call.memory().build([batch], |lengths| lengths.fill(steps as i64))?);
    }
    let lengths = call.indices(LENGTHS)?;
    let found = lengths.shape();
    ensure!(found == [batch], "sequence_lens has shape {found:?}, expected [{batch}]");
    for &length in lengths.as_slice::<i64>()? {
        ensure!(
            (0..=steps as i64).contains(&length),
            "sequence_lens holds {length}, but the input has {steps} steps"
        );
    }
    Ok(lengths)
}

/// Part `index` of `count` equal ones.
fn share<T: Real>(tensor: &Tensor, index: usize, count: usize) -> Result<&[T]> {
    let len = tensor.len() / count;
    Ok(&tensor.as_slice()?[index * len..][..len])
}

impl Layer {
    fn weights<T: Real>(&self, call: &Call, index: usize, sizes: [usize; 3]) -> Result<Tensor> {
        let [inputs, outputs, apart] = sizes;
        if self.packed {
            let len =
                T::stored_len(inputs, outputs - apart).saturating_add(T::stored_len(inputs, apart));
            return operand::<T>(call, index, &[self.reversed.len(), len]);
        }
        let weights = operand::<T>(call, index, &[self.reversed.len(), outputs, inputs])?;
        if T::DTYPE == DType::F32 { pack_gates(call, &weights, apart) } else { Ok(weights) }
    }

    fn hidden_size(&self, call: &Call) -> Result<usize> {
        let stored = call.tensor(R)?.shape().last().map_or(0, |size| *size as i64);
        let size = self.hidden_size.unwrap_or(stored);
        ensure!((1..1 << 28).contains(&size), "the hidden size {size} is not from 1 to 2^28");
        Ok(size as usize)
    }

    /// Y, Y_h and Y_c.
    pub(super) fn run<T: Real>(&self, call: &Call) -> Result<[Tensor; 3]> {
        let (memory, directions) = (call.memory(), self.reversed.len());
        let x = call.tensor(0)?.cast(T::DTYPE, memory)?;
        let &[first, second, inputs] = x.shape() else {
            return Err(invalid!("input \"X\" must have rank 3, found shape {:?}", x.shape()));
        };
        let (steps, batch) = if self.batch_first { (second, first) } else { (first, second) };
        let size = self.hidden_size(call)?;
        let (width, apart) = (self.kind.gates() * size, self.kind.gates_apart() * size);
        let (y_shape, state_shape) = self.shapes(steps, directions, batch, size);
        let w = self.weights::<T>(call, W, [inputs, width, 0])?;
        let r = self.weights::<T>(call, R, [size, width, apart])?;
        let bias = operand::<T>(call, BIAS, &[directions, 2 * width])?;
        let peepholes = operand::<T>(call, PEEPHOLES, &[directions, 3 * size])?;
        let mut last_h = memory.make_mut(operand::<T>(call, INITIAL_H, &state_shape)?)?;
        let mut last_c = memory.make_mut(operand::<T>(call, INITIAL_C, &state_shape)?)?;
        let lengths = lengths(call, batch, steps)?;
        let lengths = lengths.as_slice::<i64>()?;
        let longest = lengths.iter().max().map_or(0, |length| *length as usize);

        let mut y = memory.zeroed(T::DTYPE, y_shape)?;
        let mut projected = memory.uninit(T::DTYPE, [steps, batch, width])?;
        let mut scratch = memory.zeroed(T::DTYPE, [batch, 2 * size + width])?;
        let (outputs, projected) = (y.as_mut_slice::<T>()?, projected.as_mut_slice::<T>()?);
        let (hidden, rest) = scratch.as_mut_slice::<T>()?.split_at_mut(batch * size);
        let (cell_state, gates) = rest.split_at_mut(batch * size);
        let mut state = State { hidden, memory: cell_state, gates };
        let (ends_h, ends_c) = (last_h.as_mut_slice::<T>()?, last_c.as_mut_slice::<T>()?);
        call.count_multiply_adds(projected.len().saturating_mul(directions * (inputs + size)));

        for (direction, &reversed) in self.reversed.iter().enumerate() {
            let (input_bias, bias) = share(&bias, direction, directions)?.split_at(width);
            let input =
                Dense { weights: share(&w, direction, directions)?, bias: input_bias, inputs };
            T::dense(call.pool(), input, x.as_slice()?, projected);

            let (bias, last_bias) = bias.split_at(width - apart);
            let (weights, last_weights) =
                share(&r, direction, directions)?.split_at(T::stored_len(size, width - apart));
            let cell = Cell {
                pool: call.pool(),
                kind: self.kind,
                functions: &self.functions[direction * self.kind.default_functions().len()..],
                clip: self.clip.map(|clip| T::from_f64(clip.into())),
                recurrence: Dense { weights, bias, inputs: size },
                candidate: Dense { weights: last_weights, bias: last_bias, inputs: size },
                peepholes: Some(share(&peepholes, direction, directions)?)
                    .filter(|_| call.has(PEEPHOLES)),
            };
            // The row of an item in a tensor with `count` rows for each item.
            let place = |item: usize, at: usize, count: usize| {
                if self.batch_first { item * count + at } else { at * batch + item }
            };
            for item in 0..batch {
                let at = place(item, direction, directions);
                row(state.hidden, item, size).copy_from_slice(row(ends_h, at, size));
                row(state.memory, item, size).copy_from_slice(row(ends_c, at, size));
            }
            let mut active = Vec::new();
            for step in 0..longest {
                let time = if reversed { longest - 1 - step } else { step };
                let items = (0..batch).filter(|&item| (time as i64) < lengths[item]);
                let input = |item| &projected[place(item, time, steps) * width..][..width];
                active.clear();
                active.extend(items.map(|item| (item, input(item))));
                cell.step(&active, &mut state);
                for &(item, _) in &active {
                    let at = place(item, time * directions + direction, steps * directions);
                    row(outputs, at, size).copy_from_slice(row(state.hidden, item, size));
                }
            }
            for (item, &length) in lengths.iter().enumerate() {
                for (ends, state) in [(&mut *ends_h, &*state.hidden), (ends_c, state.memory)] {
                    let end = row(ends, place(item, direction, directions), size);
                    match length {
                        // As in ONNX Runtime. The specification leaves it open.
                        0 => end.fill(T::ZERO),
                        _ => end.copy_from_slice(&state[item * size..][..size]),
                    }
                }
            }
        }
        Ok([y.finish(), last_h.finish(), last_c.finish()])
    }
}
