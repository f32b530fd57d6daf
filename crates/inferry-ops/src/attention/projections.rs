//! What GroupQueryAttention and CachedAttention share: their first seven inputs and their attributes.

use inferry_ir::{Dim, Fact};
use inferry_kernels::attention::{PageLayout, PagedAttention, PagedSequence};
use inferry_tensor::{DType, Tensor, ToSize};

use super::rotary::rotate_head;
use crate::error::{ensure, invalid};
use crate::numeric::{self, Types};
use crate::{Attributes, Call, Result, Site};

/// Without `key` and `value`, `query` holds all three for each token.
pub(super) const INPUTS: &str =
    "query, key?, value?, cos_cache?, sin_cache?, position_ids?, head_sink?";

/// A `scale` of 0 is 1 over the root of a head's width. A window counts the token itself.
pub(super) const ATTRIBUTES: &str = "{num_heads: int, kv_num_heads: int, scale: float = 0,
    softcap: float = 0, local_window_size: int = -1, do_rotary: int = 0, rotary_interleaved: int = 0}";

const COS: usize = 3;
const SIN: usize = 4;
const POSITIONS: usize = 5;
const SINKS: usize = 6;

/// The queries, keys and values of some tokens, each as token x head x feature in float32.
pub(super) struct Projections {
    pub(super) layout: PageLayout,
    pub(super) heads: usize,
    pub(super) tokens: usize,
    pub(super) dtype: DType,
    parts: [Tensor; 3],
}

/// The heads of queries, and those of keys.
fn head_counts(attrs: Attributes) -> Result<[usize; 2]> {
    let [heads, shared] = ["num_heads", "kv_num_heads"].map(|name| attrs.get::<i64>(name));
    ensure!(
        (1..=i64::from(i32::MAX)).contains(&heads) && shared > 0 && heads % shared == 0,
        "num_heads is {heads}, which must be a positive multiple of kv_num_heads, {shared}"
    );
    Ok([heads.to_size(), shared.to_size()])
}

/// The output of a node whose query is batch x position x feature, and the width of a head.
pub(super) fn infer(site: &Site) -> (Fact, Dim) {
    let known = || {
        let [heads, shared] = head_counts(site.attrs()).ok()?;
        let joined = if site.has(1) { heads } else { heads + 2 * shared };
        let width = site.dim(0, 2).exact_div(&Dim::of(joined))?;
        Some((width.clone() * Dim::of(heads), width))
    };
    let (features, width) = known().unwrap_or_else(|| (Dim::unknown(), Dim::unknown()));
    (site.shaped(Some(vec![site.dim(0, 0), site.dim(0, 1), features])), width)
}

impl Projections {
    /// Takes the first three inputs, whose first `token_axes` axes count the tokens.
    pub(super) fn take(call: &mut Call, token_axes: usize) -> Result<Projections> {
        Types::Floats.check(call, 0)?;
        let ([heads, shared], query) = (head_counts(call.attrs())?, call.tensor(0)?);
        let (dtype, shape, is_packed) = (query.dtype(), query.shape(), !call.has(1));
        ensure!(dtype != DType::F64, "the query is {dtype}, expected floats of 16 or 32 bits");
        ensure!(call.has(1) == call.has(2), "key and value must both be given, or neither");
        let (counts, features) = shape.split_at(token_axes.min(shape.len()));
        let (tokens, features): (usize, usize) =
            (counts.iter().product(), features.iter().product());
        let joined = if is_packed { heads + 2 * shared } else { heads };
        ensure!(
            features > 0 && features.is_multiple_of(joined),
            "the query has shape {shape:?}, which is not {joined} heads for each token"
        );
        let width = features / joined;
        for index in (1..3).filter(|_| !is_packed) {
            let (other, name) = (call.tensor(index)?, call.name(index));
            other.expect(dtype)?;
            ensure!(
                other.shape().starts_with(counts) && other.len() == tokens * shared * width,
                "{name} has shape {:?}, expected {shared} heads of {width} for each of {counts:?} tokens",
                other.shape()
            );
        }
        let mut take = |index| numeric::take_as(call, index, DType::F32);
        let parts = if is_packed {
            let all = take(0)?;
            let rows = all.as_slice::<f32>()?.chunks_exact(features);
            let part = |first: usize, count: usize| {
                call.memory().build([tokens, count * width], |out: &mut [f32]| {
                    for (out, row) in out.chunks_exact_mut(count * width).zip(rows.clone()) {
                        out.copy_from_slice(&row[first * width..][..count * width]);
                    }
                })
            };
            [part(0, heads)?, part(heads, shared)?, part(heads + shared, shared)?]
        } else {
            [take(0)?, take(1)?, take(2)?]
        };
        Ok(Projections { layout: PageLayout { heads: shared, width }, heads, tokens, dtype, parts })
    }

