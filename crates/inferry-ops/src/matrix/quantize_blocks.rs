//! QuantizeBlocks: float weights as the inputs of a MatMulNBits.

use inferry_ir::Fact;
use inferry_kernels::gemm::Blocks;
use inferry_tensor::{DType, Tensor};

use super::packed;
use crate::error::{ensure, invalid};
use crate::{Call, Registry, Result};

/// Columns that are read together: a cache line of each row.
const BAND: usize = 16;

pub(super) fn register(ops: &mut Registry) {
    // A block's value of the largest magnitude gets code 0, the farthest from the zero point.
    ops.add(
        "QuantizeBlocks(matrix) -> (B, scales) {bits: int, block_size: int, transposed: int = 0}",
        |_| vec![Fact::partial(DType::U8, None), Fact::partial(DType::F32, None)],
        eval,
    );
}

fn eval(call: &mut Call) -> Result<Vec<Tensor>> {
    let (format, memory, pool) = (packed::blocks(call.attrs())?, call.memory(), call.pool());
    let matrix = call.tensor(0)?.cast(DType::F32, memory)?;
    let &[rows @ (1..), columns @ (1..)] = matrix.shape() else {
        return Err(invalid!("expected a matrix with elements, found shape {:?}", matrix.shape()));
    };
    let values = matrix.as_slice::<f32>()?;
    ensure!(
        values.iter().all(|value| value.is_finite()),
        "cannot quantise weights that are not finite"
    );
    let (k, n, strides) = if call.attr("transposed") {
        (columns, rows, [1, columns])
    } else {
        (rows, columns, [columns, 1])
    };
    let (per_column, bytes) = (k.div_ceil(format.size), format.size / 8 * format.bits);
    let height = k.next_multiple_of(format.size);
    memory.check(height, BAND * size_of::<f32>())?;
    // The columns from `first` on, one after the other, padded to whole blocks.
    let band = |first: usize| {
        let width = BAND.min(n - first);
        let mut band = vec![0.0; width * height];
        for (row, col) in (0..k).flat_map(|row| (0..width).map(move |col| (row, col))) {
            band[col * height + row] = values[row * strides[0] + (first + col) * strides[1]];
        }
        band
    };
    let scales = memory.build([n, per_column], |out: &mut [f32]| {
        pool.for_each_chunk(out, BAND * per_column, |at, scales| {
            for (out, block) in scales.iter_mut().zip(band(at / per_column).chunks(format.size)) {
                *out = scale(format, block);
            }
        });
    })?;
    let codes = memory.build([n, per_column, bytes], |out: &mut [u8]| {
        pool.for_each_chunk(out, BAND * per_column * bytes, |at, codes| {
            let band = band(at / bytes / per_column);
            for (codes, block) in codes.chunks_mut(bytes).zip(band.chunks(format.size)) {
                encode(format, block, codes);
            }
        });
    })?;
    Ok(vec![codes, scales])
}

fn scale(format: Blocks, block: &[f32]) -> f32 {
    let larger = |a: f32, b: &f32| if b.abs() > a.abs() { *b } else { a };
    block.iter().fold(0.0, larger) / -format.middle()
}

fn encode(format: Blocks, block: &[f32], out: &mut [u8]) {
    let (scale, middle) = (scale(format, block), format.middle());
    let code = |value: f32| {
        let steps = if scale == 0.0 { 0.0 } else { value / scale };
        (steps + middle + 0.5).min(2.0 * middle - 1.0) as u8
    };
    for (byte, values) in out.iter_mut().zip(block.chunks(8 / format.bits)) {
        let placed =
            values.iter().enumerate().map(|(at, &value)| code(value) << (at * format.bits));
        *byte = placed.sum();
    }
}
