//! A borrowed matrix with strides.

use std::ops::Range;

/// A view of a matrix whose element `(i, j)` is `data[i * row_stride + j * col_stride]`.
#[derive(Clone, Copy, Debug)]
pub struct MatRef<'a, T> {
    // Unsafe code relies on every element lying inside `data`, and on strides that fit `isize`.
    data: &'a [T],
    rows: usize,
    cols: usize,
    row_stride: usize,
    col_stride: usize,
}

impl<'a, T> MatRef<'a, T> {
    /// A matrix whose rows follow each other. Panics if `data` is too short.
    pub fn row_major(data: &'a [T], rows: usize, cols: usize) -> Self {
        Self::strided(data, rows, cols, cols, 1)
    }

    /// A matrix with any strides; zero repeats a row or column. Panics if `data` is too short.
    pub fn strided(
        data: &'a [T],
        rows: usize,
        cols: usize,
        row_stride: usize,
        col_stride: usize,
    ) -> Self {
        assert!(
            fits(&[rows, cols], &[row_stride, col_stride], data.len()),
            "a {rows} x {cols} matrix with strides ({row_stride}, {col_stride}) overruns {} values",
            data.len()
        );
        // A stride that is never taken may be anything; one keeps it small and on the fast paths.
        let taken = |len, stride| if len > 1 && rows > 0 && cols > 0 { stride } else { 1 };
        let (row_stride, col_stride) = (taken(rows, row_stride), taken(cols, col_stride));
        Self { data, rows, cols, row_stride, col_stride }
    }

    /// The same values with rows and columns exchanged.
    #[must_use]
    pub fn transposed(self) -> Self {
        let Self { data, rows, cols, row_stride, col_stride } = self;
        Self { data, rows: cols, cols: rows, row_stride: col_stride, col_stride: row_stride }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    pub fn cols(&self) -> usize {
        self.cols
    }

    pub(crate) fn row_stride(&self) -> usize {
        self.row_stride
    }

    pub(crate) fn col_stride(&self) -> usize {
        self.col_stride
    }

    /// The values from element `(row, col)` to the end of the data.
    pub(crate) fn tail(&self, row: usize, col: usize) -> &'a [T] {
        &self.data[row * self.row_stride + col * self.col_stride..]
    }

    pub(crate) fn as_ptr(&self) -> *const T {
        self.data.as_ptr()
    }

    pub(crate) fn slice(&self, rows: Range<usize>, cols: Range<usize>) -> Self {
        assert!(rows.end <= self.rows && cols.end <= self.cols);
        let empty = rows.is_empty() || cols.is_empty();
        let data = if empty { &[] } else { self.tail(rows.start, cols.start) };
        Self { data, rows: rows.len(), cols: cols.len(), ..*self }
    }
}

/// Whether every element of a strided array lies among `len` values.
pub(crate) fn fits(shape: &[usize], strides: &[usize], len: usize) -> bool {
    let reach = |last: usize, (&size, &stride): (&usize, &usize)| {
        last.checked_add((size - 1).checked_mul(stride)?)
    };
    shape.contains(&0) || shape.iter().zip(strides).try_fold(0, reach).is_some_and(|at| at < len)
}
