//! Ops on a sparse tensor that is one value: Densify, Sparsify, and a product.
//!
//! All also take a dense tensor in its place, because callers may feed either.

use inferry_ir::{Fact, Value, ValueType};
use inferry_tensor::{Shape, SparseTensor, Tensor};

use crate::error::{ensure, unsupported};
use crate::layout::View;
use crate::matrix::{Matrices, batch_offset, infer_matmul, multiply};
use crate::numeric::{Number, check_broadcasts_to, convert, widened, with_number};
use crate::{Call, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    ops.add("Densify(input) -> (output)", |site| dense_fact(site.input(0)), |call| dense(call, 0));
    ops.add("Sparsify(input) -> (output)", infer_sparsify, |call| match call.value(0)? {
        Value::Sparse(_) => call.take_value(0),
        _ => Ok(SparseTensor::from_dense(call.tensor(0)?, call.memory())?.into()),
    });
    // MatMul's shapes, with Gemm's attributes and addend. An element with no entry adds nothing
    // to a sum, even against an infinity.
    ops.add(
        "SparseMatMul(A, B, C?) -> (Y) \
         {alpha: float = 1.0, beta: float = 1.0, transA: int = 0, transB: int = 0}",
        infer_product,
        product,
    );
}

fn dense_fact(fact: &Fact) -> Fact {
    match fact.value_type() {
        ValueType::Sparse { dtype, shape } => Fact::partial(*dtype, shape.clone()),
        _ => fact.clone(),
    }
}

fn infer_sparsify(site: &Site) -> Fact {
    let dense = dense_fact(site.input(0));
    ValueType::Sparse { dtype: dense.dtype(), shape: dense.shape().map(Vec::from) }.into()
}

fn dense(call: &Call, index: usize) -> Result<Tensor> {
    let Value::Sparse(sparse) = call.value(index)? else { return call.tensor(index).cloned() };
    Ok(sparse.densified(call.memory())?)
}

fn infer_product(site: &Site) -> Fact {
    let [a, b] = [(0, "transA"), (1, "transB")].map(|(index, transposed)| {
        let fact = dense_fact(site.input(index));
        let mut dims = fact.shape().map(Vec::from);
        if let (Some([.., rows, columns]), true) = (dims.as_deref_mut(), site.attr(transposed)) {
            std::mem::swap(rows, columns);
        }
        Fact::partial(fact.dtype(), dims)
    });
    infer_matmul(&Site { attrs: site.attrs, inputs: &[Some(&a), Some(&b)], wanted: &[true] })
}

/// One side of a product, as a batch of matrices.
struct Side {
    /// A vector has gained an axis here, which leaves the result again.
    shape: Shape,
    is_vector: bool,
    transposed: bool,
}

impl Side {
    fn of(call: &Call, index: usize) -> Result<Side> {
        let (dtype, shape) = match call.value(index)? {
            Value::Sparse(sparse) => (sparse.dtype(), sparse.shape()),
            _ => call.tensor(index).map(|dense| (dense.dtype(), dense.shape()))?,
        };
        ensure!(
            dtype.is_float() || dtype.is_integer(),
            "{} must hold integers or floats, found {dtype}",
            call.name(index)
        );
        let mut shape = Shape::from_slice(shape);
        ensure!(!shape.is_empty(), "{} is a scalar, which cannot be multiplied", call.name(index));
        let is_vector = shape.len() == 1;
        if is_vector {
            shape.insert(index, 1);
        }
        Ok(Side {
            shape,
            is_vector,
            transposed: !is_vector && call.attr(["transA", "transB"][index]),
        })
    }

    fn batch(&self) -> &[usize] {
        &self.shape[..self.shape.len() - 2]
    }

    /// The rows and columns, after any transposition.
    fn matrix(&self) -> [usize; 2] {
        let stored = &self.shape[self.shape.len() - 2..];
        [stored[usize::from(self.transposed)], stored[usize::from(!self.transposed)]]
    }

    /// Which of its matrices serves the one at `position` in the result's `batch`.
    fn matrix_at(&self, position: usize, batch: &[usize]) -> usize {
        batch_offset(position, batch, &args::broadcast_strides(self.batch(), batch.len()))
    }
}

fn product(call: &mut Call) -> Result<Tensor> {
    let sides = [Side::of(call, 0)?, Side::of(call, 1)?];
    let ([rows, depth], [other_depth, columns]) = (sides[0].matrix(), sides[1].matrix());
    ensure!(depth == other_depth, "the inner dimensions differ: {depth} and {other_depth}");
    let batch = args::broadcast_shape(sides[0].batch(), sides[1].batch())?;
    let (dtype, sums) = match (call.value(0)?, call.value(1)?) {
        (Value::Sparse(a), _) => (a.dtype(), sparse_product(call, a, 0, &sides, &batch)?),
        (_, Value::Sparse(b)) => (b.dtype(), sparse_product(call, b, 1, &sides, &batch)?),
        _ => {
            let a = call.tensor(0)?.reshape(&sides[0].shape)?;
            let b = call.tensor(1)?.reshape(&sides[1].shape)?;
            let left = Matrices { tensor: &a, transposed: sides[0].transposed };
            let right = Matrices { tensor: &b, transposed: sides[1].transposed };
            (a.dtype(), multiply(call, left, right)?)
        }
    };
    let kept = [rows, columns].into_iter().zip(&sides).filter(|(_, side)| !side.is_vector);
    let shape: Shape = batch.into_iter().chain(kept.map(|(size, _)| size)).collect();
    let result = scale_and_add(call, sums.reshape(shape)?.cast(widened(dtype), call.memory())?)?;
    convert(call, result, dtype)
}

