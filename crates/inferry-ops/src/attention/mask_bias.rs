//! MaskBias, which turns the masks of `com.microsoft` attention into a term to add to the scores.
//!
//! `sizes` holds the batch, the queries, all the keys, and how many of those are new. The mask is
//! one of these, and the keys that it hides get `fill`:
//!
//! - `[batch]`: where the visible keys end;
//! - `[2 * batch]`: those ends, and then the starts;
//! - `[batch, keys]` or `[batch, queries, keys]`: positive where a key is visible.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Tensor};

use crate::error::{invalid, unsupported};
use crate::{Call, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    ops.add("MaskBias(sizes, mask?) -> (bias) {fill: float, causal: int = 0}", infer, eval);
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Absent,
    Ends,
    EndsAndStarts,
    PerKey,
    PerPair,
}

fn infer(site: &Site) -> Fact {
    let dims = || {
        let [batch, queries, keys, _] =
            <[Dim; 4]>::try_from(site.integers(0)?).ok()?.map(args::as_size);
        let per_query = site.attr("causal") || (site.has(1) && site.input(1).rank()? == 3);
        let unless_one = |varies: bool, dim: Dim| if varies { dim } else { Dim::from(1) };
        Some(vec![
            unless_one(site.has(1), batch),
            Dim::from(1),
            unless_one(per_query, queries),
            keys,
        ])
    };
    Fact::tensor(DType::F32, dims().unwrap_or_else(|| args::unknown_dims(4)))
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let sizes = call.sizes(0)?;
    let [batch, queries, keys, new_keys] = sizes[..] else {
        return Err(invalid!("expected four sizes, found {sizes:?}"));
    };
    let mask = call.has(1).then(|| call.indices(1)).transpose()?;
    let form = match mask.as_ref().map(Tensor::shape) {
        None => Form::Absent,
        Some(&[len]) if len == batch => Form::Ends,
        Some(&[len]) if Some(len) == batch.checked_mul(2) => Form::EndsAndStarts,
        Some(shape) if shape == [batch, keys] => Form::PerKey,
        Some(shape) if shape == [batch, queries, keys] => Form::PerPair,
        Some(shape) => {
            return Err(unsupported!(
                "the mask has shape {shape:?}; supported are [{batch}], [2 * {batch}], \
                 [{batch}, {keys}] and [{batch}, {queries}, {keys}]"
            ));
        }
    };
    let mask: &[i64] = mask.as_ref().map(Tensor::as_slice).transpose()?.unwrap_or_default();
    let (fill, past) = (call.attr::<f32>("fill"), keys.saturating_sub(new_keys));
    // The last query counts as the newest position, so it sees every key.
    let causal = call.attr::<bool>("causal");
    let items = if form == Form::Absent { 1 } else { batch };
    let rows = if causal || form == Form::PerPair { queries } else { 1 };
    Ok(call.memory().build([items, 1, rows, keys], |out: &mut [f32]| {
        for (index, row) in out.chunks_mut(keys.max(1)).enumerate() {
            let (item, query) = (index / rows, index % rows);
            for (key, term) in row.iter_mut().enumerate() {
                let is_visible = match form {
                    Form::Absent => true,
                    Form::Ends => (key as i64) < mask[item],
                    Form::EndsAndStarts => (mask[batch + item]..mask[item]).contains(&(key as i64)),
                    Form::PerKey => mask[item * keys + key] > 0,
                    Form::PerPair => mask[index * keys + key] > 0,
                };
                *term = if is_visible { 0.0 } else { fill };
                if causal && query + 1 < queries && key > past + query {
                    *term = f32::MIN;
                }
            }
        }
    })?)
}
