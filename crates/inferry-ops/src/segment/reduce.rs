//! SegmentReduce: one output row from all the rows of `data` that share a segment id.
//!
//! With `sorted`, the ids are a vector that never decreases, `indices` may choose the rows, and an
//! empty segment is 0 (1 in a product). Without it, the ids' shape is a prefix of the data's,
//! negative ids are dropped, and a maximum or minimum starts at the type's far finite end.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Shape, Tensor};

use crate::error::{ensure, invalid};
use crate::numeric::{Number, Types, convert, finite_range, widened, with_number};
use crate::{Call, Registry, Result, Site, args};

#[derive(Clone, Copy, PartialEq)]
enum Reduction {
    Sum,
    Mean,
    SqrtN,
    Max,
    Min,
    Prod,
}

const REDUCTIONS: &[(&str, Reduction)] = &[
    ("sum", Reduction::Sum),
    ("mean", Reduction::Mean),
    ("sqrt_n", Reduction::SqrtN),
    ("max", Reduction::Max),
    ("min", Reduction::Min),
    ("prod", Reduction::Prod),
];

impl Reduction {
    fn accumulate<T: Number>(self, totals: &mut [T], row: &[T]) {
        let pairs = totals.iter_mut().zip(row);
        match self {
            Reduction::Max => pairs.for_each(|(total, &x)| *total = total.max_of(x)),
            Reduction::Min => pairs.for_each(|(total, &x)| *total = total.min_of(x)),
            Reduction::Prod => pairs.for_each(|(total, &x)| *total = total.multiply(x)),
            _ => pairs.for_each(|(total, &x)| *total = total.add(x)),
        }
    }

    fn averages(self) -> bool {
        matches!(self, Reduction::Mean | Reduction::SqrtN)
    }
}

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        "SegmentReduce(data, segment_ids, num_segments?, indices?) -> (output) \
         {reduction: string, sorted: int = 1}",
        infer,
        |call| {
            let reduction = call.attrs().choice("reduction", REDUCTIONS)?;
            let types = if reduction == Reduction::SqrtN { Types::Floats } else { Types::Numbers };
            let dtype = types.check(call, 0)?;
            let data = call.tensor(0)?.cast(widened(dtype), call.memory())?;
            let reduce = if call.attr("sorted") { sorted } else { unsorted };
            convert(call, reduce(call, reduction, &data)?, dtype)
        },
    );
}

fn infer(site: &Site) -> Fact {
    let dims = || {
        let consumed = if site.attr("sorted") { 1 } else { site.input(1).rank()? };
        let count = site.input(2).elements().and_then(|mut count| count.pop());
        let count = count.map_or_else(Dim::unknown, args::as_size);
        Some([&[count], site.shape(0)?.get(consumed..)?].concat())
    };
    site.shaped(dims())
}

fn segment_count(call: &Call) -> Result<usize> {
    let count = call.int(2)?;
    count.try_into().map_err(|_| invalid!("num_segments is {count}, but cannot be negative"))
}

fn sorted(call: &Call, reduction: Reduction, data: &Tensor) -> Result<Tensor> {
    let ids = call.indices(1)?;
    ensure!(data.rank() > 0, "data must have rank 1 or more, found a scalar");
    let available = data.shape()[0];
    let rows = if call.has(3) {
        call.indices(3)?
    } else {
        call.memory()
            .build([available], |out| out.iter_mut().zip(0i64..).for_each(|(o, i)| *o = i))?
    };
    ensure!(
        ids.rank() == 1 && ids.shape() == rows.shape(),
        "segment ids of shape {:?} must be a vector with one id for each of the {:?} rows",
        ids.shape(),
        rows.shape()
    );
    let rows = rows.as_slice::<i64>()?;
    if let Some(row) = rows.iter().find(|&&row| row as u64 >= available as u64) {
        return Err(invalid!("index {row} is out of range for {available} rows"));
    }
    let count = call.has(2).then(|| segment_count(call)).transpose()?;
    let splits = crate::ragged::splits_of_row_ids(call, ids.as_slice()?, count, "segment id")?;
    let mut shape = Shape::from_slice(data.shape());
    shape[0] = splits.len() - 1;
    let (mut out, width) =
        (call.memory().uninit(data.dtype(), &shape)?, shape[1..].iter().product());
    if width == 0 {
        return Ok(out.finish());
    }
    if data.dtype() == DType::F32 && (reduction == Reduction::Sum || reduction.averages()) {
        let (table, out) = (data.as_slice()?, out.as_mut_slice()?);
        inferry_kernels::sum_rows(call.pool(), table, width, rows, &splits, out);
    } else {
        with_number!(data.dtype(), T => {
            fold_rows::<T>(reduction, data.as_slice()?, width, rows, &splits, out.as_mut_slice()?)
        });
    }
    if reduction.averages() {
        with_number!(data.dtype(), T => average::<T>(reduction, width, &splits, out.as_mut_slice()?));
    }
    Ok(out.finish())
}

fn fold_rows<T: Number>(
    reduction: Reduction,
    data: &[T],
    width: usize,
    rows: &[i64],
    splits: &[usize],
    out: &mut [T],
) {
    for (totals, ends) in out.chunks_exact_mut(width).zip(splits.windows(2)) {
        let mut rows =
            rows[ends[0]..ends[1]].iter().map(|&at| &data[at as usize * width..][..width]);
        match rows.next() {
            Some(first) => totals.copy_from_slice(first),
            None => totals.fill(if reduction == Reduction::Prod { T::ONE } else { T::ZERO }),
        }
        rows.for_each(|row| reduction.accumulate(totals, row));
    }
}

fn average<T: Number>(reduction: Reduction, width: usize, splits: &[usize], sums: &mut [T]) {
    for (sums, ends) in sums.chunks_exact_mut(width).zip(splits.windows(2)) {
        let count = (ends[1] - ends[0]).max(1) as f64;
        let divisor = T::from_f64(if reduction == Reduction::Mean { count } else { count.sqrt() });
        sums.iter_mut().for_each(|sum| *sum = sum.divide(divisor));
    }
}

fn unsorted(call: &Call, reduction: Reduction, data: &Tensor) -> Result<Tensor> {
    ensure!(!reduction.averages() && !call.has(3), "averages and indices need sorted segment ids");
    let (ids, count) = (call.indices(1)?, segment_count(call)?);
    let inner = data.shape().strip_prefix(ids.shape()).ok_or_else(|| {
        invalid!(
            "data of shape {:?} must start with the ids' shape {:?}",
            data.shape(),
            ids.shape()
        )
    })?;
    let ids = ids.as_slice::<i64>()?;
    if let Some(id) = ids.iter().find(|&&id| id >= count as i64) {
        return Err(invalid!("segment id {id} is out of range for {count} segments"));
    }
    let width = inner.iter().product::<usize>().max(1);
    with_number!(data.dtype(), T => {
        let (least, most) = finite_range::<T>(call.tensor(0)?.dtype());
        let rows = data.as_slice::<T>()?.chunks_exact(width);
        Ok(call.memory().build([&[count], inner].concat(), |out: &mut [T]| {
            out.fill(match reduction {
                Reduction::Max => least,
                Reduction::Min => most,
                Reduction::Prod => T::ONE,
                _ => T::ZERO,
            });
            for (row, &id) in rows.zip(ids).filter(|(_, id)| **id >= 0) {
                reduction.accumulate(&mut out[id as usize * width..][..width], row);
            }
        })?)
    })
}
