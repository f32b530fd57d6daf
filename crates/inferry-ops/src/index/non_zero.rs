//! NonZero.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{Complex64, DType, Tensor};

use crate::{Call, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    ops.add("NonZero(X) -> (Y)", infer, eval);
}

fn infer(site: &Site) -> Fact {
    let rank = site.input(0).rank().map_or_else(Dim::unknown, Dim::of);
    Fact::tensor(DType::I64, [rank, Dim::unknown()])
}

fn mask(call: &Call, x: &Tensor) -> Result<Tensor> {
    let of = |flags: &mut dyn Iterator<Item = bool>| {
        call.memory().build(x.shape(), |out| out.iter_mut().zip(flags).for_each(|(o, f)| *o = f))
    };
    Ok(match x.dtype() {
        DType::String => of(&mut x.as_strings()?.iter().map(|text| !text.is_empty())),
        dtype if dtype.is_complex() => {
            let wide = x.cast(DType::Complex128, call.memory())?;
            of(&mut wide.as_slice::<Complex64>()?.iter().map(|z| *z != Complex64::ZERO))
        }
        _ => x.cast(DType::Bool, call.memory()),
    }?)
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let mask = mask(call, call.tensor(0)?)?;
    let flags = mask.as_slice::<bool>()?;
    let count = flags.iter().filter(|flag| **flag).count();
    Ok(call.memory().build([mask.rank(), count], |out: &mut [i64]| {
        let Some((&width, leading)) = mask.shape().split_last().filter(|_| count > 0) else {
            return;
        };
        let (leading_out, columns) = out.split_at_mut(leading.len() * count);
        let mut end = 0;
        for (mut row, flags) in flags.chunks_exact(width).enumerate() {
            let start = end;
            for (column, _) in (0..).zip(flags).filter(|(_, flag)| **flag) {
                columns[end] = column;
                end += 1;
            }
            for (size, out) in leading.iter().zip(leading_out.chunks_exact_mut(count)).rev() {
                out[start..end].fill((row % size) as i64);
                row /= size;
            }
        }
    })?)
}
