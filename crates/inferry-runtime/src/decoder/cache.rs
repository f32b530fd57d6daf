//! The keys and values of one sequence.

use std::fmt;

use inferry_ir::Value;
use inferry_ops::PAGE_TOKENS;

use super::Decoder;

/// What a [`Decoder`] has read of one sequence. A clone shares its pages until it writes to one.
#[derive(Clone, Default)]
pub struct Cache {
    pub(super) tokens: Vec<u32>,
    /// A sequence of pages for each attention, or nothing before the first step.
    pub(super) layers: Vec<Value>,
}

/// How one attention keeps its pages.
pub(super) struct Layer {
    /// How many keys a query sees at most.
    pub(super) window: usize,
    pub(super) page_bytes: usize,
}

impl Layer {
    /// The number of the first page that the token at `position` sees.
    fn first_page(&self, position: usize) -> usize {
        (position + 1).saturating_sub(self.window) / PAGE_TOKENS
    }
}

impl Cache {
    /// The tokens that it has read.
    pub fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    /// The number of tokens that it has read.
    pub fn len(&self) -> usize {
        self.tokens.len()
    }

    /// Whether it has read none.
    pub fn is_empty(&self) -> bool {
        self.tokens.is_empty()
    }

    /// The memory of its pages, whether or not it shares them.
    pub fn size_in_bytes(&self) -> usize {
        self.layers.iter().map(Value::size_in_bytes).sum()
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct(stringify!(Cache)).field("len", &self.len()).finish_non_exhaustive()
    }
}

impl Decoder {
    /// The most memory that the cache of a sequence of `tokens` holds between steps.
    pub fn cache_bytes(&self, tokens: usize) -> usize {
        let pages = |layer: &Layer| {
            tokens.div_ceil(PAGE_TOKENS).min(layer.window.div_ceil(PAGE_TOKENS) + 1)
        };
        self.layers.iter().map(|layer| pages(layer) * layer.page_bytes).sum()
    }

    /// A cache of the first `len` tokens of another, with which it shares its pages. There is none
    /// if a sliding window has dropped keys that the next token would see.
    pub fn prefix(&self, cache: &Cache, len: usize) -> Option<Cache> {
        let tokens = cache.tokens.get(..len)?.to_vec();
        let layers = self.layers.iter().zip(&cache.layers).map(|(layer, pages)| {
            let Value::Sequence(pages) = pages else { return None };
            let dropped = cache.len().div_ceil(PAGE_TOKENS) - pages.len();
            let first = layer.first_page(len).checked_sub(dropped)?;
            Some(Value::sequence(pages[first..len.div_ceil(PAGE_TOKENS) - dropped].to_vec()))
        });
        Some(Cache { tokens, layers: layers.collect::<Option<_>>()? })
    }
}
