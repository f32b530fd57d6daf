//! RaggedGather: rows of a ragged tensor, with a level of splits for each further axis of `indices`.

use inferry_ir::{Dim, Fact};
use inferry_tensor::Tensor;

use super::partition::{narrow_splits, ragged_input};
use crate::error::ensure;
use crate::{Call, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    // The results are the row splits, outermost first, and then the values.
    ops.add("RaggedGather(indices, values, splits...) -> (results...)", infer, eval);
}

fn infer(site: &Site) -> Vec<Fact> {
    let splits = (1..site.output_count()).map(|_| Fact::tensor(site.dtype(2), [Dim::unknown()]));
    let dims = site.shape(1).and_then(|dims| Some([&[Dim::unknown()], dims.get(1..)?].concat()));
    splits.chain([Fact::partial(site.dtype(1), dims)]).collect()
}

fn eval(call: &mut Call) -> Result<Vec<Tensor>> {
    let (indices, ragged) = (call.indices(0)?, ragged_input(call, 1)?);
    let count = indices.rank() + ragged.ragged_rank();
    ensure!(
        count == call.output_count(),
        "indices of shape {:?} give {count} results, but the node has {}",
        indices.shape(),
        call.output_count()
    );
    let gathered = ragged.gather(indices.as_slice()?, call.memory())?;
    let (mut levels, mut rows) = (Vec::new(), 1);
    for sizes in indices.shape().windows(2) {
        rows *= sizes[0];
        levels.push(call.memory().build([rows + 1], |out: &mut [i64]| {
            out.iter_mut().zip(0..).for_each(|(split, row)| *split = row * sizes[1] as i64);
        })?);
    }
    // A scalar index takes the outermost dimension away.
    let kept = &gathered.nested_splits()[usize::from(indices.rank() == 0)..];
    let dtype = call.tensor(2)?.dtype();
    let splits = levels.iter().chain(kept).map(|level| narrow_splits(call, level, dtype));
    splits.chain([Ok(gathered.values().clone())]).collect()
}
