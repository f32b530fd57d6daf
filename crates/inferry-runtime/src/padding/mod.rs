//! Tells whether each row of a padded batch gives what it would give alone, without its padding.
//!
//! The layers are analysed once. That leaves claims on a few cheap values, such as the positions
//! and the attention bias, which exporters compute in too many ways to recognise. Those values are
//! computed for the batch and for each row alone, and compared.

mod proof;

use std::ops::Range;

use inferry_ir::{Dim, Graph, Value};
use inferry_kernels::attention::is_masked;
use inferry_ops::{Context, Registry};
use inferry_tensor::{Tensor, row_major_strides};
use smallvec::SmallVec;

use crate::RunOptions;
use crate::executor::Executor;
use crate::plan::Plan;
use crate::prune::prune;

/// A claim about one value of the graph: at its real tokens, each row of a padded batch holds what it
/// would hold if that row ran alone.
#[derive(Clone, PartialEq)]
struct Claim {
    /// The axis of the rows, if the value is not the same for all.
    batch: Option<usize>,
    /// The axes that have a position for each token.
    tokens: SmallVec<[usize; 2]>,
    /// What lies beyond the real tokens along the last of those axes.
    padding: Padding,
}

#[derive(Clone, Copy, PartialEq)]
enum Padding {
    Any,
    Zero,
    /// A bias that masks keys, whose scores are within this bound.
    Masked {
        score_bound: f32,
        /// Whether a query that has no keys gets zeros, and not NaN.
        zeroes_rows: bool,
    },
}

/// The part of a graph that decides whether its padding is read.
pub(crate) struct PaddingCheck {
    /// It has an output for each claim.
    plan: Plan,
    claims: Vec<Claim>,
}

impl PaddingCheck {
    /// `None` if the layers may read padding or other rows, whatever the inputs are.
    pub(crate) fn new(graph: &Graph, registry: &Registry) -> Option<PaddingCheck> {
        let premises = proof::premises(graph, registry)?;
        let mut graph = Graph { outputs: Vec::new(), ..graph.clone() };
        let mut claims: Vec<Claim> = Vec::new();
        for (id, claim) in premises {
            // The layers share one bias, and the largest of their bounds serves them all.
            let same_value = graph.outputs.last().is_some_and(|last| last.value == id);
            if !(same_value && claims.last_mut()?.absorb(&claim)) {
                graph.add_output("", id);
                claims.push(claim);
            }
        }
        prune(&mut graph);
        Some(PaddingCheck { plan: Plan::new(&graph, registry).ok()?, claims })
    }

    /// Whether the claims hold for the inputs of a batch whose rows have these lengths, and the
    /// inputs that `alone` gives for each row. `None` where that cannot be found out.
    pub(crate) fn holds(
        &self,
        context: &Context,
        (batch, padded): (Vec<Option<Value>>, usize),
        lengths: &[usize],
        alone: impl Fn(usize) -> Option<Vec<Option<Value>>>,
    ) -> Option<()> {
        let executor = Executor { context, options: &RunOptions::default() };
        let run = |inputs: Vec<Option<Value>>| executor.run(&self.plan, inputs.into_iter()).ok();
        let together = run(batch)?;
        for (index, &length) in lengths.iter().enumerate() {
            let row = Row { index, rows: lengths.len(), length, padded };
            for ((claim, together), alone) in
                self.claims.iter().zip(&together).zip(run(alone(index)?)?)
            {
                claim.check(row, together.as_tensor()?, alone.as_tensor()?)?;
            }
        }
        Some(())
    }
}

/// One row of a batch.
#[derive(Clone, Copy)]
struct Row {
    index: usize,
    rows: usize,
    length: usize,
    padded: usize,
}

impl Claim {
    fn new(batch: Option<usize>, tokens: Option<usize>) -> Claim {
        Claim { batch, tokens: tokens.into_iter().collect(), padding: Padding::Any }
    }

    /// Whether it accounts for each of these dimensions that is not a number.
    fn covers(&self, dims: &[Dim]) -> bool {
        let is_named = |axis| self.batch == Some(axis) || self.tokens.contains(&axis);
        dims.iter().enumerate().all(|(axis, dim)| is_named(axis) || dim.value().is_some())
    }