    /// Rotates the queries and keys if the node says so: by its `position_ids`, or else by the `usual`
    /// position of each token.
    pub(super) fn rotated(self, call: &Call, usual: impl Iterator<Item = usize>) -> Result<Self> {
        if !call.attr::<bool>("do_rotary") || self.tokens == 0 {
            return Ok(self);
        }
        let [cos, sin] =
            [COS, SIN].map(|index| numeric::convert(call, call.tensor(index)?.clone(), DType::F32));
        let (cos, sin, width) = (cos?, sin?, self.layout.width);
        let &[rows, pairs] = cos.shape() else {
            return Err(invalid!("cos_cache has shape {:?}, expected a matrix", cos.shape()));
        };
        ensure!(cos.shape() == sin.shape(), "cos_cache and sin_cache must have one shape");
        ensure!(
            pairs <= width / 2,
            "the caches rotate {pairs} pairs, but a head has {width} features"
        );
        let positions: Vec<i64> = match call.has(POSITIONS) {
            true => call.indices(POSITIONS)?.as_slice()?.to_vec(),
            false => usual.map(|position| position as i64).collect(),
        };
        let tokens = self.tokens;
        ensure!(positions.len() == tokens, "{} position_ids for {tokens} tokens", positions.len());
        if let Some(position) = positions.iter().find(|at| !(0..rows as i64).contains(at)) {
            return Err(invalid!("position {position} is outside the {rows} rows of cos_cache"));
        }
        let (cos, sin) = (cos.as_slice::<f32>()?, sin.as_slice::<f32>()?);
        let interleaved = call.attr("rotary_interleaved");
        let rotate = |part: Tensor| -> Result<Tensor> {
            let (features, mut part) = (part.len() / tokens, call.memory().make_mut(part)?);
            for (token, &at) in part.as_mut_slice()?.chunks_exact_mut(features).zip(&positions) {
                let angles = [cos, sin].map(|cache| &cache[at as usize * pairs..][..pairs]);
                token.chunks_exact_mut(width).for_each(|it| rotate_head(it, angles, interleaved));
            }
            Ok(part.finish())
        };
        let [query, key, value] = self.parts;
        Ok(Projections { parts: [rotate(query)?, rotate(key)?, value], ..self })
    }

    /// The key and the value of one head of a token.
    pub(super) fn entry(&self, token: usize, head: usize) -> Result<[&[f32]; 2]> {
        let (at, width) =
            ((token * self.layout.heads + head) * self.layout.width, self.layout.width);
        Ok([&self.parts[1].as_slice()?[at..][..width], &self.parts[2].as_slice()?[at..][..width]])
    }

    /// The attention of the queries, with the `leading` sizes before each token's features.
    pub(super) fn attend(
        &self,
        call: &Call,
        sequences: &[PagedSequence],
        leading: [usize; 2],
    ) -> Result<Tensor> {
        let sinks = call.optional(SINKS)?.cloned();
        let sinks = sinks.map(|sinks| numeric::convert(call, sinks, DType::F32)).transpose()?;
        let (heads, width) = (self.heads, self.layout.width);
        ensure!(
            sinks.as_ref().is_none_or(|sinks| sinks.len() == heads),
            "head_sink must hold a score for each of the {heads} heads"
        );
        let op = PagedAttention {
            layout: self.layout,
            group_size: heads / self.layout.heads,
            scale: Some(call.attr("scale"))
                .filter(|scale| *scale != 0.0)
                .unwrap_or((width as f32).sqrt().recip()),
            softcap: Some(call.attr("softcap")).filter(|cap| *cap > 0.0),
            window: window(call.attrs())?,
            sinks: sinks.as_ref().map(Tensor::as_slice).transpose()?,
        };
        for PagedSequence { keys, queries: (first, end), .. } in sequences {
            let seen = op.window.min((first + keys).div_ceil(2));
            call.count_multiply_adds((end - first) * seen * 2 * heads * width);
        }
        let queries = self.parts[0].as_slice()?;
        let out =
            call.memory().build([leading[0], leading[1], heads * width], |out: &mut [f32]| {
                op.run(call.pool(), sequences, queries, out);
            })?;
        numeric::convert(call, out, self.dtype)
    }
}

/// How many keys a query sees at most.
pub(super) fn window(attrs: Attributes) -> Result<usize> {
    match attrs.get::<i64>("local_window_size") {
        -1 => Ok(usize::MAX),
        size @ 1.. => Ok(size.try_into().unwrap_or(usize::MAX)),
        size => Err(invalid!("local_window_size is {size}, expected -1 or at least 1")),
    }
}
