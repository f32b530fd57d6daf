//! Where the tiles lie in a batch of images.

use super::Tile;
use crate::window::{Axis, Windows};

/// Tiles in row-major order. Those at the right and at the bottom may reach beyond the output.
///
/// With dilation, the outputs of a tile lie as far apart as the taps, and tiles interleave.
#[derive(Clone, Copy)]
pub(crate) struct Tiling {
    batch: usize,
    axes: [Axis; 2],
    side: usize,
}

/// The image of a tile, and the row and column of its first output.
#[derive(Clone, Copy)]
pub(crate) struct Corner {
    image: usize,
    row: usize,
    col: usize,
}

impl Tiling {
    /// None unless the windows are 3 x 3, at every position, with taps no further apart than the
    /// image is large.
    pub(crate) fn new(windows: &Windows, tile: Tile) -> Option<Tiling> {
        let axes: [Axis; 2] = windows.axes.as_slice().try_into().ok()?;
        let fits = axes
            .iter()
            .all(|axis| (axis.kernel, axis.stride) == (3, 1) && axis.dilation <= axis.input);
        fits.then_some(Tiling { batch: windows.batch, axes, side: tile.side() })
    }

    pub(crate) fn count(&self) -> usize {
        self.counts().into_iter().fold(self.batch, usize::saturating_mul)
    }

    pub(crate) fn corner(&self, index: usize) -> Corner {
        let [down, across] = self.counts();
        let (line, col) = (index / across, index % across);
        let first = |tile: usize, gap: usize| tile / gap * gap * self.side + tile % gap;
        let [row_gap, col_gap] = self.axes.map(|axis| axis.dilation);
        Corner { image: line / down, row: first(line % down, row_gap), col: first(col, col_gap) }
    }

    /// The input pixel at a position in a tile's patch, unless that is padding.
    #[inline(always)]
    pub(crate) fn input_pixel(&self, corner: Corner, row: usize, col: usize) -> Option<usize> {
        let [down, across] = &self.axes;
        let row = (corner.row + row * down.dilation).wrapping_sub(down.pad_before);
        let col = (corner.col + col * across.dilation).wrapping_sub(across.pad_before);
        (row < down.input && col < across.input)
            .then(|| (corner.image * down.input + row) * across.input + col)
    }

    /// A tile's first output pixel, its rows and columns inside the output, and the pixels from one
    /// of those to the next.
    #[inline(always)]
    pub(crate) fn outputs(&self, corner: Corner) -> (usize, [usize; 2], [usize; 2]) {
        let ([down, across], Corner { image, row, col }) = (&self.axes, corner);
        let inside = |axis: &Axis, first: usize| {
            (0..self.side).take_while(|at| first + at * axis.dilation < axis.output).count()
        };
        let first = (image * down.output + row) * across.output + col;
        let steps = [down.dilation * across.output, across.dilation];
        (first, [inside(down, row), inside(across, col)], steps)
    }

    /// Each output of a tile: the corner of its window, and its pixel.
    pub(super) fn pixels(&self, corner: Corner) -> impl Iterator<Item = (Corner, usize)> + use<> {
        let (first, [rows, cols], steps) = self.outputs(corner);
        let gaps = self.axes.map(|axis| axis.dilation);
        (0..rows * cols).map(move |at| {
            let (row, col) = (at / cols, at % cols);
            (
                Corner {
                    row: corner.row + row * gaps[0],
                    col: corner.col + col * gaps[1],
                    ..corner
                },
                first + row * steps[0] + col * steps[1],
            )
        })
    }

    /// Whether a window of the tile lies wholly in the padding.
    pub(super) fn has_empty_window(&self, corner: Corner) -> bool {
        let mut sides = self.axes.iter().zip([corner.row, corner.col]).zip(self.outputs(corner).1);
        sides.any(|((axis, first), len)| {
            first + 2 * axis.dilation < axis.pad_before
                || first + (len - 1) * axis.dilation >= axis.pad_before + axis.input
        })
    }

    fn counts(&self) -> [usize; 2] {
        self.axes.map(|Axis { output, dilation, .. }| {
            let period = self.side.saturating_mul(dilation);
            output / period * dilation + dilation.min(output % period)
        })
    }
}
