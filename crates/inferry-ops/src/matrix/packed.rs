//! Weights that are packed once, in the format that they were stored in.
//!
//! The packing ops have constant inputs, so folding runs them at load and drops the originals.

use inferry_ir::Fact;
use inferry_kernels::gemm::{
    Blocks, CompactRef, Format, MatRef, PackedRef, Weights, pack, pack_halves, packed_len,
};
use inferry_tensor::{DType, Tensor};

use crate::error::{ensure, invalid};
use crate::{Attributes, Call, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    ops.add("PackMatrix(matrix) -> (packed) {transposed: int = 0}", infer, pack_matrix);
}

fn infer(site: &Site) -> Fact {
    Fact::partial(
        site.dtype(0).map(|dtype| if dtype == DType::F32 { dtype } else { DType::U32 }),
        None,
    )
}

fn pack_matrix(call: &mut Call) -> Result<Tensor> {
    fn view<'a, T>(call: &Call, values: &'a [T], [rows, columns]: [usize; 2]) -> MatRef<'a, T> {
        let stored = MatRef::row_major(values, rows, columns);
        if call.attr("transposed") { stored.transposed() } else { stored }
    }
    let (tensor, memory, pool) = (call.tensor(0)?, call.memory(), call.pool());
    let Ok(shape) = tensor.shape().try_into() else {
        return Err(invalid!("expected a matrix, found shape {:?}", tensor.shape()));
    };
    if matches!(tensor.dtype(), DType::F16 | DType::BF16) {
        let matrix = view(call, bytemuck::cast_slice(tensor.as_bytes()?), shape);
        let len = Format::Float16.packed_len(matrix.rows(), matrix.cols());
        return Ok(memory.for_weights().build([len], |out| pack_halves(pool, matrix, out))?);
    }
    let matrix = view(call, tensor.as_slice()?, shape);
    Ok(memory.build([packed_len(matrix.rows(), matrix.cols())], |out| pack(pool, matrix, out))?)
}

/// The blocks that the attributes `bits` and `block_size` describe, without zero points.
pub(super) fn blocks(attrs: Attributes) -> Result<Blocks> {
    let [bits, size] = ["bits", "block_size"].map(|name| attrs.get::<i64>(name));
    let blocks = Blocks {
        bits: bits.try_into().unwrap_or(0),
        size: size.try_into().unwrap_or(0),
        has_zero_points: false,
        rounds_activations: false,
    };
    ensure!(
        blocks.is_valid(),
        "bits must be 2, 4 or 8, and block_size a power of two from 16 on; found {bits} and {size}"
    );
    Ok(blocks)
}

/// Views `packed` as `inner` x `columns` weights, in the format that a Linear's attributes give.
pub(crate) fn packed_weights<'a>(
    attrs: Attributes,
    packed: &'a Tensor,
    [inner, columns]: [usize; 2],
) -> Result<Weights<'a>> {
    let format = match attrs.get::<&str>("format") {
        "float32" => None,
        "float16" => Some(Format::Float16),
        "bfloat16" => Some(Format::BFloat16),
        "blocks" => Some(Format::Blocks(Blocks {
            has_zero_points: attrs.get("has_zero_points"),
            rounds_activations: attrs.get("rounds_activations"),
            ..blocks(attrs)?
        })),
        other => return Err(invalid!("{other:?} is not a format of weights")),
    };
    let len = format.map_or(packed_len(inner, columns), |format| format.packed_len(inner, columns));
    ensure!(packed.len() == len, "the weights are not a packed {inner} x {columns} matrix");
    Ok(match format {
        None => PackedRef::new(packed.as_slice()?, inner, columns).into(),
        Some(format) => CompactRef::new(packed.as_slice()?, format, inner, columns).into(),
    })
}
