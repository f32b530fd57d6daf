//! ConstantOfShape.

use inferry_ir::Fact;
use inferry_tensor::{Appender, Tensor, element_count};

use crate::error::ensure;
use crate::{Attributes, Call, Reads, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    ops.add("ConstantOfShape(input) -> (output) {value: tensor?}", infer, eval)
        .sliced_by(|_, _| Some(vec![Reads::Sizes]));
}

fn value(attrs: Attributes) -> Tensor {
    attrs.get::<Option<&Tensor>>("value").cloned().unwrap_or_else(|| Tensor::scalar(0f32))
}

fn infer(site: &Site) -> Fact {
    let dims = site.integers(0).map(|dims| dims.into_iter().map(args::as_size).collect());
    Fact::partial(value(site.attrs()).dtype(), dims)
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let (value, shape) = (value(call.attrs()), call.sizes(0)?);
    ensure!(
        value.len() == 1,
        "attribute \"value\" must hold one element, found shape {:?}",
        value.shape()
    );
    let mut out = Appender::new(call.memory(), value.dtype(), &shape)?;
    out.append_repeated(&value, 0..1, element_count(&shape)?)?;
    Ok(out.finish()?)
}
