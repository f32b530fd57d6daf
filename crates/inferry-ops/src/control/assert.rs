//! Assert, and After, which makes a value wait for one.

use inferry_ir::Fact;
use inferry_tensor::{DType, Tensor};

use super::is_true;
use crate::error::invalid;
use crate::{Call, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    ops.add("Assert(condition, data...) -> (token) {summarize: int = 3}", infer_assert, assert);
    ops.add("After(value, tokens...) -> (value)", infer_after, |call| call.take_value(0));
}

fn infer_assert(site: &Site) -> Fact {
    match site.input(0).tensor_value() {
        Some(condition) if *condition == Tensor::scalar(true) => Fact::constant(condition.clone()),
        _ => Fact::tensor(DType::Bool, []),
    }
}

/// A value with known contents needs no node, so they stay hidden while any token may still fail.
fn infer_after(site: &Site) -> Fact {
    if site.inputs().skip(1).all(|token| token.value().is_some()) {
        site.input(0).clone()
    } else {
        site.input(0).without_contents()
    }
}

fn assert(call: &mut Call) -> Result<Tensor> {
    if is_true(call.tensor(0)?)? {
        return Ok(Tensor::scalar(true));
    }
    let most = usize::try_from(call.attr::<i64>("summarize")).unwrap_or(usize::MAX);
    let mut message = String::from("assertion failed");
    for (position, tensor) in call.tensors(1)?.into_iter().enumerate() {
        message += if position == 0 { ": " } else { " " };
        message += &summary(tensor, most)?;
    }
    Err(invalid!("{message}"))
}

/// A message as its text, and any other tensor by at most its first `most` elements.
fn summary(tensor: &Tensor, most: usize) -> Result<String> {
    Ok(if tensor.dtype() == DType::String && tensor.rank() == 0 {
        format!("{:?}", String::from_utf8_lossy(tensor.as_strings()?.bytes()))
    } else if tensor.len() > most {
        format!("{} (the first of {})", tensor.part(0, [most])?, tensor.len())
    } else {
        tensor.to_string()
    })
}
