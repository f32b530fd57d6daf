//! DynamicPartition deals rows out to several tensors, and DynamicStitch merges them again.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{Appender, Shape, Tensor};

use super::gather_runs;
use crate::error::{ensure, invalid};
use crate::{Call, Registry, Result, Site, numeric};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        "DynamicPartition(data, partitions) -> (outputs...)",
        |site| (0..site.output_count()).map(|_| infer_rows(site, 0, 1)).collect::<Vec<_>>(),
        partition,
    );
    // The first half of the inputs says where the rows of the second half go. Later rows win.
    ops.add(
        "DynamicStitch(indices_and_data...) -> (merged)",
        |site| infer_rows(site, site.inputs().len() / 2, 0),
        stitch,
    );
}

/// Any number of the rows of the input `data` that the input `indices` has one element for.
fn infer_rows(site: &Site, data: usize, indices: usize) -> Fact {
    let row = site.shape(data).and_then(|dims| dims.get(site.input(indices).rank()?..));
    Fact::partial(site.dtype(data), row.map(|row| [&[Dim::unknown()], row].concat()))
}

fn row_shape<'a>(data: &'a Tensor, indices: &Tensor) -> Result<&'a [usize]> {
    let (data, indices) = (data.shape(), indices.shape());
    data.strip_prefix(indices).ok_or_else(|| {
        invalid!("the data's shape {data:?} must start with the indices' {indices:?}")
    })
}

fn stacked(count: usize, row: &[usize]) -> Shape {
    std::iter::once(count).chain(row.iter().copied()).collect()
}

fn partition(call: &mut Call) -> Result<Vec<Tensor>> {
    let (data, partitions, count) = (call.tensor(0)?, call.indices(1)?, call.output_count());
    let row = row_shape(data, &partitions)?;
    call.memory().check(partitions.len(), 2 * size_of::<usize>())?;
    let mut members = vec![Vec::new(); count];
    for (position, &part) in partitions.as_slice::<i64>()?.iter().enumerate() {
        let rows = usize::try_from(part).ok().and_then(|part| members.get_mut(part));
        rows.ok_or_else(|| invalid!("partition {part} is out of range for {count} partitions"))?
            .push(position);
    }
    let gather = |rows: Vec<usize>| {
        let (shape, mut rows) = (stacked(rows.len(), row), rows.into_iter());
        gather_runs(call.memory(), data, &shape, row.iter().product(), || {
            Ok(rows.next().unwrap_or_default())
        })
    };
    members.into_iter().map(gather).collect()
}

fn stitch(call: &mut Call) -> Result<Tensor> {
    let pairs = call.input_count() / 2;
    ensure!(
        pairs > 0 && pairs * 2 == call.input_count(),
        "expected as many data inputs as index inputs, found {} in all",
        call.input_count()
    );
    let (dtype, data) = (numeric::shared_type(call, pairs)?, call.tensors(pairs)?);
    let indices = (0..pairs).map(|pair| call.indices(pair)).collect::<Result<Vec<_>>>()?;
    let row = row_shape(data[0], &indices[0])?;
    let mut sources: Vec<Option<(&Tensor, usize)>> = Vec::new();
    for (&data, indices) in data.iter().zip(&indices) {
        let own = row_shape(data, indices)?;
        ensure!(own == row, "cannot merge rows of shapes {row:?} and {own:?}");
        let indices = indices.as_slice::<i64>()?;
        let Some((&least, &most)) = indices.iter().min().zip(indices.iter().max()) else {
            continue;
        };
        ensure!(least >= 0, "index {least} is negative");
        let needed = usize::try_from(most).unwrap_or(usize::MAX).saturating_add(1);
        call.memory().check(needed, size_of::<(usize, usize)>())?;
        sources.resize(sources.len().max(needed), None);
        for (position, &index) in indices.iter().enumerate() {
            sources[index as usize] = Some((data, position));
        }
    }
    let mut out = Appender::new(call.memory(), dtype, stacked(sources.len(), row))?;
    let run = row.iter().product();
    for source in sources {
        match source {
            Some((data, position)) => out.append(data, position * run..(position + 1) * run),
            None => out.append_zeros(run),
        }?;
    }
    Ok(out.finish()?)
}
