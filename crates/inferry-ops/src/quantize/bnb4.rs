//! DequantizeBnb4, for the two 4-bit formats of bitsandbytes.
//!
//! Each byte holds two codes, the high half first. A code names a number between -1 and 1, which
//! the largest magnitude of its block scales. Blocks run on from one row into the next.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Tensor, element_count};

use crate::error::{ensure, invalid};
use crate::numeric::{self, Types};
use crate::{Call, Registry, Result, Site};

/// The magnitudes of FP4, in twelfths. A code's highest bit is its sign.
const FP4: [f32; 8] = [0.0, 0.0625, 8.0, 12.0, 4.0, 6.0, 2.0, 3.0];

/// NormalFloat: quantiles of the normal distribution, from the QLoRA paper.
const NF4: [f32; 16] = [
    -1.0,
    -0.696_192_8,
    -0.525_073_05,
    -0.394_917_5,
    -0.284_441_38,
    -0.184_773_43,
    -0.091_050_036,
    0.0,
    0.079_580_3,
    0.160_930_2,
    0.246_112_3,
    0.337_915_24,
    0.440_709_83,
    0.562_617,
    0.722_956_84,
    1.0,
];

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        "DequantizeBnb4(codes, absmax) -> (matrix)
            {rows: int, columns: int, block_size: int, format: string}",
        infer,
        eval,
    )
    .bounded_by(|_, bound| bound(1));
}

fn infer(site: &Site) -> Fact {
    let dims = ["rows", "columns"].map(|name| Dim::from(site.attr::<i64>(name).max(0)));
    Fact::tensor(site.dtype(1), dims)
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let fp4 = std::array::from_fn(|code| FP4[code % 8] / if code < 8 { 12.0 } else { -12.0 });
    let numbers = call.attrs().choice("format", &[("fp4", fp4), ("nf4", NF4)])?;
    let size = |name: &str| {
        let given: i64 = call.attr(name);
        usize::try_from(given).map_err(|_| invalid!("{name} is {given}, but cannot be negative"))
    };
    let (shape, block) = ([size("rows")?, size("columns")?], size("block_size")?);
    ensure!(block > 0 && block.is_multiple_of(2), "block_size is {block}, expected 2, 4, 6, ...");

    let (dtype, count) = (Types::Floats.check(call, 1)?, element_count(&shape)?);
    let absmax = call.tensor(1)?.cast(DType::F32, call.memory())?;
    let (codes, absmax) = (call.tensor(0)?.as_slice::<u8>()?, absmax.as_slice::<f32>()?);
    let (found, needed) = ([codes.len(), absmax.len()], [count.div_ceil(2), count.div_ceil(block)]);
    ensure!(found == needed, "shape {shape:?} needs {needed:?} bytes and scales, found {found:?}");

    let matrix = call.memory().build(shape, |out: &mut [f32]| {
        for ((out, codes), scale) in out.chunks_mut(block).zip(codes.chunks(block / 2)).zip(absmax)
        {
            let codes = codes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
            out.iter_mut().zip(codes).for_each(|(out, code)| *out = numbers[code as usize] * scale);
        }
    })?;
    numeric::convert(call, matrix, dtype)
}
