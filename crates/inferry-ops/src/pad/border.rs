//! Copies a tensor with a border around it, in runs as long as the axes allow.

use inferry_tensor::{Appender, Shape, Tensor, ToSize, element_count};

use crate::error::{ensure, invalid};
use crate::layout::View;
use crate::{Call, Result};

/// What the border holds.
#[derive(Clone, Copy)]
pub(super) enum Fill<'a> {
    /// One value, or zeros.
    Constant(Option<&'a Tensor>),
    /// The outermost element.
    Edge,
    /// The mirror image, without the outermost element.
    Reflect,
    /// The mirror image, with the outermost element.
    Symmetric,
    /// The other end of the axis.
    Wrap,
}

impl Fill<'_> {
    /// The widest border that an axis of `size` elements can supply.
    fn reach(self, size: usize) -> usize {
        match self {
            Fill::Reflect => size.saturating_sub(1),
            Fill::Symmetric => size,
            Fill::Edge | Fill::Wrap if size == 0 => 0,
            _ => usize::MAX,
        }
    }

    /// Which of `size` elements appears at `position`, which lies outside them.
    fn source(self, position: isize, size: isize) -> usize {
        (match self {
            Fill::Reflect if position < 0 => -position,
            Fill::Reflect => 2 * size - 2 - position,
            Fill::Symmetric if position < 0 => -position - 1,
            Fill::Symmetric => 2 * size - 1 - position,
            Fill::Wrap => position.rem_euclid(size),
            Fill::Edge | Fill::Constant(_) => position.clamp(0, size - 1),
        }) as usize
    }
}

/// Adds `amounts[axis]` zeros before and after each axis. A negative amount crops.
pub(crate) fn pad_with_zeros(call: &Call, data: &Tensor, amounts: &[[i64; 2]]) -> Result<Tensor> {
    pad(call, data, amounts, Fill::Constant(None))
}

/// Crops by the negative `amounts`, then adds a border of the positive ones.
pub(super) fn pad(call: &Call, data: &Tensor, amounts: &[[i64; 2]], fill: Fill) -> Result<Tensor> {
    if let Fill::Constant(Some(value)) = fill {
        value.expect(data.dtype())?;
        ensure!(value.len() == 1, "the value must be single, found shape {:?}", value.shape());
    }
    let (mut view, mut shape) = (View::of(data), Shape::new());
    for (axis, (&size, &[before, after])) in data.shape().iter().zip(amounts).enumerate() {
        let padded = usize::try_from(size as i128 + i128::from(before) + i128::from(after));
        shape.push(padded.map_err(|_| {
            invalid!("pads {before} and {after} crop more than the {size} elements of axis {axis}")
        })?);
        let [front, back] = [before, after].map(|amount| amount.min(0).unsigned_abs().to_size());
        let left = size.saturating_sub(front).saturating_sub(back);
        ensure!(
            before.max(after).max(0).to_size() <= fill.reach(left),
            "pads {before} and {after} are too wide for axis {axis}: in this mode its {left} \
             elements give at most {}",
            fill.reach(left)
        );
        view = view.sliced(axis, front, left, 1);
    }
    let (len, data) = (element_count(&shape)?, view.to_tensor(call)?);
    if data.shape() == &shape[..] {
        return Ok(data);
    }
    let out = Appender::new(call.memory(), data.dtype(), &shape)?;
    let mut writer = Writer { data: &data, fill, out };
    if data.is_empty() {
        writer.constant(len)?;
    } else {
        writer.block(&axes(data.shape(), amounts), 0)?;
    }
    Ok(writer.out.finish()?)
}

struct Axis {
    size: usize,
    before: usize,
    after: usize,
    stride: usize,
    padded_stride: usize,
}

/// The axes that need a loop. Each at least doubles the output, which bounds the recursion.
fn axes(shape: &[usize], amounts: &[[i64; 2]]) -> Vec<Axis> {
    let (mut axes, mut stride, mut padded_stride) = (Vec::new(), 1, 1);
    for (&size, amounts) in shape.iter().zip(amounts).rev() {
        let [before, after] = amounts.map(|amount| amount.max(0).to_size());
        if before + after > 0 || (size > 1 && !axes.is_empty()) {
            axes.push(Axis { size, before, after, stride, padded_stride });
        }
        (stride, padded_stride) = (stride * size, padded_stride * (before + size + after));
    }
    axes.reverse();
    axes
}

struct Writer<'a> {
    data: &'a Tensor,
    fill: Fill<'a>,
    out: Appender,
}

impl Writer<'_> {
    fn constant(&mut self, count: usize) -> Result<()> {
        Ok(match self.fill {
            Fill::Constant(Some(value)) => self.out.append_repeated(value, 0..1, count),
            _ => self.out.append_zeros(count),
        }?)
    }

    /// Writes the part of the data that starts at `start` and spans `axes`, with its border.
    fn block(&mut self, axes: &[Axis], start: usize) -> Result<()> {
        let Some((axis, inner)) = axes.split_first() else { return Ok(()) };
        self.border(axis, inner, start, -(axis.before as isize)..0)?;
        self.rows(axis, inner, start, axis.size)?;
        self.border(axis, inner, start, axis.size as isize..(axis.size + axis.after) as isize)
    }

    fn border(
        &mut self,
        axis: &Axis,
        inner: &[Axis],
        start: usize,
        mut positions: std::ops::Range<isize>,
    ) -> Result<()> {
        if let Fill::Constant(_) = self.fill {
            return self.constant(positions.len() * axis.padded_stride);
        }
        positions.try_for_each(|position| {
            let row = self.fill.source(position, axis.size as isize);
            self.rows(axis, inner, start + row * axis.stride, 1)
        })
    }

    fn rows(&mut self, axis: &Axis, inner: &[Axis], start: usize, count: usize) -> Result<()> {
        if inner.is_empty() {
            return Ok(self.out.append(self.data, start..start + count * axis.stride)?);
        }
        (0..count).try_for_each(|row| self.block(inner, start + row * axis.stride))
    }
}
