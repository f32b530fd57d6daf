//! Tensors whose rows differ in length.

use std::ops::Range;

use crate::error::malformed;
use crate::{Appender, DType, Memory, Result, Shape, SparseTensor, Tensor};

/// Values laid end to end, and for each ragged dimension the places where its rows start.
///
/// Row `i` of a level holds the items `splits[i]..splits[i + 1]`. These are rows of the next level,
/// or at the last level positions along the values' first axis. Further axes of the values are
/// ordinary dimensions. Clones share their elements.
///
/// ```
/// use inferry_tensor::{Memory, RaggedTensor, Tensor};
///
/// let memory = Memory::default();
/// let rows = [Tensor::vector([1i32, 2]), Tensor::vector([3i32])];
/// let ragged = RaggedTensor::from_rows(&rows, &memory)?;
/// assert_eq!(ragged.splits(0), [0, 2, 3]);
/// let padded = ragged.to_dense(ragged.bounding_shape(), &Tensor::scalar(0i32), &memory)?;
/// assert_eq!(padded, Tensor::from_vec([2, 2], vec![1i32, 2, 3, 0])?);
/// # Ok::<(), inferry_tensor::TensorError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RaggedTensor {
    values: Tensor,
    splits: Vec<Tensor>,
}

impl RaggedTensor {
    /// Joins `values` and one or more int64 vectors of row splits, outermost first.
    ///
    /// Each must start at 0, never decrease, and end at the number of items that it divides.
    pub fn new(values: Tensor, splits: impl IntoIterator<Item = Tensor>) -> Result<Self> {
        let splits: Vec<Tensor> = splits.into_iter().collect();
        let (Some(&(mut items)), false) = (values.shape().first(), splits.is_empty()) else {
            return Err(malformed!(
                "a ragged tensor needs row splits and values of rank 1 or more"
            ));
        };
        for level in splits.iter().rev() {
            let all = level.as_slice::<i64>()?;
            let (1, Some(first), Some(last)) = (level.rank(), all.first(), all.last()) else {
                let shape = level.shape();
                return Err(malformed!("row splits must be a non-empty vector, found {shape:?}"));
            };
            if (*first, *last) != (0, items as i64) {
                return Err(malformed!(
                    "row splits run from {first} to {last}, expected from 0 to {items}"
                ));
            }
            if let Some(pair) = all.windows(2).find(|pair| pair[0] > pair[1]) {
                return Err(malformed!("row splits must not decrease, found {pair:?}"));
            }
            items = all.len() - 1;
        }
        Ok(RaggedTensor { values, splits })
    }

    /// Copies one or more rows, which may differ only in their first dimension.
    pub fn from_rows(rows: &[Tensor], memory: &Memory) -> Result<Self> {
        let Some(first) = rows.first().filter(|first| first.rank() > 0) else {
            return Err(malformed!("expected one or more rows of rank 1 or more"));
        };
        let (mut shape, mut splits) = (Shape::from_slice(first.shape()), vec![0i64]);
        shape[0] = 0;
        for row in rows {
            if row.shape().get(1..) != Some(&shape[1..]) {
                let (a, b) = (first.shape(), row.shape());
                return Err(malformed!(
                    "rows of shapes {a:?} and {b:?} differ past the first axis"
                ));
            }
            shape[0] = shape[0].saturating_add(row.shape()[0]);
            splits.push(shape[0] as i64);
        }
        let mut values = Appender::new(memory, first.dtype(), shape)?;
        rows.iter().try_for_each(|row| values.append(row, 0..row.len()))?;
        Ok(RaggedTensor { values: values.finish()?, splits: vec![Tensor::vector(splits)] })
    }

    /// All the values, end to end along the first axis.
    pub fn values(&self) -> &Tensor {
        &self.values
    }

    /// The int64 row splits of each level, outermost first.
    pub fn nested_splits(&self) -> &[Tensor] {
        &self.splits
    }

    /// The row splits of one level. Panics unless `level` is below the [`ragged_rank`](Self::ragged_rank).
    pub fn splits(&self, level: usize) -> &[i64] {
        self.splits[level].as_slice().expect("splits were checked to be int64")
    }

    /// The type of the values.
    pub fn dtype(&self) -> DType {
        self.values.dtype()
    }

    /// The number of ragged dimensions.
    pub fn ragged_rank(&self) -> usize {
        self.splits.len()
    }

    /// The number of dimensions, ragged or not.
    pub fn rank(&self) -> usize {
        self.ragged_rank() + self.values.rank()
    }

    /// The size of the outermost dimension.
    pub fn row_count(&self) -> usize {
        self.splits[0].len() - 1
    }

    /// The items that each row of a level holds. Panics where [`splits`](Self::splits) does.
    pub fn row_ranges(&self, level: usize) -> impl ExactSizeIterator<Item = Range<usize>> + Clone {
        self.splits(level).windows(2).map(|pair| pair[0] as usize..pair[1] as usize)
    }

