//! Normalising text: by Unicode's forms, or by a model's own table.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Tensor};
use inferry_text::{FastBertNormalizer, Normalization};

use super::args::{like_input, splits_tensor, strings};
use crate::error::{invalid, of_text};
use crate::{Call, Registry, Result, Site};

const FORMS: [(&str, Normalization); 5] = [
    ("NFC", Normalization::Nfc),
    ("NFD", Normalization::Nfd),
    ("NFKC", Normalization::Nfkc),
    ("NFKD", Normalization::Nfkd),
    ("NFKC_Casefold", Normalization::CaseFold),
];

pub(super) fn register(ops: &mut Registry) {
    ops.add("UnicodeNormalize(input) -> (output) {form: string}", Site::like_input, |call| {
        let name: &str = call.attr("form");
        let (_, form) =
            FORMS.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).ok_or_else(|| {
                invalid!("the form is {name:?}, expected one of {:?}", FORMS.map(|(name, _)| name))
            })?;
        like_input(call, form.apply(strings(call)?, call.memory()).map_err(of_text)?)
    });
    // Without `get_offsets`, the last two results are empty.
    ops.add(
        "FastBertNormalize(input, model) -> (output, offsets, row_splits) {get_offsets: int = 0}",
        |site| {
            let numbers = || Fact::tensor(DType::I64, [Dim::unknown()]);
            [Site::like_input(site), numbers(), numbers()]
        },
        by_model,
    );
}

fn by_model(call: &mut Call) -> Result<[Tensor; 3]> {
    let normalizer = FastBertNormalizer::new(call.tensor(1)?.as_slice()?).map_err(of_text)?;
    let (texts, memory) = (strings(call)?, call.memory());
    let output = like_input(call, normalizer.apply(texts, memory).map_err(of_text)?)?;
    let offsets = call.attr::<bool>("get_offsets").then(|| normalizer.offsets(texts, memory));
    let offsets = offsets.transpose().map_err(of_text)?;
    let (values, splits) = offsets.map(|rows| (rows.values, rows.splits)).unwrap_or_default();
    Ok([
        output,
        splits_tensor(call, &values, DType::I64)?,
        splits_tensor(call, &splits, DType::I64)?,
    ])
}
