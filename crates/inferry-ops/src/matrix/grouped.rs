//! GroupedMatMul, which multiplies each row by the matrices that are chosen for it.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Element, Tensor};

use super::{Matrices, multiply};
use crate::error::{ensure, invalid};
use crate::numeric::{self, Types};
use crate::{Call, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        "GroupedMatMul(input, weights, group_indices, bias?) -> (output) {transB: int = 0}",
        infer,
        eval,
    );
}

fn infer(site: &Site) -> Fact {
    let dims = || -> Option<Vec<Dim>> {
        let columns = site.shape(1)?.get(if site.attr("transB") { 1 } else { 2 })?;
        Some(site.shape(2)?.iter().chain([columns]).cloned().collect())
    };
    site.shaped(Some(dims().unwrap_or_else(|| args::unknown_dims(3))))
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let dtype = Types::Floats.check(call, 0)?;
    call.tensor(1)?.expect(dtype)?;
    let result = match numeric::widened(dtype) {
        DType::F32 => products::<f32>(call)?,
        _ => products::<f64>(call)?,
    };
    numeric::convert(call, result, dtype)
}

/// Gathers the rows of each group, so that a group's matrix takes part in one product.
fn products<T: Element + std::ops::Add<Output = T>>(call: &Call) -> Result<Tensor> {
    let (memory, transposed) = (call.memory(), call.attr::<bool>("transB"));
    let (input, weights, indices) = (call.tensor(0)?, call.tensor(1)?, call.indices(2)?);
    let shapes = (input.shape(), weights.shape(), indices.shape());
    let misfit = || invalid!("expected shapes [M, K], [G, K, N] and [M, S], found {shapes:?}");
    let (&[rows, inner], &[groups, height, width], &[index_rows, choices]) = shapes else {
        return Err(misfit());
    };
    let (depth, columns) = if transposed { (width, height) } else { (height, width) };
    if depth != inner || index_rows != rows {
        return Err(misfit());
    }
    let bias = call.optional(3)?.map(|bias| bias.cast(T::DTYPE, memory)).transpose()?;
    if let Some(found) = bias.as_ref().map(Tensor::shape) {
        ensure!(found == [groups, columns], "the bias is {found:?}, not [{groups}, {columns}]");
    }
    let indices = indices.as_slice::<i64>()?;
    for &index in indices {
        let is_known = usize::try_from(index).is_ok_and(|index| index < groups);
        ensure!(is_known, "group index {index} is out of range for {groups} groups");
    }

    let mut result = memory.uninit(T::DTYPE, [rows, choices, columns])?;
    let out = result.as_mut_slice::<T>()?;
    let input = input.cast(T::DTYPE, memory)?;
    let input = input.as_slice::<T>()?;
    memory.check(indices.len(), size_of::<usize>())?;
    let mut slots: Vec<usize> = (0..indices.len()).collect();
    slots.sort_by_key(|&slot| indices[slot]);
    for members in slots.chunk_by(|&a, &b| indices[a] == indices[b]) {
        let group = indices[members[0]] as usize;
        let gathered = memory.build([members.len(), inner], |gathered: &mut [T]| {
            for (row, slot) in gathered.chunks_mut(inner.max(1)).zip(members) {
                row.copy_from_slice(&input[slot / choices * inner..][..inner]);
            }
        })?;
        let matrix =
            weights.part(group * height * width, [height, width])?.cast(T::DTYPE, memory)?;
        let left = Matrices { tensor: &gathered, transposed: false };
        let product = multiply(call, left, Matrices { tensor: &matrix, transposed })?;
        for (row, slot) in product.as_slice::<T>()?.chunks(columns.max(1)).zip(members) {
            let out = &mut out[slot * columns..][..columns];
            out.copy_from_slice(row);
            if let Some(bias) = &bias {
                let bias = &bias.as_slice::<T>()?[group * columns..];
                out.iter_mut().zip(bias).for_each(|(sum, bias)| *sum = *sum + *bias);
            }
        }
    }
    Ok(result.finish())
}
