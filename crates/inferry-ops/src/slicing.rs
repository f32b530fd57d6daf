//! Along which axes an op computes each slice of its outputs by itself.
//!
//! A server may join requests into one batch only if no op lets one row affect another, and a
//! transformer may skip a token only where ops treat each token by itself. `MatMul` by a constant
//! keeps rows apart; a mean over axis 0 does not. The rules here serve several families of ops.

use inferry_ir::Dim;

use crate::{Site, args};

/// One axis of a node's outputs.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct OutputAxis<'a> {
    /// Its position, which is the same in each output.
    pub index: usize,
    /// The dimensions of the first output that is wanted.
    pub dims: &'a [Dim],
}

/// What an op reads of one input to compute one slice of its outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reads {
    /// The slice at the same position along this axis of the input.
    Slice(usize),
    /// All of it, in the same way for every slice.
    Whole,
    /// Only what the outputs' dimensions are to be.
    Sizes,
}

/// A rule's answer: what is read of each input, or `None` if slices affect one another.
pub(crate) type Slicing = Option<Vec<Reads>>;

/// `reads` at the given positions, and [`Reads::Whole`] at the others.
pub(crate) fn reading(site: &Site, reads: impl IntoIterator<Item = (usize, Reads)>) -> Slicing {
    let mut all = vec![Reads::Whole; site.inputs().len()];
    for (input, read) in reads.into_iter().filter(|(input, _)| site.has(*input)) {
        all[input] = read;
    }
    Some(all)
}

/// A slice along `axis` of an input, unless that axis has one element, which broadcasts.
pub(crate) fn unless_broadcast(site: &Site, input: usize, axis: usize) -> Option<Reads> {
    let is_single = site.shape(input)?.get(axis)?.value() == Some(1);
    Some(if is_single { Reads::Whole } else { Reads::Slice(axis) })
}

/// What is read of an input that is broadcast to `rank`, for a slice along `axis`.
pub(crate) fn aligned(site: &Site, input: usize, axis: usize, rank: usize) -> Option<Reads> {
    if !site.has(input) {
        return Some(Reads::Whole);
    }
    match (axis + site.input(input).rank()?).checked_sub(rank) {
        Some(own) => unless_broadcast(site, input, own),
        None => Some(Reads::Whole),
    }
}

/// All inputs are broadcast to the output.
pub(crate) fn broadcast(site: &Site, axis: OutputAxis) -> Slicing {
    (0..site.inputs().len())
        .map(|input| aligned(site, input, axis.index, axis.dims.len()))
        .collect()
}

/// The first input keeps its axes, and the op works along `worked`, which count from either end.
pub(crate) fn outside(site: &Site, axis: OutputAxis, worked: &[i64]) -> Slicing {
    let worked = args::axis_mask(worked, site.input(0).rank()?).ok()?;
    (!worked.get(axis.index)?).then(|| reading(site, [(0, Reads::Slice(axis.index))]))?
}

/// The op works along its attribute `axis` of the first input.
pub(crate) fn outside_axis(site: &Site, axis: OutputAxis) -> Slicing {
    outside(site, axis, &[site.attr("axis")])
}

/// The op reduces the first input along `reduced`, and keeps those axes only with `keepdims`.
pub(crate) fn reduction(site: &Site, axis: OutputAxis, reduced: &[i64], keepdims: bool) -> Slicing {
    if reduced.is_empty() {
        return None;
    }
    if keepdims {
        return outside(site, axis, reduced);
    }
    let reduced = args::axis_mask(reduced, site.input(0).rank()?).ok()?;
    let source = (0..reduced.len()).filter(|&at| !reduced[at]).nth(axis.index)?;
    reading(site, [(0, Reads::Slice(source))])
}

/// The op keeps the order of the elements. An axis survives if as many elements come before it.
pub(crate) fn same_order(site: &Site, axis: OutputAxis) -> Slicing {
    let count = |dims: &[Dim]| dims.iter().cloned().fold(Dim::of(1), |count, dim| count * dim);
    let (dims, before) = (site.shape(0)?, count(&axis.dims[..axis.index]));
    let is_source = |&at: &usize| dims[at] == axis.dims[axis.index] && count(&dims[..at]) == before;
    reading(site, [(0, Reads::Slice((0..dims.len()).find(is_source)?))])
}

/// Whether these inputs, where given, have one element, as the scale of a whole tensor has.
pub(crate) fn are_scalars(site: &Site, inputs: &[usize]) -> bool {
    let is_scalar = |&input: &usize| {
        site.input(input).known_shape().is_some_and(|shape| shape.iter().all(|size| *size == 1))
    };
    inputs.iter().filter(|input| site.has(**input)).all(is_scalar)
}

/// The op multiplies the inputs `a` and `b` as `MatMul` does.
pub(crate) fn product(site: &Site, axis: OutputAxis, [a, b]: [usize; 2]) -> Slicing {
    let (rank, a_rank, b_rank) = (axis.dims.len(), site.input(a).rank()?, site.input(b).rank()?);
    let reads = match rank - axis.index {
        _ if a_rank < 2 => return None,
        _ if b_rank < 2 => [Reads::Slice(axis.index), Reads::Whole],
        1 => [Reads::Whole, Reads::Slice(b_rank - 1)],
        2 => [Reads::Slice(a_rank - 2), Reads::Whole],
        _ => [aligned(site, a, axis.index, rank)?, aligned(site, b, axis.index, rank)?],
    };
    reading(site, [a, b].into_iter().zip(reads))
}
