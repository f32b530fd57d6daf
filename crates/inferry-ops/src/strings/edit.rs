//! Ops that work on each string by itself: case, stripping, length, substrings and base64.

use inferry_ir::Fact;
use inferry_tensor::{DType, Strings, Tensor};
use inferry_text::{Case, Unit};

use super::args::{each_gives, like_input, strings};
use crate::args::{broadcast_dims, broadcast_shape};
use crate::error::{ensure, of_text};
use crate::layout::View;
use crate::{Call, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    for (name, ascii, unicode) in [
        ("StringLower", Case::AsciiLower, Case::Lower),
        ("StringUpper", Case::AsciiUpper, Case::Upper),
    ] {
        let signature = format!(r#"{name}(input) -> (output) {{encoding: string = ""}}"#);
        ops.add(&signature, Site::like_input, move |call| {
            let case = call.attrs().choice("encoding", &[("", ascii), ("utf-8", unicode)])?;
            like_input(call, case.apply(strings(call)?))
        });
    }
    ops.add("StringStrip(input) -> (output)", Site::like_input, |call| {
        like_input(call, strings(call)?.iter().map(inferry_text::strip).collect())
    });
    ops.add(
        r#"StringLength(input) -> (output) {unit: string = "BYTE"}"#,
        each_gives(DType::I32),
        length,
    );
    ops.add(r#"Substr(input, pos, len) -> (output) {unit: string = "BYTE"}"#, infer_substr, substr);
    ops.add("EncodeBase64(input) -> (output) {pad: int = 0}", Site::like_input, |call| {
        like_input(call, inferry_text::encode_base64(strings(call)?, call.attr("pad")))
    });
    ops.add("DecodeBase64(input) -> (output)", Site::like_input, |call| {
        like_input(call, inferry_text::decode_base64(strings(call)?).map_err(of_text)?)
    });
}

fn unit(call: &Call) -> Result<Unit> {
    call.attrs().choice("unit", &[("BYTE", Unit::Byte), ("UTF8_CHAR", Unit::Char)])
}

fn length(call: &mut Call) -> Result<Tensor> {
    let (strings, unit) = (strings(call)?, unit(call)?);
    let mut out = call.memory().uninit(DType::I32, call.tensor(0)?.shape())?;
    for (out, len) in
        out.as_mut_slice()?.iter_mut().zip(strings.iter().map(|text| unit.length(text)))
    {
        ensure!(i32::try_from(len).is_ok(), "the length {len} does not fit int32");
        *out = len as i32;
    }
    Ok(out.finish())
}

fn infer_substr(site: &Site) -> Fact {
    site.shaped(site.shape(0).zip(site.shape(1)).and_then(|(a, b)| broadcast_dims(a, b)))
}

fn substr(call: &mut Call) -> Result<Tensor> {
    let (input, positions, lens) = (call.tensor(0)?, call.indices(1)?, call.indices(2)?);
    ensure!(
        positions.shape() == lens.shape(),
        "pos and len must have the same shape, found {:?} and {:?}",
        positions.shape(),
        lens.shape()
    );
    let (unit, shape) = (unit(call)?, broadcast_shape(input.shape(), positions.shape())?);
    let fill = |tensor| View::broadcast(tensor, &shape).to_tensor(call);
    let (input, positions, lens) = (fill(input)?, fill(&positions)?, fill(&lens)?);
    let spans = positions.as_slice::<i64>()?.iter().zip(lens.as_slice::<i64>()?);
    let parts = input.as_strings()?.iter().zip(spans).map(|(text, (&position, &len))| {
        // A negative length takes the rest in bytes, but nothing in characters.
        ensure!(
            len >= 0 || position >= 0 || unit == Unit::Byte,
            "with a negative position, a length in characters must not be negative, found {len}"
        );
        let len = len.try_into().unwrap_or(if unit == Unit::Byte { usize::MAX } else { 0 });
        unit.substring(text, position, len).map_err(of_text)
    });
    Ok(Tensor::from(parts.collect::<Result<Strings>>()?).reshape(&shape)?)
}
