//! UnicodeDecode, UnicodeEncode, UnicodeTranscode and UnicodeScript.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Tensor};
use inferry_text::{Codec, Encoding, OnError, script_code};

use super::args::{like_input, splits_tensor, strings, vector};
use crate::error::{invalid, of_text, unsupported};
use crate::{Call, Registry, Result, Site, numeric};

pub(super) fn register(ops: &mut Registry) {
    let errors = r#"errors: string = "replace", replacement_char: int = 65533"#;
    let reading = format!("input_encoding: string, {errors}, replace_control_characters: int = 0");
    ops.add(
        &format!("UnicodeDecode(input) -> (row_splits, char_values, char_to_byte_starts?) {{{reading}, splits_type: type}}"),
        infer_decode,
        decode,
    );
    ops.add(
        &format!("UnicodeEncode(values, splits) -> (output) {{output_encoding: string, {errors}}}"),
        |_| Fact::tensor(DType::String, [Dim::unknown()]),
        encode,
    );
    ops.add(
        &format!("UnicodeTranscode(input) -> (output) {{{reading}, output_encoding: string}}"),
        Site::like_input,
        transcode,
    );
    ops.add("UnicodeScript(input) -> (output)", Site::like_input, |call| {
        let code_points = call.take(0)?;
        numeric::map(call, code_points, |code: i32| script_code(code as u32).map_or(-1, i32::from))
    });
}

fn encoding(call: &Call, attr: &str) -> Result<Encoding> {
    let name: &str = call.attr(attr);
    Encoding::from_name(name).ok_or_else(|| {
        let known: Vec<_> = Encoding::names().collect();
        unsupported!("the {attr} {name:?} is not supported; these are: {}", known.join(", "))
    })
}

fn codec(call: &Call, reject_controls: bool) -> Result<Codec> {
    let choices =
        [("strict", OnError::Fail), ("replace", OnError::Replace), ("ignore", OnError::Skip)];
    let code: i64 = call.attr("replacement_char");
    let replacement = u32::try_from(code).ok().and_then(char::from_u32);
    Ok(Codec {
        on_error: call.attrs().choice("errors", &choices)?,
        replacement: replacement
            .ok_or_else(|| invalid!("replacement_char {code} is not a character"))?,
        reject_controls,
    })
}

fn infer_decode(site: &Site) -> [Fact; 3] {
    let count = Dim::unknown();
    [
        Fact::tensor(site.attr::<DType>("splits_type"), [Dim::unknown_at_least(1)]),
        Fact::tensor(DType::I32, [count.clone()]),
        Fact::tensor(DType::I64, [count]),
    ]
}

fn decode(call: &mut Call) -> Result<Vec<Tensor>> {
    let (codec, memory) = (codec(call, call.attr("replace_control_characters"))?, call.memory());
    let rows =
        codec.decode(strings(call)?, encoding(call, "input_encoding")?, memory).map_err(of_text)?;
    let chars = || rows.values.iter().copied();
    let mut outputs = vec![
        splits_tensor(call, &rows.splits, call.attr("splits_type"))?,
        Tensor::vector(chars().map(|(_, c)| c as i32).collect::<Vec<_>>()),
    ];
    if call.wants(2) {
        outputs.push(Tensor::vector(chars().map(|(start, _)| start as i64).collect::<Vec<_>>()));
    }
    Ok(outputs)
}

fn encode(call: &mut Call) -> Result<Tensor> {
    let (values, splits) = (vector(call, 0)?.as_slice()?, call.indices(1)?);
    let to = encoding(call, "output_encoding")?;
    Ok(codec(call, false)?.encode(values, splits.as_slice::<i64>()?, to).map_err(of_text)?.into())
}

fn transcode(call: &mut Call) -> Result<Tensor> {
    let codec = codec(call, call.attr("replace_control_characters"))?;
    let (from, to) = (encoding(call, "input_encoding")?, encoding(call, "output_encoding")?);
    like_input(call, codec.transcode(strings(call)?, from, to, call.memory()).map_err(of_text)?)
}
