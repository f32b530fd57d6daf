//! Takes a cell through time in one direction.

use inferry_tensor::{Memory, Tensor};

use super::cell::{Cell, State, row};
use super::weights::{Dense, Real};
use crate::Result;

/// Rows of the input that are multiplied by their weights together: enough to pay for fetching
/// those, and few enough to be still in cache when their steps come.
const STRETCH_ROWS: usize = 192;

/// The input of a layer, and the length of each item's sequence.
pub(super) struct Sequences<'a, T> {
    pub(super) values: &'a [T],
    pub(super) lengths: &'a [i64],
    pub(super) steps: usize,
    pub(super) batch_first: bool,
}

impl<T> Sequences<'_, T> {
    /// The row of an item in a tensor with `count` rows for each item.
    pub(super) fn place(&self, item: usize, at: usize, count: usize) -> usize {
        if self.batch_first { item * count + at } else { at * self.lengths.len() + item }
    }
}

/// Everything that one direction reads, apart from the sequences.
pub(super) struct Direction<'a, T> {
    pub(super) input: Dense<'a, T>,
    pub(super) cell: Cell<'a, T>,
    pub(super) reversed: bool,
    /// For each item, the initial hidden state and cell state.
    pub(super) initial: Vec<[&'a [T]; 2]>,
}

impl<T: Real> Direction<'_, T> {
    /// Writes the direction's `outputs`, which are its rows of Y, and gives its Y_h and Y_c.
    pub(super) fn run(
        &self,
        x: &Sequences<T>,
        outputs: &mut [&mut [T]],
        memory: &Memory,
    ) -> Result<[Tensor; 2]> {
        let (&Sequences { lengths, steps, .. }, cell) = (x, &self.cell);
        let (batch, size, width) = (lengths.len(), cell.recurrence.inputs, self.input.bias.len());
        let (stretch, inputs) = (STRETCH_ROWS.div_ceil(batch.max(1)), self.input.inputs);
        let mut gathered = memory.uninit(T::DTYPE, [stretch.min(steps), batch, inputs])?;
        let mut projected = memory.uninit(T::DTYPE, [stretch.min(steps), batch, width])?;
        let mut last_h = memory.uninit(T::DTYPE, [batch, size])?;
        let mut last_c = memory.uninit(T::DTYPE, [batch, size])?;
        let mut gates = memory.zeroed(T::DTYPE, [batch, width])?;
        let projected = projected.as_mut_slice::<T>()?;
        let gathered = gathered.as_mut_slice::<T>()?;
        let mut state = State {
            hidden: last_h.as_mut_slice()?,
            memory: last_c.as_mut_slice()?,
            gates: gates.as_mut_slice()?,
            backwards: false,
        };
        for (item, [hidden, cell_state]) in self.initial.iter().enumerate() {
            row(state.hidden, item, size).copy_from_slice(hidden);
            row(state.memory, item, size).copy_from_slice(cell_state);
        }

        let longest = lengths.iter().max().map_or(0, |length| *length as usize);
        let time_of = |step| if self.reversed { longest - 1 - step } else { step };
        for first in (0..longest).step_by(stretch) {
            let times = (first..longest.min(first + stretch)).map(time_of);
            let places = times
                .clone()
                .flat_map(|time| (0..batch).map(move |item| x.place(item, time, steps)));
            for (at, place) in places.enumerate() {
                row(gathered, at, inputs).copy_from_slice(&x.values[place * inputs..][..inputs]);
            }
            let projected = &mut projected[..times.len() * batch * width];
            T::dense(
                cell.pool,
                self.input,
                &gathered[..times.len() * batch * inputs],
                None,
                projected,
            );

            let mut active = Vec::new();
            for (time, projected) in times.zip(projected.chunks_exact(batch * width)) {
                active.clear();
                active.extend((0..batch).filter(|&item| (time as i64) < lengths[item]));
                cell.step(&active, projected, &mut state);
                for &item in &active {
                    let at = x.place(item, time, steps);
                    outputs[at].copy_from_slice(row(state.hidden, item, size));
                }
            }
        }
        for (item, &length) in lengths.iter().enumerate() {
            (length as usize..steps)
                .for_each(|time| outputs[x.place(item, time, steps)].fill(T::ZERO));
        }
        // As in ONNX Runtime. The specification leaves the end of an empty sequence open.
        for item in (0..batch).filter(|&item| lengths[item] == 0) {
            row(state.hidden, item, size).fill(T::ZERO);
            row(state.memory, item, size).fill(T::ZERO);
        }
        Ok([last_h.finish(), last_c.finish()])
    }
}
