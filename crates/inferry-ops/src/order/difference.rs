//! ListDiff: the elements of one vector that another lacks, and their positions.

use std::hash::Hash;

use foldhash::HashSet;
use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Tensor};

use crate::error::ensure;
use crate::index::gather_runs;
use crate::{Call, Registry, Result};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        "ListDiff(x, y) -> (kept, positions) {out_idx: type}",
        |site| {
            let count = Dim::unknown();
            [site.dtype(0), Some(site.attr("out_idx"))]
                .map(|dtype| Fact::tensor(dtype, [count.clone()]))
        },
        eval,
    );
}

fn eval(call: &mut Call) -> Result<[Tensor; 2]> {
    let (x, y, memory) = (call.tensor(0)?, call.tensor(1)?, call.memory());
    y.expect(x.dtype())?;
    ensure!(
        x.rank() == 1 && y.rank() == 1,
        "expected two vectors, found shapes {:?} and {:?}",
        x.shape(),
        y.shape()
    );
    memory.check(x.len() + y.len(), 6 * size_of::<usize>())?;
    let kept = match x.dtype() {
        DType::String => absent(x.as_strings()?.iter().map(Some), y.as_strings()?.iter().map(Some)),
        dtype if dtype.is_float() => {
            // NaN equals nothing, and adding 0 makes the two zeros one.
            let key = |number: &f64| (!number.is_nan()).then(|| (number + 0.0).to_bits());
            let (x, y) = (x.cast(DType::F64, memory)?, y.cast(DType::F64, memory)?);
            absent(x.as_slice()?.iter().map(key), y.as_slice()?.iter().map(key))
        }
        dtype => absent(
            x.as_bytes()?.chunks(dtype.size()).map(Some),
            y.as_bytes()?.chunks(dtype.size()).map(Some),
        ),
    };
    let mut places = kept.iter();
    let values = gather_runs(memory, x, &[kept.len()], 1, || {
        Ok(places.next().map_or(0, |&at| at as usize))
    })?;
    Ok([values, Tensor::vector(kept).cast(call.attr("out_idx"), memory)?])
}

/// The positions of the keys that are not among the `others`.
fn absent<K: Hash + Eq>(
    keys: impl Iterator<Item = Option<K>>,
    others: impl Iterator<Item = Option<K>>,
) -> Vec<i64> {
    let others: HashSet<K> = others.flatten().collect();
    let is_absent = |key: &Option<K>| key.as_ref().is_none_or(|key| !others.contains(key));
    (0..).zip(keys).filter(|(_, key)| is_absent(key)).map(|(at, _)| at).collect()
}