    /// The rows of the innermost level. Only strings are copied.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = Tensor> {
        self.row_ranges(self.ragged_rank() - 1).map(|row| {
            let part = self.values.part(row.start * self.item_len(), self.values_shape(row.len()));
            part.expect("splits were checked to lie inside the values")
        })
    }

    /// The smallest dense shape that holds every row.
    pub fn bounding_shape(&self) -> Shape {
        let longest = |level| self.row_ranges(level).map(|row| row.len()).max().unwrap_or(0);
        let mut shape = Shape::from_slice(&[self.row_count()]);
        shape.extend((0..self.ragged_rank()).map(longest));
        shape.extend_from_slice(self.item_shape());
        shape
    }

    /// The outermost rows with these numbers, in that order.
    pub fn gather(&self, rows: &[i64], memory: &Memory) -> Result<Self> {
        let count = self.row_count();
        if let Some(row) = rows.iter().find(|&&row| row as u64 >= count as u64) {
            return Err(malformed!("row {row} is out of range for {count} rows"));
        }
        memory.check(rows.len(), size_of::<Range<usize>>())?;
        let mut runs: Vec<_> = rows.iter().map(|&row| row as usize..row as usize + 1).collect();
        let (mut items, mut splits) = (rows.len(), Vec::new());
        for level in 0..self.ragged_rank() {
            let (from, mut written, mut total) = (self.splits(level), 1, 0i64);
            splits.push(memory.build([items.saturating_add(1)], |out: &mut [i64]| {
                out[0] = 0;
                for run in &mut runs {
                    let (start, end) = (from[run.start], from[run.end]);
                    for (slot, split) in out[written..].iter_mut().zip(&from[1..][run.clone()]) {
                        *slot = total.saturating_add(split - start);
                    }
                    (written, total) = (written + run.len(), total.saturating_add(end - start));
                    *run = start as usize..end as usize;
                }
            })?);
            items = total as usize;
        }
        let mut values = Appender::new(memory, self.dtype(), self.values_shape(items))?;
        runs.into_iter().try_for_each(|run| self.append_items(&mut values, run))?;
        Ok(RaggedTensor { values: values.finish()?, splits })
    }

    /// A dense tensor of `shape`, in which longer rows are cut and shorter ones padded with `fill`.
    ///
    /// `shape` must end with the values' own inner dimensions. `fill` has one element, or those
    /// dimensions.
    pub fn to_dense(
        &self,
        shape: impl AsRef<[usize]>,
        fill: &Tensor,
        memory: &Memory,
    ) -> Result<Tensor> {
        let (shape, item) = (shape.as_ref(), self.item_shape());
        if shape.len() != self.rank() || !shape.ends_with(item) {
            let own = self.bounding_shape();
            return Err(malformed!("a ragged tensor within {own:?} cannot take shape {shape:?}"));
        }
        if fill.len() != 1 && fill.shape() != item {
            let found = fill.shape();
            return Err(malformed!("the fill has shape {found:?}, expected [] or {item:?}"));
        }
        let mut out = Appender::new(memory, self.dtype(), shape)?;
        if shape.contains(&0) {
            return out.finish();
        }
        // Each open row: the items still to write, and the elements of padding that follow them.
        let open = |level: usize, items: Range<usize>| {
            let kept = items.len().min(shape[level]);
            let padding = (shape[level] - kept) * shape[level + 1..].iter().product::<usize>();
            (items.start..items.start + kept, padding)
        };
        let mut stack = vec![open(0, 0..self.row_count())];
        while let Some((mut items, padding)) = stack.pop() {
            let level = stack.len();
            if level == self.ragged_rank() {
                self.append_items(&mut out, items)?;
            } else if let Some(row) = items.next() {
                let splits = self.splits(level);
                let inner = open(level + 1, splits[row] as usize..splits[row + 1] as usize);
                stack.extend([(items, padding), inner]);
                continue;
            }
            out.append_repeated(fill, 0..fill.len(), padding / fill.len())?;
        }
        out.finish()
    }

    /// Every element as an entry, in order, within the [`bounding_shape`](Self::bounding_shape).
    pub fn to_sparse(&self, memory: &Memory) -> Result<SparseTensor> {
        let (len, rank, last) = (self.values.len(), self.rank(), self.ragged_rank() - 1);
        let (item, item_len) = (self.item_shape(), self.item_len());
        let indices = memory.build([len, rank], |out: &mut [i64]| {
            // The row of each level that holds the current innermost row.
            let (mut path, mut index) = (vec![0; last + 1], vec![0i64; rank]);
            for (row, items) in self.row_ranges(last).enumerate() {
                path[last] = row;
                for level in (0..last).rev() {
                    let (splits, child) = (self.splits(level), path[level + 1] as i64);
                    while splits[path[level] + 1] <= child {
                        path[level] += 1;
                    }
                    index[level + 1] = child - splits[path[level]];
                }
                (index[0], index[last + 1]) = (path[0] as i64, 0);
                let out = &mut out[items.start * item_len * rank..items.end * item_len * rank];
                if rank == 2 {
                    let pairs = out.as_chunks_mut::<2>().0.iter_mut();
                    pairs.zip(0..).for_each(|(pair, column)| *pair = [row as i64, column]);
                    continue;
                }
                for slot in out.chunks_exact_mut(rank) {
                    slot.copy_from_slice(&index);
                    advance(&mut index[last + 1..], item);
                }
            }
        })?;
        SparseTensor::new(indices, self.values.reshape([len])?, self.bounding_shape())
    }

    fn item_shape(&self) -> &[usize] {
        &self.values.shape()[1..]
    }

    fn item_len(&self) -> usize {
        self.item_shape().iter().product()
    }

    fn values_shape(&self, items: usize) -> Shape {
        let mut shape = Shape::from_slice(self.values.shape());
        shape[0] = items;
        shape
    }

    fn append_items(&self, out: &mut Appender, items: Range<usize>) -> Result<()> {
        let len = self.item_len();
        out.append(&self.values, items.start * len..items.end * len)
    }
}

/// Steps to the next index in row-major order. The first axis has no end; `sizes` are the others'.
fn advance(index: &mut [i64], sizes: &[usize]) {
    for (at, &size) in index[1..].iter_mut().zip(sizes).rev() {
        *at += 1;
        if *at < size as i64 {
            return;
        }
        *at = 0;
    }
    index[0] += 1;
}