    /// Makes this claim imply `other` too, if they differ only in a bound.
    fn absorb(&mut self, other: &Claim) -> bool {
        match (&mut self.padding, other.padding) {
            (
                Padding::Masked { score_bound, zeroes_rows },
                Padding::Masked { score_bound: bound, zeroes_rows: zeroes },
            ) if (self.batch, &self.tokens, *zeroes_rows)
                == (other.batch, &other.tokens, zeroes) =>
            {
                *score_bound = score_bound.max(bound);
                true
            }
            _ => false,
        }
    }

    fn check(&self, row: Row, together: &Tensor, alone: &Tensor) -> Option<()> {
        let shape = together.shape();
        let mut real: Vec<Range<usize>> = shape.iter().map(|&size| 0..size).collect();
        let batch = self.batch.map(|axis| (axis, row.rows, row.index..row.index + 1));
        let tokens = self.tokens.iter().map(|&axis| (axis, row.padded, 0..row.length));
        for (axis, full, part) in batch.into_iter().chain(tokens) {
            match *shape.get(axis)? {
                1 => {}
                size if size == full => real[axis] = part,
                _ => return None,
            }
        }
        real.iter().map(Range::len).eq(alone.shape().iter().copied()).then_some(())?;
        let (bytes, own) = (together.as_bytes().ok()?, alone.as_bytes().ok()?);
        let width = bytes.len().checked_div(together.len()).unwrap_or(0);
        let line = real.last().map_or(0..1, Range::clone);
        line_starts(shape, &real)
            .zip(own.chunks((line.len() * width).max(1)))
            .all(|(start, own)| bytes[(start + line.start) * width..][..own.len()] == *own)
            .then_some(())?;
        self.check_padding(row, together, real)
    }

    fn check_padding(
        &self,
        row: Row,
        together: &Tensor,
        mut part: Vec<Range<usize>>,
    ) -> Option<()> {
        if self.padding == Padding::Any || row.length == row.padded {
            return Some(());
        }
        let (shape, values, axis) =
            (together.shape(), together.as_slice::<f32>().ok()?, *self.tokens.last()?);
        (shape[axis] == row.padded).then_some(())?;
        let lines = |part: &[Range<usize>]| {
            let line = part[part.len() - 1].clone();
            line_starts(shape, part)
                .map(move |start| &values[start..][line.clone()])
                .collect::<Vec<_>>()
        };
        let largest = |values: &[f32]| values.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        let holds = match self.padding {
            Padding::Any => true,
            Padding::Zero => {
                part[axis] = row.length..row.padded;
                lines(&part).into_iter().flatten().all(|weight| *weight == 0.0)
            }
            Padding::Masked { score_bound, zeroes_rows } => {
                part[axis] = 0..row.padded;
                let masks = lines(&part).into_iter().all(|keys| {
                    let (real, padding) = keys.split_at(row.length);
                    let top = largest(real);
                    padding.iter().all(|&bias| is_masked(bias, top, score_bound))
                });
                // NaN in a padding token would reach the real ones, even through a weight of 0.
                self.tokens.iter().for_each(|&axis| part[axis] = 0..shape[axis]);
                let is_sound = |keys: &[f32]| {
                    keys.iter().all(|bias| *bias < f32::INFINITY)
                        && (zeroes_rows || largest(keys).is_finite())
                };
                masks && lines(&part).into_iter().all(is_sound)
            }
        };
        holds.then_some(())
    }
}

/// The offset of each line along the last axis that meets a block of a row-major tensor.
fn line_starts<'a>(
    shape: &[usize],
    block: &'a [Range<usize>],
) -> impl Iterator<Item = usize> + use<'a> {
    let (outer, strides) = (&block[..block.len().saturating_sub(1)], row_major_strides(shape));
    (0..outer.iter().map(Range::len).product()).map(move |mut index: usize| {
        let mut start = 0;
        for (axis, range) in outer.iter().enumerate().rev() {
            start += (range.start + index % range.len()) * strides[axis];
            index /= range.len();
        }
        start
    })
}
