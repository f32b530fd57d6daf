//! StringFormat: tensors as text in a template.

use inferry_ir::Fact;
use inferry_tensor::{DType, Tensor};
use inferry_text::{fill_template, summarize};

use crate::error::of_text;
use crate::{Call, Registry, Result};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        "StringFormat(inputs...) -> (output) {template: string, placeholder: string, summarize: int = 3}",
        |_| Fact::tensor(DType::String, []),
        eval,
    );
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let edge = call.attr::<i64>("summarize").try_into().ok();
    let parts = call.tensors(0)?.into_iter().map(|tensor| summarize(tensor, edge, call.memory()));
    let parts = parts.collect::<inferry_text::Result<Vec<_>>>().map_err(of_text)?;
    let text = fill_template(call.attr("template"), call.attr("placeholder"), &parts);
    Ok(Tensor::scalar_string(text.map_err(of_text)?))
}
