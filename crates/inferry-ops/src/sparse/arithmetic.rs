//! Arithmetic on a sparse tensor's entries: reductions, softmax, and pairing them with another's.

use std::cmp::Ordering;

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Shape, SparseTensor, Tensor};

use super::{component_facts, rank_in, shape_tensor, sparse_input};
use crate::error::ensure;
use crate::index::gather_runs;
use crate::numeric::{Number, Types, convert, widened, with_number};
use crate::reduce::reduced_dims;
use crate::{Call, Registry, Result, Site, args};

#[derive(Clone, Copy, PartialEq)]
enum Operation {
    Add,
    Max,
    Min,
}

impl Operation {
    fn apply<T: Number>(self, a: T, b: T) -> T {
        match self {
            Operation::Add => a.add(b),
            Operation::Max => a.max_of(b),
            Operation::Min => a.min_of(b),
        }
    }
}

pub(super) fn register(ops: &mut Registry) {
    let results = "(output_indices, output_values, output_shape?)";
    // Only entries take part, so a maximum can be negative.
    ops.add(
        &format!("SparseReduce(indices, values, dense_shape, axes) -> {results} {{reduction: string, keep_dims: int = 0}}"),
        |site| component_facts(site.dtype(1), Dim::unknown()),
        reduce,
    );
    // Over the entries along the last axis. The results are in the sorted order of the indices.
    ops.add("SparseSoftmax(indices, values, dense_shape) -> (output)", like_values, softmax);
    // The indices must be sorted. A sum of two entries is dropped if it is smaller than `threshold`.
    ops.add(
        &format!(
            "SparseCombine(a_indices, a_values, a_shape, b_indices, b_values, b_shape, threshold?) \
             -> {results} {{operation: string}}"
        ),
        |site| component_facts(site.dtype(1), rank_in(site, 2)),
        combine,
    );
    // For each entry, the element of `dense` at its place, after broadcasting.
    ops.add(
        "DenseAtEntries(indices, values, dense_shape, dense) -> (output)",
        like_values,
        dense_at_entries,
    );
}

fn like_values(site: &Site) -> Fact {
    site.input(1).without_contents()
}

fn index_rows(
    call: &Call,
    rows: usize,
    rank: usize,
    indices: impl Iterator<Item = i64>,
) -> Result<Tensor> {
    let fill = |out: &mut [i64]| out.iter_mut().zip(indices).for_each(|(out, at)| *out = at);
    Ok(call.memory().build([rows, rank], fill)?)
}

fn reduce(call: &mut Call) -> Result<[Tensor; 3]> {
    let (sparse, dtype) = (sparse_input(call, [0, 1, 2])?, Types::Numbers.check(call, 1)?);
    let operation =
        call.attrs().choice("reduction", &[("sum", Operation::Add), ("max", Operation::Max)])?;
    let (reduced, keep) =
        (args::axis_mask(&call.ints(3)?, sparse.rank())?, call.attr::<bool>("keep_dims"));
    let shape: Shape = reduced_dims(sparse.shape(), &reduced, keep.then_some(1));
    call.memory().check(sparse.entry_count(), (shape.len() + 4) * size_of::<i64>())?;
    let target = |index: &[i64]| reduced_dims(index, &reduced, keep.then_some(0));
    let mut entries: Vec<(Vec<i64>, usize)> = sparse.coordinates().map(target).zip(0..).collect();
    entries.sort_unstable();
    let groups = || entries.chunk_by(|a, b| a.0 == b.0);
    let wide = sparse.values().cast(widened(dtype), call.memory())?;
    let values = with_number!(wide.dtype(), T => {
        let values = wide.as_slice::<T>()?;
        let total = |group: &[(Vec<i64>, usize)]| {
            group.iter().map(|(_, entry)| values[*entry]).reduce(|a, b| operation.apply(a, b))
        };
        Tensor::vector(groups().filter_map(total).collect::<Vec<T>>())
    });
    let indices = index_rows(
        call,
        values.len(),
        shape.len(),
        groups().flat_map(|group| group[0].0.iter().copied()),
    )?;
    Ok([indices, convert(call, values, dtype)?, shape_tensor(&shape)])
}

