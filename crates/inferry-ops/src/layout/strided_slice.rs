//! StridedSlice: indexing as in NumPy, with ranges, single positions, new axes and an ellipsis.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{Shape, Tensor};
use smallvec::SmallVec;

use super::View;
use super::slice::symbolic_len;
use crate::error::ensure;
use crate::{Attributes, Call, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    // Bit i of each mask speaks of entry i of `begin`, `end` and `strides`.
    ops.add(
        "StridedSlice(input, begin, end, strides) -> (output) {begin_mask: int = 0, end_mask: int = 0, \
         ellipsis_mask: int = 0, new_axis_mask: int = 0, shrink_axis_mask: int = 0}",
        infer,
        eval,
    );
}

/// One index of the expression, once the ellipsis is spelled out. Numbers name entries.
#[derive(Clone, Copy)]
enum Index {
    NewAxis,
    Whole,
    Single(usize),
    Range { entry: usize, open_begin: bool, open_end: bool },
}

/// The indices that `entries` entries stand for. All but the new axes take one of `rank` axes.
fn indices(attrs: Attributes, entries: usize, rank: usize) -> Result<SmallVec<[Index; 8]>> {
    let [begin, end, ellipsis, new_axis, shrink] =
        ["begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"]
            .map(|name| attrs.get::<i64>(name).cast_unsigned());
    ensure!(ellipsis.count_ones() <= 1, "a slice can have only one ellipsis");
    ensure!(entries <= 64, "a slice can have 64 indices, found {entries}");
    let (mut indices, mut gap) = (SmallVec::new(), None);
    for entry in 0..entries {
        let has = |mask: u64| mask >> entry & 1 == 1;
        if has(ellipsis) {
            gap = Some(indices.len());
        } else if has(new_axis) {
            indices.push(Index::NewAxis);
        } else if has(shrink) {
            indices.push(Index::Single(entry));
        } else {
            indices.push(Index::Range { entry, open_begin: has(begin), open_end: has(end) });
        }
    }
    let taken = indices.iter().filter(|index| !matches!(index, Index::NewAxis)).count();
    ensure!(taken <= rank, "{taken} indices are too many for rank {rank}");
    indices.insert_many(gap.unwrap_or(indices.len()), (taken..rank).map(|_| Index::Whole));
    Ok(indices)
}

/// The first position and the number of positions that a range takes of `size`. `step` is not 0.
///
/// Unlike in Slice, a backward range that begins before the first position is empty.
fn span(size: usize, begin: Option<i64>, end: Option<i64>, step: i64) -> (usize, usize) {
    let size = size as i64;
    let (low, high) = if step > 0 { (0, size) } else { (-1, size - 1) };
    let (first, last) = if step > 0 { (low, high) } else { (high, low) };
    let clamp = |bound: i64| (if bound < 0 { bound + size } else { bound }).clamp(low, high);
    let (begin, end) = (begin.map_or(first, clamp), end.map_or(last, clamp));
    let distance = ((end - begin) * step.signum()).max(0).cast_unsigned();
    (begin.max(0) as usize, distance.div_ceil(step.unsigned_abs()) as usize)
}

/// [`span`], if the size, the bounds that matter and the step are all numbers.
fn known_span(size: &Dim, bounds: [Option<&Dim>; 2], step: i64) -> Option<(usize, usize)> {
    let [begin, end] = bounds.map(|bound| bound.map_or(Some(None), |dim| dim.value().map(Some)));
    Some(span(size.size()?, begin?, end?, step))
}

fn range_len(size: &Dim, bounds: [Option<&Dim>; 2], step: i64) -> Option<Dim> {
    if let Some((_, len)) = known_span(size, bounds, step) {
        return Some(Dim::of(len));
    }
    // A whole axis is as long backwards as forwards.
    let step = if bounds == [None, None] { step.checked_abs()? } else { step };
    let [begin, end] = bounds;
    symbolic_len(size, begin.unwrap_or(&Dim::from(0)), end.unwrap_or(size), &Dim::from(step))
}

fn infer(site: &Site) -> Fact {
    sliced_fact(site).unwrap_or_else(|| site.shaped(None))
}

fn sliced_fact(site: &Site) -> Option<Fact> {
    let (input, begin) = (site.shape(0)?, site.integers(1)?);
    let [end, strides] =
        [2, 3].map(|index| site.integers(index).filter(|list| list.len() == begin.len()));
    let (end, strides) = (end?, strides?);
    let mut elements = site.input(0).elements().filter(|_| input.len() == 1);
    let (mut sizes, mut dims) = (input.iter(), Vec::new());
    for index in indices(site.attrs(), begin.len(), input.len()).ok()? {
        match index {
            Index::NewAxis => dims.push(Dim::from(1)),
            Index::Whole => dims.push(sizes.next()?.clone()),
            Index::Single(entry) => {
                sizes.next();
                elements = elements.and_then(|all| {
                    let position = args::from_either_end(begin[entry].value()?, all.len())?;
                    Some(vec![all[position].clone()])
                });
            }
            Index::Range { entry, open_begin, open_end } => {
                let (size, step) = (sizes.next()?, strides[entry].value().filter(|n| *n != 0));
                let bounds =
                    [(!open_begin).then_some(&begin[entry]), (!open_end).then_some(&end[entry])];
                let len = step.and_then(|step| range_len(size, bounds, step));
                dims.push(len.unwrap_or_else(Dim::unknown));
                elements = elements.zip(step).and_then(|(all, step)| {
                    let (first, len) = known_span(size, bounds, step)?;
                    let positions = (0..len as i64).map(|i| (first as i64 + i * step) as usize);
                    positions.map(|position| all.get(position).cloned()).collect()
                });
            }
        }
    }
    Some(site.shaped(Some(dims)).with_elements(elements))
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let (input, begin, end, strides) =
        (call.tensor(0)?, call.ints(1)?, call.ints(2)?, call.ints(3)?);
    ensure!(
        [end.len(), strides.len()] == [begin.len(); 2],
        "begin {begin:?}, end {end:?} and strides {strides:?} differ in length"
    );
    let (mut view, mut shape, mut axis) = (View::of(input), Shape::new(), 0);
    for index in indices(call.attrs(), begin.len(), input.rank())? {
        match index {
            Index::NewAxis => {
                shape.push(1);
                continue;
            }
            Index::Whole => shape.push(input.shape()[axis]),
            Index::Single(entry) => {
                ensure!(
                    strides[entry] > 0,
                    "a single index needs a positive stride, found {strides:?}"
                );
                view = view.sliced(axis, args::index(begin[entry], input.shape()[axis])?, 1, 1);
            }
            Index::Range { entry, open_begin, open_end } => {
                let step = strides[entry];
                ensure!(step != 0, "strides are {strides:?}, but none can be 0");
                let (begin, end) =
                    ((!open_begin).then_some(begin[entry]), (!open_end).then_some(end[entry]));
                let (first, len) = span(input.shape()[axis], begin, end, step);
                view = view.sliced(axis, first, len, step as isize);
                shape.push(len);
            }
        }
        axis += 1;
    }
    Ok(view.to_tensor(call)?.reshape(shape)?)
}
