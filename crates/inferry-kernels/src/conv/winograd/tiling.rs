//! Where the tiles lie in a batch of images.

use super::Tile;
use crate::window::{Axis, Windows};

/// Tiles in row-major order. Those at the right and at the bottom may reach beyond the output.
#[derive(Clone, Copy)]
pub(super) struct Tiling {
    batch: usize,
    axes: [Axis; 2],
    side: usize,
}

/// The image of a tile, and the row and column of its first output.
#[derive(Clone, Copy)]
pub(super) struct Corner {
    image: usize,
    row: usize,
    col: usize,
}

impl Tiling {
    /// None unless the windows are 3 x 3, with no gaps between their taps or their positions.
    pub(super) fn new(windows: &Windows, tile: Tile) -> Option<Tiling> {
        let axes: [Axis; 2] = windows.axes.as_slice().try_into().ok()?;
        let fits = axes.iter().all(|axis| (axis.kernel, axis.stride, axis.dilation) == (3, 1, 1));
        fits.then_some(Tiling { batch: windows.batch, axes, side: tile.side() })
    }

    pub(super) fn count(&self) -> usize {
        self.counts().into_iter().fold(self.batch, usize::saturating_mul)
    }

    pub(super) fn corner(&self, index: usize) -> Corner {
        let [down, across] = self.counts();
        let (line, col) = (index / across, index % across);
        Corner { image: line / down, row: line % down * self.side, col: col * self.side }
    }

    /// The input pixel at a position in a tile's patch, unless that is padding.
    #[inline(always)]
    pub(super) fn input_pixel(&self, corner: Corner, row: usize, col: usize) -> Option<usize> {
        let [down, across] = &self.axes;
        let row = (corner.row + row).wrapping_sub(down.pad_before);
        let col = (corner.col + col).wrapping_sub(across.pad_before);
        (row < down.input && col < across.input)
            .then(|| (corner.image * down.input + row) * across.input + col)
    }

    /// A tile's first output pixel, its rows and columns inside the output, and the pixels in a line.
    #[inline(always)]
    pub(super) fn outputs(&self, corner: Corner) -> (usize, [usize; 2], usize) {
        let ([down, across], Corner { image, row, col }) = (&self.axes, corner);
        let extent = [self.side.min(down.output - row), self.side.min(across.output - col)];
        ((image * down.output + row) * across.output + col, extent, across.output)
    }

    /// Each output of a tile: the corner of its window, and its pixel.
    pub(super) fn pixels(&self, corner: Corner) -> impl Iterator<Item = (Corner, usize)> + use<> {
        let (first, [rows, cols], line) = self.outputs(corner);
        (0..rows * cols).map(move |at| {
            let (row, col) = (at / cols, at % cols);
            (
                Corner { row: corner.row + row, col: corner.col + col, ..corner },
                first + row * line + col,
            )
        })
    }

    /// Whether a window of the tile lies wholly in the padding.
    pub(super) fn has_empty_window(&self, corner: Corner) -> bool {
        let mut sides = self.axes.iter().zip([corner.row, corner.col]).zip(self.outputs(corner).1);
        sides.any(|((axis, first), len)| {
            first + axis.kernel <= axis.pad_before || first + len > axis.pad_before + axis.input
        })
    }

    fn counts(&self) -> [usize; 2] {
        self.axes.map(|axis| axis.output.div_ceil(self.side))
    }
}