/// The product in which the input at `index` is `sparse`.
fn sparse_product(
    call: &Call,
    sparse: &SparseTensor,
    index: usize,
    sides: &[Side; 2],
    batch: &[usize],
) -> Result<Tensor> {
    let (memory, side, other) = (call.memory(), &sides[index], &sides[1 - index]);
    let mut matrices = dense(call, 1 - index)?.reshape(&other.shape)?;
    matrices.expect(sparse.dtype())?;
    if other.transposed {
        let mut order: Shape = (0..matrices.rank()).collect();
        order[other.batch().len()..].reverse();
        matrices = View::of(&matrices).permuted(&order).to_tensor(call)?;
    }
    let (dtype, [rows, depth], [_, columns]) =
        (widened(sparse.dtype()), sides[0].matrix(), sides[1].matrix());
    let mut out = memory.zeroed(dtype, [batch, &[rows, columns]].concat())?;
    if out.shape().contains(&0) {
        return Ok(out.finish());
    }
    let count: usize = side.batch().iter().product();
    let stored = [&[count], &side.shape[side.batch().len()..]].concat();
    let sparse = sparse.reshape(stored, memory)?.reorder(memory)?;
    let places = sparse.indices().as_slice::<i64>()?.as_chunks::<3>().0;
    let (values, matrices) = (sparse.values().cast(dtype, memory)?, matrices.cast(dtype, memory)?);
    let (matrix_len, flip) =
        (other.matrix().iter().product::<usize>(), usize::from(side.transposed));
    with_number!(dtype, T => {
        let (values, matrices) = (values.as_slice::<T>()?, matrices.as_slice::<T>()?);
        for (position, out) in out.as_mut_slice::<T>()?.chunks_mut(rows * columns).enumerate() {
            let matrix = &matrices[other.matrix_at(position, batch) * matrix_len..][..matrix_len];
            let own = side.matrix_at(position, batch) as i64;
            let range = places.partition_point(|at| at[0] < own)..places.partition_point(|at| at[0] <= own);
            call.count_multiply_adds(range.len().saturating_mul([columns, rows][index]));
            // Of entries that share an index the last counts, as in the dense tensor.
            let entries = range.filter(|&at| places.get(at + 1) != Some(&places[at])).map(|at| {
                (places[at][1 + flip] as usize, places[at][2 - flip] as usize, values[at])
            });
            if index == 0 {
                for (row, inner, value) in entries {
                    let pairs = out[row * columns..][..columns].iter_mut().zip(&matrix[inner * columns..]);
                    pairs.for_each(|(sum, &x)| *sum = sum.add(value.multiply(x)));
                }
            } else {
                for (sums, row) in out.chunks_mut(columns).zip(matrix.chunks(depth.max(1))) {
                    for (inner, column, value) in entries.clone() {
                        sums[column] = sums[column].add(row[inner].multiply(value));
                    }
                }
            }
        }
    });
    Ok(out.finish())
}

/// `alpha * sums + beta * C`.
fn scale_and_add(call: &Call, sums: Tensor) -> Result<Tensor> {
    let (memory, dtype) = (call.memory(), sums.dtype());
    let factors: [f32; 2] = [call.attr("alpha"), call.attr("beta")];
    if factors[0] == 1.0 && !call.has(2) {
        return Ok(sums);
    }
    if dtype.is_integer() && factors.iter().any(|factor| factor.fract() != 0.0) {
        return Err(unsupported!("a sparse product of {dtype} needs a whole alpha and beta"));
    }
    let addend = call.optional(2)?.filter(|_| factors[1] != 0.0).map(|addend| {
        check_broadcasts_to(call, 2, sums.shape())?;
        View::broadcast(&addend.cast(dtype, memory)?, sums.shape()).to_tensor(call)
    });
    let (addend, factors) = (addend.transpose()?, Tensor::vector(factors).cast(dtype, memory)?);
    let mut out = memory.make_mut(sums)?;
    with_number!(dtype, T => {
        let (factors, out) = (factors.as_slice::<T>()?, out.as_mut_slice::<T>()?);
        out.iter_mut().for_each(|sum| *sum = sum.multiply(factors[0]));
        if let Some(addend) = &addend {
            let pairs = out.iter_mut().zip(addend.as_slice::<T>()?);
            pairs.for_each(|(sum, &x)| *sum = sum.add(x.multiply(factors[1])));
        }
    });
    Ok(out.finish())
}
