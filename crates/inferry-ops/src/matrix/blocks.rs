//! MatMulNBits: the product with weights in blocks of 2, 4 or 8 bits.

use inferry_ir::{Dim, Fact};
use inferry_kernels::gemm::{
    BlockWeights, Blocks, CompactRef, Epilogue, Format, MatRef, are_bfloat16, gemm_packed,
    pack_blocks,
};
use inferry_tensor::{DType, Shape, Tensor};

use super::packed;
use crate::error::{ensure, invalid};
use crate::{Call, Registry, Result, Site};

/// The `accuracy_level` at which a MatMulNBits rounds its activations to 8 bits.
pub const ROUNDING_LEVEL: i64 = 4;

pub(super) fn register(ops: &mut Registry) {
    // B is uint8 of columns x blocks x bytes, low bits first. Zero points are floats, or packed like B
    // with each column's padded to a byte.
    ops.add(
        "MatMulNBits(A, B, scales, zero_points?, bias?) -> (Y)
         {inner: int, columns: int, bits: int = 4, block_size: int, accuracy_level: int = 0}",
        infer,
        eval,
    )
    .token_wise(&["A"]);
    // The same weights, for a Linear.
    ops.add(
        "PackBlocks(B, scales, zero_points?) -> (packed)
         {inner: int, columns: int, bits: int, block_size: int, has_half_scales: int = 0}",
        |_| Fact::partial(DType::U32, None),
        |call| Ok(pack(call, 0)?.0),
    );
}

fn infer(site: &Site) -> Fact {
    let columns = Dim::from(site.attr::<i64>("columns").max(0));
    site.shaped(site.shape(0).and_then(|dims| Some([dims.split_last()?.1, &[columns]].concat())))
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let ((packed, blocks), [k, n]) = (pack(call, 1)?, sizes(call)?);
    let (input, memory) = (call.tensor(0)?, call.memory());
    let Some(leading) = input.shape().strip_suffix(&[k]) else {
        return Err(invalid!(
            "the last axis of A must have size {k}, found shape {:?}",
            input.shape()
        ));
    };
    let (rows, bias) = (floats(call, 0, input.len())?, call.has(4).then(|| floats(call, 4, n)));
    let bias = bias.transpose()?;
    let rows = MatRef::row_major(rows.as_slice()?, leading.iter().product(), k);
    let rounds_activations = call.attr::<i64>("accuracy_level") == ROUNDING_LEVEL;
    let format = Format::Blocks(Blocks { rounds_activations, ..blocks });
    let weights = CompactRef::new(packed.as_slice()?, format, k, n);
    let epilogue =
        Epilogue { bias: bias.as_ref().map(Tensor::as_slice).transpose()?, ..Epilogue::default() };
    let shape: Shape = leading.iter().copied().chain([n]).collect();
    call.count_multiply_adds(input.len().saturating_mul(n));
    let product =
        memory.build(&shape, |out| gemm_packed(call.pool(), rows, weights, &epilogue, out))?;
    Ok(product.cast(input.dtype(), memory)?)
}

fn sizes(call: &Call) -> Result<[usize; 2]> {
    match ["inner", "columns"].map(|name| usize::try_from(call.attr::<i64>(name))) {
        [Ok(k), Ok(n)] => Ok([k, n]),
        _ => Err(invalid!("the sizes of the weights must not be negative")),
    }
}

/// An input of `len` floats, as float32.
fn floats(call: &Call, index: usize, len: usize) -> Result<Tensor> {
    let tensor = call.tensor(index)?;
    ensure!(
        tensor.len() == len && matches!(tensor.dtype(), DType::F32 | DType::F16 | DType::BF16),
        "{} must hold {len} floats of 16 or 32 bits, found {} of shape {:?}",
        call.name(index),
        tensor.dtype(),
        tensor.shape()
    );
    Ok(tensor.cast(DType::F32, call.memory())?)
}

/// Packs the codes at input `first`, and the scales and zero points that follow them.
fn pack(call: &Call, first: usize) -> Result<(Tensor, Blocks)> {
    // Only PackBlocks has the codes first. Other ops pack them anew in each run.
    let is_kept = first == 0;
    let has_half_scales = is_kept && call.attr("has_half_scales");
    let format = Blocks {
        has_zero_points: call.has(first + 2),
        has_half_scales,
        ..packed::blocks(call.attrs())?
    };
    let ([k, n], codes) = (sizes(call)?, call.tensor(first)?.as_slice()?);
    let (per_column, bytes) = (k.div_ceil(format.size), format.size / 8 * format.bits);
    let count = per_column.saturating_mul(n);
    ensure!(
        codes.len() == count.saturating_mul(bytes),
        "B must hold {n} x {per_column} x {bytes} bytes, found {}",
        codes.len()
    );
    let scales = floats(call, first + 1, count)?;
    let zero_points = match call.optional(first + 2)? {
        None => Tensor::vector(Vec::<f32>::new()),
        Some(packed) if packed.dtype() == DType::U8 => {
            unpack_zero_points(call, packed.as_slice()?, format.bits, [n, per_column])?
        }
        Some(_) => floats(call, first + 2, count)?,
    };
    let weights =
        BlockWeights { codes, scales: scales.as_slice()?, zero_points: zero_points.as_slice()? };
    ensure!(
        !has_half_scales || format.is_valid() && are_bfloat16(weights.scales),
        "half scales must be values of bfloat16, and come without zero points"
    );
    let len = Format::Blocks(format).packed_len(k, n);
    let memory = if is_kept { &call.memory().for_weights() } else { call.memory() };
    let packed =
        memory.build([len], |out| pack_blocks(call.pool(), weights, format, (k, n), out))?;
    Ok((packed, format))
}

fn unpack_zero_points(
    call: &Call,
    packed: &[u8],
    bits: usize,
    [n, per_column]: [usize; 2],
) -> Result<Tensor> {
    let bytes = (per_column * bits).div_ceil(8);
    ensure!(
        packed.len() == n * bytes,
        "zero_points must hold {n} x {bytes} bytes, found {}",
        packed.len()
    );
    Ok(call.memory().build([n * per_column], |out: &mut [f32]| {
        for (at, zero_point) in out.iter_mut().enumerate() {
            let (column, bit) = (at / per_column, at % per_column * bits);
            let code = (packed[column * bytes + bit / 8] >> (bit % 8)) & (u8::MAX >> (8 - bits));
            *zero_point = code.into();
        }
    })?)
}
