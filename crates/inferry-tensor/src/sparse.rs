//! Tensors that store only some of their elements.

use crate::error::malformed;
use crate::{
    Appender, DType, Memory, Result, Shape, Tensor, TensorError, element_count, row_major_strides,
};

/// A tensor in coordinate form: a list of entries, each an index and a value.
///
/// Every index lies inside the shape. Entries may come in any order, and may repeat an index.
/// The shape may be far larger than any dense tensor could be. Clones share their entries.
///
/// ```
/// use inferry_tensor::{Memory, SparseTensor, Tensor};
///
/// let indices = Tensor::from_vec([2, 2], vec![1i64, 0, 0, 1])?;
/// let sparse = SparseTensor::new(indices, Tensor::from_strings(["b", "a"]), [2, 2])?;
/// let dense = sparse.to_dense(&Tensor::scalar_string("-"), &Memory::default())?;
/// assert_eq!(dense, Tensor::from_strings(["-", "a", "b", "-"]).reshape([2, 2])?);
/// # Ok::<(), inferry_tensor::TensorError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SparseTensor {
    indices: Tensor,
    values: Tensor,
    shape: Shape,
}

impl SparseTensor {
    /// Joins int64 `indices` of shape `[entries, rank]` and `values` of shape `[entries]`.
    pub fn new(indices: Tensor, values: Tensor, shape: impl AsRef<[usize]>) -> Result<Self> {
        let shape = Shape::from_slice(shape.as_ref());
        if values.rank() != 1 {
            return Err(TensorError::Rank { expected: 1, shape: values.shape().into() });
        }
        let expected = [values.len(), shape.len()];
        if indices.shape() != expected {
            let found = indices.shape();
            return Err(malformed!("sparse indices have shape {found:?}, expected {expected:?}"));
        }
        if shape.iter().any(|&size| i64::try_from(size).is_err()) {
            return Err(TensorError::TooLarge(shape));
        }
        if let Some(index) = first_outside(indices.as_slice()?, &shape) {
            return Err(malformed!("sparse index {index:?} is outside the shape {shape:?}"));
        }
        Ok(SparseTensor { indices, values, shape })
    }

    /// The elements of `dense` that have a bit set, or the strings that are not empty, in order.
    pub fn from_dense(dense: &Tensor, memory: &Memory) -> Result<Self> {
        memory.check(dense.len(), size_of::<usize>())?;
        let all = 0..dense.len();
        let kept: Vec<usize> = if let Ok(strings) = dense.as_strings() {
            all.filter(|&at| !strings[at].is_empty()).collect()
        } else {
            let (bytes, size) = (dense.as_bytes()?, dense.dtype().size());
            all.filter(|at| bytes[at * size..][..size].iter().any(|&byte| byte != 0)).collect()
        };
        let indices = unravel(kept.iter().copied(), dense.shape(), memory)?;
        let values = pick(dense, &kept, 1, &[kept.len()], memory)?;
        Ok(SparseTensor { indices, values, shape: dense.shape().into() })
    }

    /// The int64 indices, of shape `[entries, rank]`.
    pub fn indices(&self) -> &Tensor {
        &self.indices
    }

    /// The values, of shape `[entries]`.
    pub fn values(&self) -> &Tensor {
        &self.values
    }

    /// The shape of the dense tensor that this one stands for.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The type of the values.
    pub fn dtype(&self) -> DType {
        self.values.dtype()
    }

    /// The number of dimensions.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of stored entries.
    pub fn entry_count(&self) -> usize {
        self.values.len()
    }

    /// The index of each entry.
    pub fn coordinates(&self) -> impl ExactSizeIterator<Item = &[i64]> + Clone {
        let (all, rank) = (self.flat_indices(), self.rank());
        (0..self.entry_count()).map(move |entry| &all[entry * rank..][..rank])
    }

    /// Whether the entries are in row-major order, with no index repeated.
    pub fn is_canonical(&self) -> bool {
        self.coordinates().is_sorted_by(|a, b| a < b)
    }

    /// The same entries in row-major order. Those that share an index keep their order.
    pub fn reorder(&self, memory: &Memory) -> Result<Self> {
        if self.coordinates().is_sorted() {
            return Ok(self.clone());
        }
        let (all, rank) = (self.flat_indices(), self.rank());
        memory.check(self.entry_count(), 2 * size_of::<usize>())?;
        let mut order: Vec<usize> = (0..self.entry_count()).collect();
        order.sort_by_key(|entry| &all[entry * rank..][..rank]);
        self.select(&order, memory)
    }

    /// The entries at these positions in the list, in that order.
    pub fn select(&self, entries: &[usize], memory: &Memory) -> Result<Self> {
        let (count, rank) = (self.entry_count(), self.rank());
        if let Some(entry) = entries.iter().find(|&&entry| entry >= count) {
            return Err(malformed!("there is no entry {entry} among {count}"));
        }
        Ok(SparseTensor {
            indices: pick(&self.indices, entries, rank, &[entries.len(), rank], memory)?,
            values: pick(&self.values, entries, 1, &[entries.len()], memory)?,
            shape: self.shape.clone(),
        })
    }

    /// The same entries, at the places they take when the dense tensor is reshaped.
    pub fn reshape(&self, shape: impl AsRef<[usize]>, memory: &Memory) -> Result<Self> {
        let shape = Shape::from_slice(shape.as_ref());
        if shape == self.shape {
            return Ok(self.clone());
        }
        let found = dense_size(&self.shape)?;
        if dense_size(&shape)? != found {
            return Err(TensorError::Length { shape, found });
        }
        let indices = unravel(self.positions(), &shape, memory)?;
        Ok(SparseTensor { indices, values: self.values.clone(), shape })
    }

