//! SparseFillEmptyRows: gives each row without entries one, at its first index.
//!
//! The result is grouped by row, and entries keep their order within a row.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{Appender, DType, SparseTensor, Tensor};

use super::{component_facts, rank_in, sparse_input};
use crate::error::ensure;
use crate::{Call, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        "SparseFillEmptyRows(indices, values, dense_shape, default_value) \
         -> (output_indices, output_values, was_empty, new_positions)",
        infer,
        eval,
    );
}

fn infer(site: &Site) -> [Fact; 4] {
    let [indices, values, _] = component_facts(site.dtype(1), rank_in(site, 2));
    let rows = site.integers(2).and_then(|dims| dims.into_iter().next());
    let was_empty = Fact::tensor(DType::Bool, [rows.map_or_else(Dim::unknown, args::as_size)]);
    [indices, values, was_empty, Fact::tensor(DType::I64, [rank_in(site, 1)])]
}

fn eval(call: &mut Call) -> Result<Vec<Tensor>> {
    let (sparse, memory) = (sparse_input(call, [0, 1, 2])?, call.memory());
    ensure!(sparse.rank() > 0, "a sparse scalar has no rows to fill");
    let (lengths, grouped) = row_lengths(call, &sparse)?;
    let was_empty = memory.build([lengths.len()], |out: &mut [bool]| {
        out.iter_mut().zip(&lengths).for_each(|(empty, &length)| *empty = length == 0);
    })?;
    let [indices, values] = if grouped {
        filled(call, &sparse, &lengths)?
    } else {
        memory.check(sparse.entry_count(), size_of::<usize>())?;
        let mut order = vec![0; sparse.entry_count()];
        places(&sparse, &lengths, 0).enumerate().for_each(|(entry, place)| order[place] = entry);
        filled(call, &sparse.select(&order, memory)?, &lengths)?
    };
    let mut results = vec![indices, values, was_empty];
    if call.wants(3) {
        results.push(memory.build([sparse.entry_count()], |out: &mut [i64]| {
            out.iter_mut().zip(places(&sparse, &lengths, 1)).for_each(|(o, at)| *o = at as i64);
        })?);
    }
    Ok(results)
}

/// The number of entries in each row, and whether the rows come in order.
fn row_lengths(call: &Call, sparse: &SparseTensor) -> Result<(Vec<usize>, bool)> {
    // The second half is for `places`.
    call.memory().check(sparse.shape()[0], 2 * size_of::<usize>())?;
    let (mut lengths, mut grouped) = (vec![0; sparse.shape()[0]], true);
    let (mut row, mut run) = (0, 0);
    for index in sparse.indices().as_slice::<i64>()?.chunks_exact(sparse.rank()) {
        if index[0] != row {
            lengths[row as usize] += std::mem::take(&mut run);
            grouped &= index[0] > row;
            row = index[0];
        }
        run += 1;
    }
    if run > 0 {
        lengths[row as usize] += run;
    }
    Ok((lengths, grouped))
}

/// Where each entry goes once the rows are in order and each takes at least `least` places.
fn places(sparse: &SparseTensor, lengths: &[usize], least: usize) -> impl Iterator<Item = usize> {
    let start =
        |end: &mut usize, &length: &usize| Some(std::mem::replace(end, *end + length.max(least)));
    let mut next: Vec<usize> = lengths.iter().scan(0, start).collect();
    sparse.coordinates().map(move |index| {
        let next = &mut next[index[0] as usize];
        std::mem::replace(next, *next + 1)
    })
}

/// The indices and values of the result, for entries whose rows are in order.
fn filled(call: &Call, sparse: &SparseTensor, lengths: &[usize]) -> Result<[Tensor; 2]> {
    let default = call.tensor(3)?.reshape([])?;
    default.expect(sparse.dtype())?;
    let (rank, empty) = (sparse.rank(), lengths.iter().filter(|&&length| length == 0).count());
    if empty == 0 {
        return Ok([sparse.indices().clone(), sparse.values().clone()]);
    }
    let total = sparse.entry_count() + empty;
    let mut indices = call.memory().uninit(DType::I64, [total, rank])?;
    let mut values = Appender::new(call.memory(), sparse.dtype(), [total])?;
    let (from, to) = (sparse.indices().as_slice::<i64>()?, indices.as_mut_slice::<i64>()?);
    let (mut row, mut read, mut written) = (0, 0, 0);
    for rows in lengths.chunk_by(|a, b| (*a == 0) == (*b == 0)) {
        let entries: usize = rows.iter().sum();
        let to = &mut to[written * rank..][..entries.max(rows.len()) * rank];
        if entries == 0 {
            to.fill(0);
            to.iter_mut().step_by(rank).zip(row..).for_each(|(slot, row)| *slot = row);
            values.append_repeated(&default, 0..1, rows.len())?;
        } else {
            to.copy_from_slice(&from[read * rank..][..entries * rank]);
            values.append(sparse.values(), read..read + entries)?;
        }
        (row, read, written) = (row + rows.len() as i64, read + entries, written + to.len() / rank);
    }
    Ok([indices.finish(), values.finish()?])
}
