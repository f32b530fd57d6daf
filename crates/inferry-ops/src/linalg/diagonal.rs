//! Reading and writing the diagonals of matrices, of any element type.
//!
//! `k` is one diagonal, or the first and last of a band; 0 is the main one, and 1 lies above it.
//! A band is stored as a row for each diagonal, the highest first. `align` says at which side of
//! their rows the shorter ones lie: first those above the main one, then those below.

use std::ops::Range;

use inferry_tensor::{Appender, Tensor, ToSize, element_count};

use super::batch::size;
use crate::error::{ensure, invalid};
use crate::index::gather_runs;
use crate::{Call, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    let align = r#"{align: string = "LEFT_LEFT"}"#;
    ops.add(
        &format!(
            "MatrixDiag(diagonal, k?, num_rows?, num_cols?, padding_value?) -> (output) {align}"
        ),
        Site::typed_like_input,
        build,
    );
    ops.add(
        &format!("MatrixDiagPart(input, k?, padding_value?) -> (diagonal) {align}"),
        Site::typed_like_input,
        extract,
    );
    ops.add(
        &format!("MatrixSetDiag(input, diagonal, k?) -> (output) {align}"),
        Site::like_input,
        replace,
    );
    // These two take a shape that is repeated, such as [2, 3, 2, 3], for a square matrix.
    ops.add("TensorDiag(diagonal) -> (output)", Site::typed_like_input, |call| {
        let (diagonal, zero) = (call.tensor(0)?, padding(call, 1)?);
        let step = diagonal.len() + 1;
        let locate = |at: usize| if at.is_multiple_of(step) { at / step } else { diagonal.len() };
        pick(call, [diagonal, &zero], &diagonal.shape().repeat(2), locate)
    });
    ops.add("TensorDiagPart(input) -> (diagonal)", Site::typed_like_input, |call| {
        let input = call.tensor(0)?;
        let (half, other) = input.shape().split_at(input.rank() / 2);
        ensure!(half == other, "the two halves of the shape {:?} differ", input.shape());
        let (step, mut places) = (element_count(half)? + 1, 0..);
        gather_runs(call.memory(), input, half, 1, || Ok(places.next().unwrap_or(0) * step))
    });
}

/// Some neighbouring diagonals of a matrix.
struct Band {
    lowest: i64,
    highest: i64,
    rows: i64,
    columns: i64,
    /// Whether short diagonals end with their rows: above the main one, and below it.
    on_right: (bool, bool),
}

impl Band {
    fn new(
        call: &Call,
        (lowest, highest): (i64, i64),
        [rows, columns]: [usize; 2],
    ) -> Result<Band> {
        let (rows, columns) = (rows as i64, columns as i64);
        let sides = [
            ("LEFT_LEFT", (false, false)),
            ("LEFT_RIGHT", (false, true)),
            ("RIGHT_LEFT", (true, false)),
            ("RIGHT_RIGHT", (true, true)),
        ];
        Ok(Band { lowest, highest, rows, columns, on_right: call.attrs().choice("align", &sides)? })
    }

    /// A band that the first input's matrices must have.
    fn of_input(call: &Call, k: usize) -> Result<Band> {
        let band @ Band { rows, columns, .. } =
            Band::new(call, diagonals(call, k)?, size(call, 0)?)?;
        for k in [band.lowest, band.highest] {
            ensure!(
                k == 0 || (-rows < k && k < columns),
                "a {rows} x {columns} matrix has no diagonal {k}"
            );
        }
        Ok(band)
    }

    fn count(&self) -> i64 {
        self.highest.saturating_sub(self.lowest).saturating_add(1)
    }

    fn longest(&self) -> i64 {
        (self.rows + self.highest.min(0)).min(self.columns - self.lowest.max(0))
    }

    /// The stored form's shape, after the axes of `batch`.
    fn shape(&self, batch: &[usize]) -> Vec<usize> {
        let own = [self.count().to_size(), self.longest().to_size()];
        [batch, &own[usize::from(self.count() == 1)..]].concat()
    }

    /// The part of its stored row that diagonal `k` fills.
    fn place(&self, k: i64) -> Range<i64> {
        let len = (self.rows + k.min(0)).min(self.columns - k.max(0));
        let is_right = if k > 0 { self.on_right.0 } else { self.on_right.1 };
        let start = if is_right { self.longest() - len } else { 0 };
        start..start + len
    }

    /// Where an element of the matrices is stored, if it lies in the band.
    fn stored_at(&self, element: usize) -> Option<usize> {
        let (line, column) = (element as i64 / self.columns, element as i64 % self.columns);
        let (matrix, k) = (line / self.rows, column - line % self.rows);
        (self.lowest..=self.highest).contains(&k).then(|| {
            let row = matrix * self.count() + self.highest - k;
            (row * self.longest() + self.place(k).start + column - k.max(0)) as usize
        })
    }

