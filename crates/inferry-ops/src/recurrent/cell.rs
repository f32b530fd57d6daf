//! One time step of each kind of cell, over a batch.

use inferry_kernels::ThreadPool;

use super::activation::Function;
use super::weights::{Dense, Real};
use crate::numeric::Number;

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Simple,
    Gru { linear_before_reset: bool },
    Lstm { input_forget: bool },
}

impl Kind {
    pub(super) fn gates(self) -> usize {
        match self {
            Kind::Simple => 1,
            Kind::Gru { .. } => 3,
            Kind::Lstm { .. } => 4,
        }
    }

    /// How many gates at the end have a recurrent product of their own.
    pub(super) fn gates_apart(self) -> usize {
        usize::from(matches!(self, Kind::Gru { .. }))
    }

    pub(super) fn default_functions(self) -> &'static [Function] {
        match self {
            Kind::Simple => &[Function::Tanh],
            Kind::Gru { .. } => &[Function::Sigmoid, Function::Tanh],
            Kind::Lstm { .. } => &[Function::Sigmoid, Function::Tanh, Function::Tanh],
        }
    }
}

/// The parameters of one direction.
pub(super) struct Cell<'a, T> {
    pub(super) pool: &'a ThreadPool,
    pub(super) kind: Kind,
    pub(super) functions: &'a [Function],
    pub(super) clip: Option<T>,
    pub(super) recurrence: Dense<'a, T>,
    /// The recurrence of a GRU's candidate state.
    pub(super) candidate: Dense<'a, T>,
    pub(super) peepholes: Option<&'a [T]>,
}

/// What a step reads and writes, with a row for each item of the batch.
pub(super) struct State<'a, T> {
    pub(super) hidden: &'a mut [T],
    /// An LSTM's cell state, and scratch space for a GRU.
    pub(super) memory: &'a mut [T],
    /// Scratch space for all the gates.
    pub(super) gates: &'a mut [T],
    /// Changes with each step; see [`Dense::backwards`].
    pub(super) backwards: bool,
}

impl<T: Real> Cell<'_, T> {
    /// Advances the `items` whose sequences have not ended. `projected` has, for every item, the
    /// product of its input with the weights.
    pub(super) fn step(&self, items: &[usize], projected: &[T], state: &mut State<T>) {
        let (size, width) = (self.recurrence.inputs, self.recurrence.bias.len());
        let (gates, rest) = state.gates.split_at_mut(state.hidden.len() / size * width);
        let input = |item: usize| &projected[item * self.kind.gates() * size..];
        let addend = (self.kind.gates_apart() == 0).then_some(projected);
        state.backwards = !state.backwards;
        let recurrence = Dense { backwards: state.backwards, ..self.recurrence };
        T::dense(self.pool, recurrence, state.hidden, addend, gates);
        for &item in items {
            let (gates, hidden) = (row(gates, item, width), row(state.hidden, item, size));
            match self.kind {
                Kind::Simple => {
                    self.activate(0, gates);
                    hidden.copy_from_slice(gates);
                }
                Kind::Gru { .. } => {
                    combine(gates, input(item), Number::add);
                    self.activate(0, gates);
                }
                Kind::Lstm { input_forget } => {
                    self.lstm(input_forget, gates, row(state.memory, item, size), hidden);
                }
            }
        }
        let Kind::Gru { linear_before_reset } = self.kind else { return };
        if linear_before_reset {
            T::dense(self.pool, self.candidate, state.hidden, None, rest);
        } else {
            state.memory.copy_from_slice(state.hidden);
            for &item in items {
                combine(row(state.memory, item, size), &row(gates, item, width)[size..], T::mul);
            }
            T::dense(self.pool, self.candidate, state.memory, None, rest);
        }
        for &item in items {
            let (update, reset) = row(gates, item, width).split_at(size);
            let candidate = row(rest, item, size);
            if linear_before_reset {
                combine(candidate, reset, T::mul);
            }
            combine(candidate, &input(item)[width..], Number::add);
            self.activate(1, candidate);
            let hidden = row(state.hidden, item, size);
            for ((old, &new), &kept) in hidden.iter_mut().zip(&*candidate).zip(update) {
                *old = (T::ONE - kept) * new + kept * *old;
            }
        }
    }

    /// `gates` are in the order input, output, forget, candidate.
    fn lstm(&self, input_forget: bool, gates: &mut [T], memory: &mut [T], hidden: &mut [T]) {
        let size = memory.len();
        let peep = |index: usize, gate: &mut [T], memory: &[T]| {
            if let Some(peepholes) = self.peepholes {
                add_products(gate, &peepholes[index * size..], memory);
                self.activate(0, gate);
            }
        };
        let (gates, candidate) = gates.split_at_mut(3 * size);
        if self.peepholes.is_none() {
            self.activate(0, gates);
        }
        let (input, gates) = gates.split_at_mut(size);
        let (output, forget) = gates.split_at_mut(size);
        peep(0, input, memory);
        peep(2, forget, memory);
        if input_forget {
            combine(forget, input, |_, input| T::ONE - input);
        }
        self.activate(1, candidate);
        combine(memory, forget, T::mul);
        add_products(memory, input, candidate);
        peep(1, output, memory);
        hidden.copy_from_slice(memory);
        // As in ONNX Runtime, `clip` bounds the gates and not the cell state.
        T::activate(self.pool, self.functions[2], hidden);
        combine(hidden, output, T::mul);
    }

    fn activate(&self, function: usize, values: &mut [T]) {
        if let Some(clip) = self.clip {
            values.iter_mut().for_each(|x| *x = x.max_of(T::ZERO - clip).min_of(clip));
        }
        T::activate(self.pool, self.functions[function], values);
    }
}

pub(super) fn row<T>(rows: &mut [T], index: usize, len: usize) -> &mut [T] {
    &mut rows[index * len..][..len]
}

fn combine<T: Real>(values: &mut [T], others: &[T], f: impl Fn(T, T) -> T) {
    values.iter_mut().zip(others).for_each(|(value, &other)| *value = f(*value, other));
}

fn add_products<T: Real>(sums: &mut [T], a: &[T], b: &[T]) {
    sums.iter_mut().zip(a).zip(b).for_each(|((sum, &a), &b)| *sum = *sum + a * b);
}
