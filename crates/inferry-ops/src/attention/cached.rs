//! CachedAttention: GroupQueryAttention for the new tokens of several sequences, on caches that grow
//! in place.
//!
//! The tokens lie along axis 0, one sequence after the other. `spans` has a row for each sequence:
//! how many tokens it had, and how many are new. `caches` has a sequence of pages for each. A page
//! that something else holds too is copied before it is written to, so caches can share their start.
//! Pages that no later token can see are dropped.

use std::sync::Arc;

use inferry_ir::{Fact, Value};
use inferry_kernels::attention::{PAGE, PagedSequence};
use inferry_tensor::DType;

use super::projections::{self, ATTRIBUTES, INPUTS, Projections};
use crate::error::{ensure, invalid};
use crate::{Call, Registry, Result, Site};

const CACHES: usize = 7;
const SPANS: usize = 8;

/// How many tokens a page of a CachedAttention's caches holds.
pub const PAGE_TOKENS: usize = PAGE;

pub(super) fn register(ops: &mut Registry) {
    let signature =
        format!("CachedAttention({INPUTS}, caches, spans) -> (output, grown) {ATTRIBUTES}");
    ops.add(&signature, |site| [Site::typed_like_input(site), Fact::default()], eval);
}

fn eval(call: &mut Call) -> Result<[Value; 2]> {
    let (new, window) = (Projections::take(call, 1)?, projections::window(call.attrs())?);
    let spans = call.sizes(SPANS)?;
    let (spans, mut grown) = (spans.as_chunks().0, call.take_value(CACHES)?);
    let caches = items(&mut grown)?;
    let tokens = spans.iter().fold(0, |sum: usize, [_, count]| sum.saturating_add(*count));
    ensure!(
        spans.len() == caches.len() && tokens == new.tokens,
        "the spans {spans:?} do not fit {} caches and {} tokens",
        caches.len(),
        new.tokens
    );
    let new = new.rotated(call, spans.iter().flat_map(|&[past, count]| past..past + count))?;
    // The pages that a query at this position sees.
    let needed = |at: usize| at.div_ceil(PAGE) - (at + 1).saturating_sub(window) / PAGE;

    let mut token = 0;
    for (cache, &[past, count]) in caches.iter_mut().zip(spans) {
        let pages = items(cache)?;
        let fits =
            |page: &Value| page.as_tensor().is_some_and(|it| it.len() == new.layout.page_len());
        ensure!(
            (needed(past)..=past.div_ceil(PAGE)).contains(&pages.len()) && pages.iter().all(fits),
            "a cache of {} pages does not hold {past} tokens",
            pages.len()
        );
        let mut position = past;
        while position < past + count {
            let mut page = match pages.pop_if(|_| !position.is_multiple_of(PAGE)) {
                Some(last) => call.memory().make_mut(last.into_tensor()?)?,
                None => call.memory().zeroed(DType::F32, [new.layout.page_len()])?,
            };
            let taken = (PAGE - position % PAGE).min(past + count - position);
            let slots = page.as_mut_slice()?;
            for (head, step) in (0..new.layout.heads).flat_map(|h| (0..taken).map(move |s| (h, s)))
            {
                let [key, value] = new.entry(token + step, head)?;
                new.layout.store(slots, position + step, head, key, value);
            }
            (position, token) = (position + taken, token + taken);
            pages.push(page.finish().into());
        }
    }

    let pages = caches.iter_mut().map(|cache| {
        items(cache)?.iter().map(|page| Ok(page.tensor()?.as_slice()?)).collect::<Result<Vec<_>>>()
    });
    let pages = pages.collect::<Result<Vec<_>>>()?;
    let sequences = pages.iter().zip(spans).map(|(pages, &[past, count])| {
        let keys = past + count;
        PagedSequence { pages, keys, queries: (past, keys), bias: None }
    });
    let output = new.attend(call, &Vec::from_iter(sequences), [new.tokens, 1])?;
    for (cache, &[past, count]) in caches.iter_mut().zip(spans) {
        let pages = items(cache)?;
        pages.drain(..pages.len() - needed(past + count));
    }
    Ok([output.into(), grown])
}

fn items(value: &mut Value) -> Result<&mut Vec<Value>> {
    match value {
        Value::Sequence(items) => Ok(Arc::make_mut(items)),
        other => Err(invalid!("expected a sequence of caches or pages, found {}", other.kind())),
    }
}
