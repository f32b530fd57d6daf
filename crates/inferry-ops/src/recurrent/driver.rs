//! Checks a recurrent layer's inputs, and joins what its directions give.

use inferry_kernels::ThreadPool;
use inferry_kernels::int8::{self, Quantization};
use inferry_tensor::{DType, Element, Tensor, ToSize};

use super::Layer;
use super::cell::Cell;
use super::direction::{Direction, Sequences};
use super::weights::{
    Dense, Matrix, Real, check_parameters, pack_gates, pack_integer_gates, padded_len,
};
use crate::error::{ensure, invalid};
use crate::{Call, Result};

const W: usize = 1;
const R: usize = 2;
const BIAS: usize = 3;
const LENGTHS: usize = 4;
const INITIAL_H: usize = 5;
const INITIAL_C: usize = 6;
const PEEPHOLES: usize = 7;

/// The input with the scales of quantised W or R. Their zero points are the next.
const fn scales_of(weights: usize) -> usize {
    PEEPHOLES + 2 * weights - 1
}

/// Multiply-adds from which a direction is worth a thread of its own.
const LEAST_THREAD_WORK: usize = 100_000;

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
fn share<T: Element>(tensor: &Tensor, index: usize, count: usize) -> Result<&[T]> {
    let len = tensor.len() / count;
    Ok(&tensor.as_slice()?[index * len..][..len])
}

impl Layer {
    fn weights<T: Real>(&self, call: &Call, index: usize, sizes: [usize; 3]) -> Result<Tensor> {
        let [inputs, outputs, apart] = sizes;
        if self.is_quantized {
            return self.integer_weights(call, index, inputs, outputs);
        }
        if self.packed {
            let len =
                T::stored_len(inputs, outputs - apart).saturating_add(T::stored_len(inputs, apart));
            return operand::<T>(call, index, &[self.reversed.len(), len]);
        }
        let weights = operand::<T>(call, index, &[self.reversed.len(), outputs, inputs])?;
        if T::DTYPE == DType::F32 { pack_gates(call, &weights, apart) } else { Ok(weights) }
    }

    fn integer_weights(
        &self,
        call: &Call,
        index: usize,
        inputs: usize,
        outputs: usize,
    ) -> Result<Tensor> {
        let (weights, directions) = (call.tensor(index)?, self.reversed.len());
        check_parameters(call, scales_of(index), DType::F32, [directions, outputs])?;
        let expected: &[usize] = match self.packed {
            true => &[directions, padded_len(inputs, outputs)],
            false => &[directions, inputs, outputs],
        };
        let (name, found) = (call.name(index), weights.shape());
        ensure!(found == expected, "{name} has shape {found:?}, expected {expected:?}");
        if self.packed {
            Ok(weights.clone())
        } else {
            pack_integer_gates(call, call.memory(), index, scales_of(index) + 1)
        }
    }

    /// One direction's part of what [`weights`](Self::weights) made of the input at `index`: the
    /// matrix of the first outputs, and that of those apart.
    fn matrices<'a, T: Real>(
        &self,
        call: &'a Call,
        (index, weights): (usize, &'a Tensor),
        [inputs, outputs, apart]: [usize; 3],
        direction: usize,
    ) -> Result<[Matrix<'a, T>; 2]> {
        let directions = self.reversed.len();
        if self.is_quantized {
            let words =
                &share(weights, direction, directions)?[..int8::packed_len(inputs, outputs)];
            let scales = share(call.tensor(scales_of(index))?, direction, directions)?;
            let packed = int8::PackedRef::new(words, inputs, outputs);
            let x = call.tensor(0)?.as_slice()?;
            let levels = (index == W).then(|| Quantization::covering(call.pool(), x));
            return Ok([Matrix::Levels(packed, scales, levels), Matrix::Reals(&[])]);
        }
        let own = share(weights, direction, directions)?;
        Ok(<[_; 2]>::from(own.split_at(T::stored_len(inputs, outputs - apart))).map(Matrix::Reals))
    }

