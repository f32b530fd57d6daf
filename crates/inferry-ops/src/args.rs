//! Checks and conventions that many ops share: axes, indices and broadcasting.

use inferry_ir::Dim;
use inferry_tensor::Shape;
use smallvec::{SmallVec, smallvec};

use crate::Result;
use crate::error::{ensure, invalid};

/// A position among `len`, where a negative one counts from the end.
#[inline]
pub(crate) fn from_either_end(position: i64, len: usize) -> Option<usize> {
    let position = if position < 0 { position + len as i64 } else { position };
    usize::try_from(position).ok().filter(|position| *position < len)
}

/// An axis of a tensor of rank `rank`.
pub(crate) fn axis(axis: i64, rank: usize) -> Result<usize> {
    from_either_end(axis, rank)
        .ok_or_else(|| invalid!("axis {axis} is out of range for rank {rank}"))
}

/// For each axis of a tensor of rank `rank`, whether `axes` names it. None may be named twice.
pub(crate) fn axis_mask(axes: &[i64], rank: usize) -> Result<SmallVec<[bool; 8]>> {
    let mut mask = smallvec![false; rank];
    for &one in axes {
        ensure!(
            !std::mem::replace(&mut mask[axis(one, rank)?], true),
            "axes {axes:?} name an axis twice"
        );
    }
    Ok(mask)
}

/// An index into a dimension of size `size`.
#[inline]
pub(crate) fn index(index: i64, size: usize) -> Result<usize> {
    from_either_end(index, size)
        .ok_or_else(|| invalid!("index {index} is out of range for a dimension of size {size}"))
}

/// The number of elements before, along and after an axis.
pub(crate) fn around_axis(shape: &[usize], axis: usize) -> (usize, usize, usize) {
    (shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product())
}

/// The shape that two shapes broadcast to.
pub(crate) fn broadcast_shape(a: &[usize], b: &[usize]) -> Result<Shape> {
    let (long, short) = if a.len() < b.len() { (b, a) } else { (a, b) };
    let mut shape = Shape::from_slice(long);
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *size == 1 {
            *size = other;
        }
        ensure!(other == 1 || other == *size, "shapes {a:?} and {b:?} do not broadcast");
    }
    Ok(shape)
}

/// The dimensions that two shapes broadcast to in any run that succeeds.
pub(crate) fn broadcast_dims(a: &[Dim], b: &[Dim]) -> Option<Vec<Dim>> {
    let (long, short) = if a.len() < b.len() { (b, a) } else { (a, b) };
    let mut dims = long.to_vec();
    for (dim, other) in dims.iter_mut().rev().zip(short.iter().rev()) {
        *dim = dim.broadcast(other)?;
    }
    Some(dims)
}

/// The strides that read a row-major tensor of `shape` as if it were broadcast to rank `rank`.
pub(crate) fn broadcast_strides(shape: &[usize], rank: usize) -> Shape {
    let mut strides: Shape = smallvec![0; rank];
    let mut stride = 1;
    for (slot, &size) in strides.iter_mut().rev().zip(shape.iter().rev()) {
        *slot = if size == 1 { 0 } else { stride };
        stride *= size;
    }
    strides
}

/// `rank` dimensions of which nothing is known.
pub(crate) fn unknown_dims(rank: usize) -> Vec<Dim> {
    (0..rank).map(|_| Dim::unknown()).collect()
}

/// An order of all the axes of a tensor of rank `rank`.
pub(crate) fn permutation(perm: &[i64], rank: usize) -> Result<Shape> {
    ensure!(perm.len() == rank, "permutation {perm:?} does not fit rank {rank}");
    axis_mask(perm, rank)?;
    perm.iter().map(|&one| axis(one, rank)).collect()
}

/// An integer that a successful run has used as a size, and so is not negative.
pub(crate) fn as_size(dim: Dim) -> Dim {
    if dim.is_at_least(0) { dim } else { Dim::unknown() }
}
