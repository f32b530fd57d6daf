//! Trilu and BandPart, which keep some diagonals of each matrix and clear the rest.

use inferry_tensor::{Appender, Tensor};

use crate::error::{ensure, invalid};
use crate::{Call, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    ops.add("Trilu(input, k?) -> (output) {upper: int = 1}", Site::like_input, |call| {
        let k = if call.has(1) { call.int(1)? } else { 0 };
        if call.attr("upper") { keep(call, k, i64::MAX) } else { keep(call, i64::MIN, k) }
    });
    // A negative count keeps all the diagonals on its side.
    ops.add("BandPart(input, num_lower, num_upper) -> (band)", Site::like_input, |call| {
        let ((rows, columns), lower, upper) = (matrix_size(call)?, call.int(1)?, call.int(2)?);
        ensure!(
            lower <= rows as i64 && upper <= columns as i64,
            "num_lower {lower} and num_upper {upper} do not fit {rows} rows and {columns} columns"
        );
        let [lower, upper] = [lower, upper].map(|count| if count < 0 { i64::MAX } else { count });
        keep(call, -lower, upper)
    });
}

fn matrix_size(call: &Call) -> Result<(usize, usize)> {
    match call.tensor(0)?.shape() {
        [.., rows, columns] => Ok((*rows, *columns)),
        shape => Err(invalid!("the input must have rank 2 or more, found shape {shape:?}")),
    }
}

/// Keeps the elements whose column less their row is from `first` to `last`.
fn keep(call: &Call, first: i64, last: i64) -> Result<Tensor> {
    let (input, (rows, columns)) = (call.tensor(0)?, matrix_size(call)?);
    let mut out = Appender::new(call.memory(), input.dtype(), input.shape())?;
    for (base, row) in (0..input.len()).step_by(columns.max(1)).zip((0..rows as i64).cycle()) {
        let column = |diagonal: i64| row.saturating_add(diagonal).clamp(0, columns as i64) as usize;
        let (start, end) = (column(first), column(last.saturating_add(1)));
        out.append_zeros(start)?;
        out.append(input, base + start..base + end)?;
        out.append_zeros(columns - end)?;
    }
    Ok(out.finish()?)
}