    fn hidden_size(&self, call: &Call) -> Result<usize> {
        let stored = call.tensor(R)?.shape().get(self.size_axis()).map_or(0, |size| *size as i64);
        let size = self.hidden_size.unwrap_or(stored);
        ensure!((1..1 << 28).contains(&size), "the hidden size {size} is not from 1 to 2^28");
        Ok(size.to_size())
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
        let (w_sizes, r_sizes) = ([inputs, width, 0], [size, width, apart]);
        let (w, r) = (self.weights::<T>(call, W, w_sizes)?, self.weights::<T>(call, R, r_sizes)?);
        let bias = operand::<T>(call, BIAS, &[directions, 2 * width])?;
        let peepholes = operand::<T>(call, PEEPHOLES, &[directions, 3 * size])?;
        let initial_h = operand::<T>(call, INITIAL_H, &state_shape)?;
        let initial_c = operand::<T>(call, INITIAL_C, &state_shape)?;
        let initial = [initial_h.as_slice::<T>()?, initial_c.as_slice()?];
        let lengths = lengths(call, batch, steps)?;
        let (values, lengths) = (x.as_slice()?, lengths.as_slice()?);
        let x = Sequences { values, lengths, steps, batch_first: self.batch_first };
        let work = [steps, batch, width]
            .into_iter()
            .fold(inputs.saturating_add(size), usize::saturating_mul);
        call.count_multiply_adds(work.saturating_mul(directions));

        // A thread for each direction never waits for another, as threads that share a step do.
        let (pool, alone) = (call.pool(), &ThreadPool::serial());
        let (outer, inner) = match directions > 1 && work >= LEAST_THREAD_WORK {
            true if pool.threads() <= directions => (pool, alone),
            true => (pool, pool),
            false => (alone, pool),
        };
        let mut jobs = Vec::new();
        for (direction, &reversed) in self.reversed.iter().enumerate() {
            let (input_bias, bias) = share(&bias, direction, directions)?.split_at(width);
            let (bias, last_bias) = bias.split_at(width - apart);
            let [input_weights, _] = self.matrices(call, (W, &w), w_sizes, direction)?;
            let [weights, last_weights] = self.matrices(call, (R, &r), r_sizes, direction)?;
            let cell = Cell {
                pool: inner,
                kind: self.kind,
                functions: &self.functions[direction * self.kind.default_functions().len()..],
                clip: self.clip.map(|clip| T::from_f64(clip.into())),
                recurrence: Dense { weights, bias, inputs: size, backwards: false },
                candidate: Dense {
                    weights: last_weights,
                    bias: last_bias,
                    inputs: size,
                    backwards: false,
                },
                peepholes: Some(share(&peepholes, direction, directions)?)
                    .filter(|_| call.has(PEEPHOLES)),
            };
            let states = |item| {
                initial.map(|all| &all[x.place(item, direction, directions) * size..][..size])
            };
            let input =
                Dense { weights: input_weights, bias: input_bias, inputs, backwards: false };
            let initial = (0..batch).map(states).collect();
            jobs.push((Direction { input, cell, reversed, initial }, Vec::new(), None));
        }
        // The directions take turns in each result, with this many rows at a time.
        let run = if self.batch_first { 1 } else { batch };
        let mut y = memory.uninit(T::DTYPE, y_shape)?;
        let rows = y.as_mut_slice::<T>()?.chunks_exact_mut(size);
        memory.check(rows.len(), size_of::<&[T]>())?;
        rows.enumerate().for_each(|(at, row)| jobs[at / run % directions].1.push(row));
        outer.for_each_chunk(&mut jobs, 1, |_, job| {
            let (direction, outputs, ends) = &mut job[0];
            *ends = Some(direction.run(&x, outputs, memory));
        });
        let ends: Vec<_> = jobs.into_iter().filter_map(|(.., ends)| ends).collect::<Result<_>>()?;
        let joined = |state: usize| {
            let parts: Vec<&[T]> =
                ends.iter().map(|ends| Ok(ends[state].as_slice()?)).collect::<Result<_>>()?;
            Result::Ok(memory.build(state_shape, |out: &mut [T]| {
                for (at, out) in out.chunks_exact_mut((run * size).max(1)).enumerate() {
                    out.copy_from_slice(
                        &parts[at % directions][at / directions * run * size..][..run * size],
                    );
                }
            })?)
        };
        Ok([y.finish(), joined(0)?, joined(1)?])
    }
}