    /// The inverse of [`stored_at`](Self::stored_at).
    fn element_at(&self, stored: usize) -> Option<usize> {
        let (row, at) = (stored as i64 / self.longest(), stored as i64 % self.longest());
        let (matrix, k) = (row / self.count(), self.highest - row % self.count());
        let place = self.place(k);
        place.contains(&at).then(|| {
            let along = at - place.start;
            ((matrix * self.rows + along - k.min(0)) * self.columns + along + k.max(0)) as usize
        })
    }
}

fn diagonals(call: &Call, index: usize) -> Result<(i64, i64)> {
    match call.optional_ints(index)?.as_deref() {
        None => Ok((0, 0)),
        Some(&[k]) => Ok((k, k)),
        Some(&[lowest, highest]) if lowest <= highest => Ok((lowest, highest)),
        Some(other) => {
            Err(invalid!("k must be a diagonal, or a lower and a higher one, found {other:?}"))
        }
    }
}

/// The one element of an optional input, or a zero.
fn padding(call: &Call, index: usize) -> Result<Tensor> {
    if let Some(given) = call.optional(index)? {
        return Ok(given.reshape([])?);
    }
    let mut zero = Appender::new(call.memory(), call.tensor(0)?.dtype(), [])?;
    zero.append_zeros(1)?;
    Ok(zero.finish()?)
}

/// A tensor whose elements `locate` finds in two others, laid end to end.
fn pick(
    call: &Call,
    sources: [&Tensor; 2],
    shape: &[usize],
    locate: impl Fn(usize) -> usize,
) -> Result<Tensor> {
    let mut joined =
        Appender::new(call.memory(), sources[0].dtype(), [sources[0].len() + sources[1].len()])?;
    sources.iter().try_for_each(|source| joined.append(source, 0..source.len()))?;
    let mut places = (0..).map(locate);
    gather_runs(call.memory(), &joined.finish()?, shape, 1, || Ok(places.next().unwrap_or(0)))
}

fn build(call: &mut Call) -> Result<Tensor> {
    let (stored, k @ (lowest, highest)) = (call.tensor(0)?, diagonals(call, 1)?);
    let batch = stored.rank().checked_sub(if lowest == highest { 1 } else { 2 });
    let batch =
        batch.ok_or_else(|| invalid!("the shape {:?} holds no diagonals", stored.shape()))?;
    let (batch, longest) = (&stored.shape()[..batch], stored.shape()[stored.rank() - 1] as i64);
    let least = [longest.saturating_sub(highest.min(0)), longest.saturating_add(lowest.max(0))];
    let asked = |index| if call.has(index) { call.int(index) } else { Ok(-1) };
    let size = match [asked(2)?, asked(3)?] {
        [-1, -1] => [least[0].max(least[1]); 2],
        [-1, columns] => [least[0], columns],
        [rows, -1] => [rows, least[1]],
        size => size,
    };
    ensure!(
        size[0] >= least[0] && size[1] >= least[1],
        "the diagonals need a size of {least:?}, found {size:?}"
    );
    let size = size.map(|len| len.to_size());
    let shape = [batch, &size].concat();
    call.memory().check(element_count(&shape)?, 1)?;
    let band = Band::new(call, k, size)?;
    expect_shape(stored, &band.shape(batch))?;
    pick(call, [stored, &padding(call, 4)?], &shape, |at| {
        band.stored_at(at).unwrap_or(stored.len())
    })
}

fn extract(call: &mut Call) -> Result<Tensor> {
    let (input, band) = (call.tensor(0)?, Band::of_input(call, 1)?);
    let shape = band.shape(&input.shape()[..input.rank() - 2]);
    pick(call, [input, &padding(call, 2)?], &shape, |at| band.element_at(at).unwrap_or(input.len()))
}

fn replace(call: &mut Call) -> Result<Tensor> {
    let (input, stored) = (call.tensor(0)?, call.tensor(1)?);
    let band = Band::of_input(call, 2)?;
    expect_shape(stored, &band.shape(&input.shape()[..input.rank() - 2]))?;
    pick(call, [stored, input], input.shape(), |at| band.stored_at(at).unwrap_or(stored.len() + at))
}

fn expect_shape(stored: &Tensor, shape: &[usize]) -> Result<()> {
    ensure!(
        stored.shape() == shape,
        "the diagonals have shape {:?}, expected {shape:?}",
        stored.shape()
    );
    Ok(())
}
