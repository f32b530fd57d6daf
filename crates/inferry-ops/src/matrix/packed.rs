//! Weights that are packed once, in the format that they were stored in.
//!
//! The packing ops have constant inputs, so folding runs them at load and drops the originals.

use bytemuck::Pod;
use inferry_ir::Fact;
use inferry_kernels::ThreadPool;
use inferry_kernels::gemm::{
    Blocks, CompactRef, Format, MatRef, PackedRef, Weights, pack, pack_halves, packed_len,
};
use inferry_tensor::{DType, Element, Tensor, TensorMut};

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
    let (mut tensor, memory, pool) = (call.take(0)?, call.memory(), call.pool());
    let &[rows, columns] = tensor.shape() else {
        return Err(invalid!("expected a matrix, found shape {:?}", tensor.shape()));
    };
    let (is_half, transposed) =
        (matches!(tensor.dtype(), DType::F16 | DType::BF16), call.attr("transposed"));
    let (k, n) = if transposed { (columns, rows) } else { (rows, columns) };
    let len = if is_half { Format::Float16.packed_len(k, n) } else { packed_len(k, n) };
    if !is_half {
        tensor.expect(DType::F32)?;
    }
    // Without padding, each panel takes just the bytes of the stored rows that it is made of.
    if transposed && len > 0 && len == tensor.as_bytes()?.len() / size_of::<u32>() {
        match tensor.try_into_mut() {
            Ok(owned) if is_half => return pack_in_place(pool, owned, k, pack_halves),
            Ok(owned) => return pack_in_place(pool, owned, k, pack),
            Err(shared) => tensor = shared,
        }
    }
    fn view<T>(values: &[T], [rows, columns]: [usize; 2], transposed: bool) -> MatRef<'_, T> {
        let stored = MatRef::row_major(values, rows, columns);
        if transposed { stored.transposed() } else { stored }
    }
    if is_half {
        let matrix = view(bytemuck::cast_slice(tensor.as_bytes()?), [rows, columns], transposed);
        return Ok(memory.for_weights().build([len], |out| pack_halves(pool, matrix, out))?);
    }
    let matrix = view(tensor.as_slice()?, [rows, columns], transposed);
    Ok(memory.build([len], |out| pack(pool, matrix, out))?)
}

/// Packs a transposed matrix whose rows have `inner` values over itself, a band of rows at a time.
fn pack_in_place<T: Pod, W: Element + Pod>(
    pool: &ThreadPool,
    matrix: TensorMut,
    inner: usize,
    pack: fn(&ThreadPool, MatRef<'_, T>, &mut [W]),
) -> Result<Tensor> {
    /// Whole panels.
    const BAND_ROWS: usize = 64;
    let (mut packed, this_thread) = (matrix.into_vector_of::<W>(), ThreadPool::serial());
    let band_len = BAND_ROWS * inner * size_of::<T>() / size_of::<W>();
    pool.for_each_chunk(packed.as_mut_slice::<W>()?, band_len, |_, band| {
        let stored: Vec<T> = bytemuck::cast_slice(band).to_vec();
        pack(
            &this_thread,
            MatRef::row_major(&stored, stored.len() / inner, inner).transposed(),
            band,
        );
    });
    Ok(packed.finish())
}

/// The blocks that the attributes `bits` and `block_size` describe, without zero points.
pub(super) fn blocks(attrs: Attributes) -> Result<Blocks> {
    let [bits, size] = ["bits", "block_size"].map(|name| attrs.get::<i64>(name));
    let blocks = Blocks::new(bits.try_into().unwrap_or(0), size.try_into().unwrap_or(0));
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
        "blocks" => {
            let blocks = Blocks {
                has_zero_points: attrs.get("has_zero_points"),
                has_half_scales: attrs.get("has_half_scales"),
                rounds_activations: attrs.get("rounds_activations"),
                ..blocks(attrs)?
            };
            ensure!(blocks.is_valid(), "blocks with zero points cannot have half scales");
            Some(Format::Blocks(blocks))
        }
        other => return Err(invalid!("{other:?} is not a format of weights")),
    };
    let len = format.map_or(packed_len(inner, columns), |format| format.packed_len(inner, columns));
    ensure!(packed.len() == len, "the weights are not a packed {inner} x {columns} matrix");
    Ok(match format {
        None => PackedRef::new(packed.as_slice()?, inner, columns).into(),
        Some(format) => CompactRef::new(packed.as_slice()?, format, inner, columns).into(),
    })
}