    /// The dense form, with zeros or empty strings where there is no entry.
    pub fn densified(&self, memory: &Memory) -> Result<Tensor> {
        let mut zero = Appender::new(memory, self.dtype(), [1])?;
        zero.append_zeros(1)?;
        self.to_dense(&zero.finish()?, memory)
    }

    /// The dense tensor, with the one element of `fill` wherever there is no entry.
    /// Of entries that share an index, the last counts.
    pub fn to_dense(&self, fill: &Tensor, memory: &Memory) -> Result<Tensor> {
        let (fill, len) = (fill.reshape([])?, element_count(&self.shape)?);
        let mut out = Appender::new(memory, self.dtype(), &self.shape)?;
        if self.dtype() == DType::String {
            // Strings can only be written from front to back.
            let sorted = self.reorder(memory)?;
            let (mut positions, mut written) = (sorted.positions().enumerate().peekable(), 0);
            while let Some((entry, at)) = positions.next() {
                if positions.peek().is_none_or(|(_, next)| *next != at) {
                    out.append_repeated(&fill, 0..1, at - written)?;
                    out.append(&sorted.values, entry..entry + 1)?;
                    written = at + 1;
                }
            }
            out.append_repeated(&fill, 0..1, len - written)?;
            return out.finish();
        }
        out.append_repeated(&fill, 0..1, len)?;
        let (mut dense, size) = (memory.make_mut(out.finish()?)?, self.dtype().size());
        let bytes = dense.as_bytes_mut();
        for (at, value) in self.positions().zip(self.values.as_bytes()?.chunks_exact(size)) {
            copy_short(&mut bytes[at * size..][..size], value);
        }
        Ok(dense.finish())
    }

    fn flat_indices(&self) -> &[i64] {
        self.indices.as_slice().expect("indices were checked to be int64")
    }

    /// Each entry's row-major position. The dense size must not overflow.
    fn positions(&self) -> impl ExactSizeIterator<Item = usize> {
        let strides = row_major_strides(&self.shape);
        self.coordinates().map(move |index| {
            index.iter().zip(&strides).map(|(&at, stride)| at as usize * stride).sum()
        })
    }
}

fn first_outside<'a>(indices: &'a [i64], shape: &[usize]) -> Option<&'a [i64]> {
    // A negative index turns into one above any size.
    let outside = |at: i64, size: usize| at as u64 >= size as u64;
    if let [rows, columns] = *shape {
        let mut pairs = indices.as_chunks::<2>().0.iter();
        return Some(pairs.find(|[row, column]| outside(*row, rows) | outside(*column, columns))?);
    }
    let mut indices = indices.chunks_exact(shape.len().max(1));
    indices.find(|index| index.iter().zip(shape).any(|(&at, &size)| outside(at, size)))
}

/// The number of dense elements. It must fit an index, but need not fit in memory.
fn dense_size(shape: &[usize]) -> Result<usize> {
    match shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size.max(1))) {
        Some(bound) if i64::try_from(bound).is_ok() => Ok(shape.iter().product()),
        _ => Err(TensorError::TooLarge(shape.into())),
    }
}

/// The indices of these row-major positions, which all lie inside `shape`.
fn unravel(
    positions: impl ExactSizeIterator<Item = usize>,
    shape: &[usize],
    memory: &Memory,
) -> Result<Tensor> {
    memory.build([positions.len(), shape.len()], |out: &mut [i64]| {
        let Some((&width, outer)) = shape.split_last() else { return };
        let (mut row, mut row_start) = (vec![0; outer.len()], 0);
        for (index, at) in out.chunks_exact_mut(shape.len()).zip(positions) {
            // Neighbouring entries mostly share a row, and then nothing needs dividing.
            if at.wrapping_sub(row_start) >= width {
                let mut rest = at / width;
                row_start = rest * width;
                for (slot, &size) in row.iter_mut().zip(outer).rev() {
                    (*slot, rest) = ((rest % size) as i64, rest / size);
                }
            }
            match (index, &row[..]) {
                ([first, column], [row]) => (*first, *column) = (*row, (at - row_start) as i64),
                (index, row) => {
                    index[..row.len()].copy_from_slice(row);
                    index[row.len()] = (at - row_start) as i64;
                }
            }
        }
    })
}

/// A tensor of `shape` made of the chosen runs of `source`, each of `run` elements.
fn pick(
    source: &Tensor,
    chosen: &[usize],
    run: usize,
    shape: &[usize],
    memory: &Memory,
) -> Result<Tensor> {
    let len = run * source.dtype().size();
    if len == 0 {
        let mut out = Appender::new(memory, source.dtype(), shape)?;
        chosen.iter().try_for_each(|at| out.append(source, at * run..(at + 1) * run))?;
        return out.finish();
    }
    let (mut out, bytes) = (memory.uninit(source.dtype(), shape)?, source.as_bytes()?);
    for (slot, at) in out.as_bytes_mut().chunks_exact_mut(len).zip(chosen) {
        copy_short(slot, &bytes[at * len..][..len]);
    }
    Ok(out.finish())
}

/// A length that the compiler knows turns a call to memcpy into one move.
#[inline(always)]
fn copy_short(to: &mut [u8], from: &[u8]) {
    match from.len() {
        4 => to[..4].copy_from_slice(&from[..4]),
        8 => to[..8].copy_from_slice(&from[..8]),
        16 => to[..16].copy_from_slice(&from[..16]),
        _ => to.copy_from_slice(from),
    }
}
