//! Bincount: how often each integer below `size` occurs, or the sum of its weights.
//!
//! The result has the weights' type; empty weights count as ones. `layout` says what the rows are:
//!
//! | layout | rows |
//! | --- | --- |
//! | `flat` | none |
//! | `dense` | those of a matrix; a vector has none |
//! | `ragged` | `partition` holds row splits |
//! | `sparse` | `partition` holds sparse indices within `dense_shape`; a vector has none |

use inferry_ir::{Dim, Fact};
use inferry_tensor::{RaggedTensor, SparseTensor, Tensor, ToSize};

use crate::error::{ensure, invalid};
use crate::numeric::{Number, Types, convert, widened, with_number};
use crate::{Call, Registry, Result, Site, args};

#[derive(Clone, Copy)]
enum Layout {
    Flat,
    Dense,
    Ragged,
    Sparse,
}

const LAYOUTS: &[(&str, Layout)] = &[
    ("flat", Layout::Flat),
    ("dense", Layout::Dense),
    ("ragged", Layout::Ragged),
    ("sparse", Layout::Sparse),
];

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        r#"Bincount(values, size, weights, partition?, dense_shape?) -> (output) {layout: string = "flat", binary_output: int = 0}"#,
        infer,
        eval,
    );
}

fn infer(site: &Site) -> Fact {
    let dims = || {
        let has_rows = match site.attrs().choice("layout", LAYOUTS).ok()? {
            Layout::Flat => false,
            Layout::Dense => site.input(0).rank()? > 1,
            Layout::Ragged => true,
            Layout::Sparse => site.shape(4)?.first()?.size()? > 1,
        };
        let size = site.input(1).elements().and_then(|mut size| size.pop());
        let size = size.map_or_else(Dim::unknown, args::as_size);
        Some(if has_rows { vec![Dim::unknown(), size] } else { vec![size] })
    };
    Fact::partial(site.dtype(2), dims())
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let (values, size, dtype) = (call.indices(0)?, call.int(1)?, Types::Numbers.check(call, 2)?);
    let size = usize::try_from(size).map_err(|_| invalid!("size {size} cannot be negative"))?;
    let weights = call.tensor(2)?.cast(widened(dtype), call.memory())?;
    ensure!(
        weights.is_empty() || weights.len() == values.len(),
        "weights of shape {:?} must be empty or match the values' shape {:?}",
        weights.shape(),
        values.shape()
    );
    let all = values.as_slice::<i64>()?;
    if let Some(value) = all.iter().find(|&&value| value < 0) {
        return Err(invalid!("cannot count {value}: no value may be negative"));
    }
    let Rows { count, runs } = rows(call, &values)?;
    let shape: Vec<usize> = count.into_iter().chain([size]).collect();
    let (mut out, binary) =
        (call.memory().zeroed(weights.dtype(), shape)?, call.attr::<bool>("binary_output"));
    with_number!(weights.dtype(), T => {
        let (out, weights, mut start) = (out.as_mut_slice::<T>()?, weights.as_slice::<T>()?, 0);
        for (row, end) in runs {
            let weights = weights.get(start..end).filter(|_| !binary);
            tally(&all[start..end], weights, binary, &mut out[row * size..][..size]);
            start = end;
        }
    });
    convert(call, out.finish(), dtype)
}

struct Rows {
    /// `None` if the result is a vector.
    count: Option<usize>,
    /// Consecutive runs of the values: the row that each belongs to, and where it ends.
    runs: Vec<(usize, usize)>,
}

fn rows(call: &Call, values: &Tensor) -> Result<Rows> {
    let whole = || Rows { count: None, runs: vec![(0, values.len())] };
    call.memory().check(values.len(), size_of::<(usize, usize)>())?;
    Ok(match (call.attrs().choice("layout", LAYOUTS)?, values.shape()) {
        (Layout::Flat, _) | (Layout::Dense, [] | [_]) => whole(),
        (Layout::Dense, &[count, width]) => {
            let filled = if width == 0 { 0 } else { count };
            let runs = (0..filled).map(|row| (row, (row + 1) * width)).collect();
            Rows { count: Some(count), runs }
        }
        (Layout::Dense, shape) => return Err(invalid!("expected rank 2 at most, found {shape:?}")),
        (Layout::Ragged, _) => {
            let ragged = RaggedTensor::new(values.reshape([values.len()])?, [call.indices(3)?])?;
            let runs = ragged.row_ranges(0).map(|row| row.end).enumerate().collect();
            Rows { count: Some(ragged.row_count()), runs }
        }
        (Layout::Sparse, _) => {
            let sparse = SparseTensor::new(call.indices(3)?, values.clone(), call.sizes(4)?)?;
            let &[count, _, ..] = sparse.shape() else { return Ok(whole()) };
            let mut runs: Vec<(usize, usize)> = Vec::new();
            for (index, end) in sparse.coordinates().zip(1..) {
                match runs.last_mut() {
                    Some(run) if run.0 == index[0] as usize => run.1 = end,
                    _ => runs.push((index[0] as usize, end)),
                }
            }
            Rows { count: Some(count), runs }
        }
    })
}

fn tally<T: Number>(values: &[i64], weights: Option<&[T]>, binary: bool, bins: &mut [T]) {
    let mut start = 0;
    // Row ids come in long runs of one value, which then cost one addition in all.
    for run in values.chunk_by(|a, b| a == b) {
        if let Some(bin) = bins.get_mut(run[0].to_size()) {
            *bin = match weights {
                Some(weights) => weights[start..][..run.len()].iter().fold(*bin, |a, &b| a.add(b)),
                None if binary => T::ONE,
                None => bin.add(T::from_f64(run.len() as f64)),
            };
        }
        start += run.len();
    }
}
