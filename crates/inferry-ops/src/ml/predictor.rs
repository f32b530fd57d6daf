//! The op around any model that scores each row of features by itself.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Tensor};

use super::args::{row_count, rows_and_columns};
use super::transform::Transform;
use super::walk::LANES;
use crate::error::ensure;
use crate::index::gather_runs;
use crate::{Call, Facts, Op, Outputs, Result, Site};

/// The least work for one task, in multiplications: several times the cost of handing it over.
const MIN_TASK_WORK: usize = 1 << 14;

/// Several tasks for each thread let the others take over from one that is held up.
const TASKS_PER_THREAD: usize = 4;

/// How many features a row must have.
#[derive(Clone, Copy)]
pub(super) enum Features {
    Exactly(usize),
    AtLeast(usize),
}

/// One row of the input.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    pub(super) features: &'a [f64],
    /// Whether the input is float64.
    pub(super) double: bool,
}

/// A trained model whose parameters have been checked.
pub(super) trait Model: Send + Sync {
    fn features(&self) -> Features;

    /// The number of scores for a row, at least 1.
    fn width(&self) -> usize;

    /// Roughly the work for one row, in multiplications.
    fn cost(&self) -> usize;

    /// Does the part of the work that is faster for many rows together, and leaves it in their
    /// scores for [`score`](Self::score) to finish. Each slice comes with the length of its rows.
    fn start_scores(&self, _rows: (&[f64], usize), _scores: (&mut [f64], usize)) {}

    /// Writes a row's scores. A classifier returns the position of the row's label.
    fn score(&self, row: Row, scores: &mut [f64], scratch: &mut Vec<f64>) -> usize;
}

/// What a [`Predictor`] gives.
pub(super) enum Gives {
    /// One of these labels for each row, and float32 scores.
    Labels(Tensor),
    /// Scores in float32.
    Floats,
    /// Scores in the input's type.
    LikeInput,
}

pub(super) struct Predictor {
    model: Box<dyn Model>,
    transform: Transform,
    gives: Gives,
}

impl Predictor {
    pub(super) fn new(model: impl Model + 'static, transform: Transform, gives: Gives) -> Self {
        Predictor { model: Box::new(model), transform, gives }
    }

    /// For each row, its scores and then the position of its label.
    fn score_rows(&self, call: &Call) -> Result<Tensor> {
        let (rows, columns) = rows_and_columns(call, 0)?;
        match self.model.features() {
            Features::Exactly(count) => {
                ensure!(columns == count, "the model takes {count} features, found {columns}")
            }
            Features::AtLeast(count) => {
                ensure!(columns >= count, "the model reads {count} features, found {columns}")
            }
        }
        let double = call.tensor(0)?.dtype() == DType::F64;
        let input = call.tensor(0)?.cast(DType::F64, call.memory())?;
        let (input, width) = (input.as_slice::<f64>()?, self.model.width());
        let mut table = call.memory().uninit(DType::F64, [rows, width + 1])?;
        let tasks = rows.saturating_mul(self.model.cost()) / MIN_TASK_WORK;
        let threads = call.pool().threads();
        let most_tasks = if threads == 1 { 1 } else { threads * TASKS_PER_THREAD };
        let mut task_rows = rows.div_ceil(tasks.clamp(1, most_tasks));
        if task_rows > LANES {
            // Trees are fastest on whole groups of rows.
            task_rows = task_rows.next_multiple_of(LANES);
        }
        let piece = task_rows * (width + 1);
        call.pool().for_each_chunk(table.as_mut_slice::<f64>()?, piece, |offset, piece| {
            let first = offset / (width + 1);
            self.model.start_scores((&input[first * columns..], columns), (piece, width + 1));
            let mut scratch = Vec::new();
            for (out, row) in piece.chunks_exact_mut(width + 1).zip(first..) {
                let row = Row { features: &input[row * columns..][..columns], double };
                out[width] = self.model.score(row, &mut out[..width], &mut scratch) as f64;
                self.transform.apply(&mut out[..width]);
            }
        });
        Ok(table.finish())
    }
}

impl Op for Predictor {
    fn infer(&self, site: &Site) -> Facts {
        let rows = row_count(site);
        let scores = |dtype| Fact::tensor(dtype, [rows.clone(), Dim::of(self.model.width())]);
        match &self.gives {
            Gives::Labels(labels) => {
                [Fact::tensor(labels.dtype(), [rows.clone()]), scores(Some(DType::F32))].into()
            }
            Gives::Floats => scores(Some(DType::F32)).into(),
            Gives::LikeInput => scores(site.dtype(0)).into(),
        }
    }

    fn eval(&self, call: &mut Call) -> Result<Outputs> {
        let (table, memory, width) = (self.score_rows(call)?, call.memory(), self.model.width());
        let (rows, cells) = (table.shape()[0], table.as_slice::<f64>()?);
        let scores = memory.build([rows, width], |out: &mut [f64]| {
            for (out, row) in out.chunks_exact_mut(width).zip(cells.chunks_exact(width + 1)) {
                out.copy_from_slice(&row[..width]);
            }
        })?;
        Ok(match &self.gives {
            Gives::Labels(labels) => {
                let mut chosen = cells.chunks_exact(width + 1).map(|row| row[width] as usize);
                let next = || Ok(chosen.next().unwrap_or(0));
                [gather_runs(memory, labels, &[rows], 1, next)?, scores.cast(DType::F32, memory)?]
                    .into()
            }
            Gives::Floats => scores.cast(DType::F32, memory)?.into(),
            Gives::LikeInput => scores.cast(call.tensor(0)?.dtype(), memory)?.into(),
        })
    }
}
