//! QuantizeBlocks: float weights as the inputs of a MatMulNBits.

use inferry_ir::Fact;
use inferry_kernels::gemm::{Blocks, SCALED_COLUMNS as BAND, choose_scales};
use inferry_tensor::{DType, Tensor};

use super::packed;
use crate::error::{ensure, invalid};
use crate::{Call, Registry, Result};

pub(super) fn register(ops: &mut Registry) {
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
    // The rows of the columns from `first` on, padded to whole blocks.
    let band = |first: usize| {
        let mut band = vec![[0.0; BAND]; height];
        for (row, out) in band[..k].iter_mut().enumerate() {
            for (col, out) in (first..n).zip(out) {
                *out = values[row * strides[0] + col * strides[1]];
            }
        }
        band
    };
    let level = inferry_kernels::simd::level();
    let scales = memory.build([n, per_column], |out: &mut [f32]| {
        pool.for_each_chunk(out, BAND * per_column, |at, scales| {
            for (index, block) in band(at / per_column).chunks(format.size).enumerate() {
                let columns =
                    scales.chunks_mut(per_column).zip(choose_scales(level, format, block));
                columns.for_each(|(column, scale)| column[index] = scale);
            }
        });
    })?;
    let chosen = scales.as_slice::<f32>()?;
    let codes = memory.build([n, per_column, bytes], |out: &mut [u8]| {
        pool.for_each_chunk(out, BAND * per_column * bytes, |at, codes| {
            let band = band(at / bytes / per_column);
            for (index, (codes, &scale)) in
                codes.chunks_mut(bytes).zip(&chosen[at / bytes..]).enumerate()
            {
                let block = &band[index % per_column * format.size..][..format.size];
                encode(format, block.iter().map(|row| row[index / per_column]), scale, codes);
            }
        });
    })?;
    Ok(vec![codes, scales])
}

fn encode(format: Blocks, block: impl Iterator<Item = f32>, scale: f32, out: &mut [u8]) {
    let middle = format.middle();
    out.fill(0);
    for (value, bit) in block.zip((0..).step_by(format.bits)) {
        let steps = if scale == 0.0 { 0.0 } else { value / scale };
        out[bit / 8] |= ((steps + middle + 0.5).min(2.0 * middle - 1.0) as u8) << (bit % 8);
    }
}