fn softmax(call: &mut Call) -> Result<Tensor> {
    let (dtype, memory) = (Types::Floats.check(call, 1)?, call.memory());
    let sparse = sparse_input(call, [0, 1, 2])?.reorder(memory)?;
    ensure!(
        sparse.rank() >= 2,
        "the input must have rank 2 or more, found shape {:?}",
        sparse.shape()
    );
    let rows: Vec<&[i64]> = sparse.coordinates().map(|index| &index[..index.len() - 1]).collect();
    let mut values = memory.make_mut(sparse.values().cast(DType::F64, memory)?)?;
    let mut rest = values.as_mut_slice::<f64>()?;
    for entries in rows.chunk_by(|a, b| a == b) {
        let row;
        (row, rest) = rest.split_at_mut(entries.len());
        let most = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        row.iter_mut().for_each(|x| *x = libm::exp(*x - most));
        let total: f64 = row.iter().sum();
        row.iter_mut().for_each(|x| *x /= total);
    }
    convert(call, values.finish(), dtype)
}

/// An index, and its entry in each of two tensors that has one.
type Pairing<'a> = (&'a [i64], [Option<usize>; 2]);

fn pair_up<'a>(a: &'a SparseTensor, b: &'a SparseTensor) -> impl Iterator<Item = Pairing<'a>> {
    let [mut a, mut b] = [a, b].map(|side| side.coordinates().enumerate().peekable());
    std::iter::from_fn(move || {
        let order = match (a.peek(), b.peek()) {
            (Some((_, left)), Some((_, right))) => left.cmp(right),
            (Some(_), None) => Ordering::Less,
            (None, _) => Ordering::Greater,
        };
        let both = [a.next_if(|_| order.is_le()), b.next_if(|_| order.is_ge())];
        Some((both[0].or(both[1])?.1, both.map(|side| side.map(|(entry, _)| entry))))
    })
}

fn combine(call: &mut Call) -> Result<[Tensor; 3]> {
    let (a, b, memory) =
        (sparse_input(call, [0, 1, 2])?, sparse_input(call, [3, 4, 5])?, call.memory());
    let choices = [("add", Operation::Add), ("max", Operation::Max), ("min", Operation::Min)];
    let (operation, dtype) =
        (call.attrs().choice("operation", &choices)?, Types::Numbers.check(call, 1)?);
    b.values().expect(dtype)?;
    ensure!(a.shape() == b.shape(), "the shapes differ: {:?} and {:?}", a.shape(), b.shape());
    memory.check(a.entry_count() + b.entry_count(), 3 * size_of::<usize>())?;
    let wide = |tensor: &Tensor| tensor.cast(widened(dtype), memory);
    let (left, right, threshold) =
        (wide(a.values())?, wide(b.values())?, call.optional(6)?.map(wide).transpose()?);
    let mut kept = Vec::new();
    let values = with_number!(left.dtype(), T => {
        let (left, right) = (left.as_slice::<T>()?, right.as_slice::<T>()?);
        let threshold = threshold.map(|threshold| threshold.item::<T>()).transpose()?;
        let mut values = Vec::new();
        for (index, [first, second]) in pair_up(&a, &b) {
            let value = operation.apply(first.map_or(T::ZERO, |at| left[at]), second.map_or(T::ZERO, |at| right[at]));
            if first.and(second).and(threshold).is_none_or(|least| least <= value.magnitude()) {
                kept.push(index);
                values.push(value);
            }
        }
        Tensor::vector(values)
    });
    let indices = index_rows(call, kept.len(), a.rank(), kept.iter().copied().flatten().copied())?;
    Ok([indices, convert(call, values, dtype)?, shape_tensor(a.shape())])
}

fn dense_at_entries(call: &mut Call) -> Result<Tensor> {
    let (sparse, dense) = (sparse_input(call, [0, 1, 2])?, call.tensor(3)?);
    crate::numeric::check_broadcasts_to(call, 3, sparse.shape())?;
    let strides = args::broadcast_strides(dense.shape(), sparse.rank());
    let place =
        |index: &[i64]| index.iter().zip(&strides).map(|(&at, stride)| at as usize * stride).sum();
    let mut places = sparse.coordinates().map(place);
    gather_runs(call.memory(), dense, &[sparse.entry_count()], 1, || Ok(places.next().unwrap_or(0)))
}
