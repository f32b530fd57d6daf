//! BitCast, which reads each element's bits as another type of the same width.

use inferry_ir::Fact;
use inferry_tensor::{DType, Tensor};

use crate::error::ensure;
use crate::{Call, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    ops.add("BitCast(input) -> (output) {to: type}", infer, eval);
}

fn infer(site: &Site) -> Fact {
    Fact::partial(site.attr::<DType>("to"), site.shape(0).map(<[_]>::to_vec))
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let (input, to) = (call.tensor(0)?, call.attr::<DType>("to"));
    let from = input.dtype();
    ensure!(
        from != DType::String && to != DType::String && from.bits() == to.bits(),
        "cannot read the bits of {from} as {to}: both must have the same fixed width"
    );
    let mut out = call.memory().uninit(to, input.shape())?;
    out.as_bytes_mut().copy_from_slice(input.as_bytes()?);
    Ok(out.finish())
}
