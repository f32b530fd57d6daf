//! SearchSorted and Bucketize: binary searches in sorted numbers.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Tensor};

use crate::error::ensure;
use crate::numeric::{self, Number, Types, with_number};
use crate::{Call, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    // Each row of `values` is looked up in its own row of `sorted`. The result counts the
    // elements that are smaller, and with `right` also those that are equal.
    ops.add(
        "SearchSorted(sorted, values) -> (positions) {right: int = 0}",
        |site| positions_of(site, 1),
        search_sorted,
    );
    // The result counts the boundaries that are not larger.
    ops.add(
        "Bucketize(input) -> (buckets) {boundaries: floats}",
        |site| positions_of(site, 0),
        bucketize,
    );
}

fn positions_of(site: &Site, input: usize) -> Fact {
    Fact::partial(DType::I64, site.shape(input).map(<[Dim]>::to_vec))
}

fn search_sorted(call: &mut Call) -> Result<Tensor> {
    let wide = numeric::widened(Types::Numbers.check_all(call)?);
    let (sorted, values) = (call.tensor(0)?, call.tensor(1)?);
    let [rows, value_rows] = [sorted, values].map(|x| x.shape().split_last().map(|(_, rows)| rows));
    ensure!(
        rows.is_some() && rows == value_rows,
        "shapes {:?} and {:?} must agree in all but their last axis",
        sorted.shape(),
        values.shape()
    );
    let rows = rows.unwrap_or_default().iter().product();
    with_number!(wide, T => search::<T>(call, sorted, values, rows, call.attr("right")))
}

fn bucketize(call: &mut Call) -> Result<Tensor> {
    let (dtype, boundaries) = (Types::Numbers.check(call, 0)?, call.attr::<&[f32]>("boundaries"));
    ensure!(boundaries.is_sorted(), "boundaries {boundaries:?} must be sorted");
    let (boundaries, input) = (Tensor::vector(boundaries), call.tensor(0)?);
    match dtype {
        DType::F64 => search::<f64>(call, &boundaries, input, 1, true),
        _ => search::<f32>(call, &boundaries, input, 1, true),
    }
}

fn search<T: Number>(
    call: &Call,
    sorted: &Tensor,
    values: &Tensor,
    rows: usize,
    right: bool,
) -> Result<Tensor> {
    let wide = (sorted.cast(T::DTYPE, call.memory())?, values.cast(T::DTYPE, call.memory())?);
    let (sorted, wanted) = (wide.0.as_slice::<T>()?, wide.1.as_slice::<T>()?);
    let (width, count) = (sorted.len() / rows.max(1), (wanted.len() / rows.max(1)).max(1));
    Ok(call.memory().build(values.shape(), |out: &mut [i64]| {
        for (row, (out, wanted)) in out.chunks_mut(count).zip(wanted.chunks(count)).enumerate() {
            let sorted = &sorted[row * width..][..width];
            for (out, value) in out.iter_mut().zip(wanted) {
                let before = |element: &T| if right { !value.lt(element) } else { element < value };
                *out = sorted.partition_point(before) as i64;
            }
        }
    })?)
}
