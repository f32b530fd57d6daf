//! PackedAttention: self-attention on each sequence's selected tokens.

use inferry_ir::Fact;
use inferry_kernels::attention::{Attention, Band, Heads};
use inferry_tensor::{DType, Tensor};

use super::{Bias, Selection};
use crate::attention::fused::{self, ATTRIBUTES};
use crate::error::ensure;
use crate::{Call, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    // FusedAttention on packed tensors. The output has the queries' tokens.
    ops.add(
        &format!(
            "PackedAttention(q, k, v, bias?, query_tokens?, key_tokens?) -> (output) {ATTRIBUTES}"
        ),
        infer,
        eval,
    );
}

fn infer(site: &Site) -> Fact {
    let dims = || {
        let mut result = fused::permuted(site.shape(0)?, site.attrs(), "q_perm").ok()?;
        [_, _, _, result[3]] = fused::permuted(site.shape(2)?, site.attrs(), "v_perm").ok()?;
        Some(fused::permuted(&result, site.attrs(), "output_perm").ok()?.to_vec())
    };
    Fact::partial(DType::F32, dims())
}

/// The tokens of one sequence.
struct Sequence {
    positions: Vec<usize>,
    /// The batch and the position at which a tensor holds the first.
    start: [usize; 2],
}

impl Sequence {
    fn each(tokens: Selection) -> impl Iterator<Item = Sequence> {
        (0..tokens.batches).scan(0, move |before, batch| {
            let positions = Vec::from_iter(tokens.positions_of(batch));
            let start = if tokens.flags.is_some() { [0, *before] } else { [batch, 0] };
            *before += positions.len();
            Some(Sequence { positions, start })
        })
    }

    fn offset(&self, strides: &[usize]) -> usize {
        self.start[0] * strides[0] + self.start[1] * strides[2]
    }

    /// Its part of a tensor, as a batch of one.
    fn part<'a>(&self, Heads { data, shape, strides }: Heads<'a>) -> Heads<'a> {
        let data = data.get(self.offset(&strides)..).unwrap_or_default();
        Heads { data, shape: [1, shape[1], self.positions.len(), shape[3]], strides }
    }
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let (q, k, v) = (fused::heads(call, 0)?, fused::heads(call, 1)?, fused::heads(call, 2)?);
    let ([batches, heads, positions, features], out_features) = (q.shape, v.shape[3]);
    let query_tokens = Selection::of(call, 4, [batches, positions])?;
    let key_tokens = Selection::of(call, 5, [k.shape[0], k.shape[2]])?;
    ensure!(
        [k.shape[1].saturating_mul(fused::group_size(call.attrs())), k.shape[3]]
            == [heads, features]
            && v.shape[..3] == k.shape[..3]
            && (query_tokens.batches, query_tokens.positions)
                == (key_tokens.batches, key_tokens.positions),
        "the shapes of queries {:?}, keys {:?} and values {:?} do not fit",
        q.shape,
        k.shape,
        v.shape
    );
    let bias = call.optional(3)?.map(|bias| Bias::new(bias, &key_tokens)).transpose()?;
    let bias_heads = bias.as_ref().map_or(1, |bias| bias.shape[1]);
    ensure!(
        bias_heads == 1 || bias_heads == heads,
        "the bias has {bias_heads} heads, expected 1 or {heads}"
    );

    let (shape, out_strides) =
        fused::output_layout(call, [batches, heads, positions, out_features])?;
    let mut result = call.memory().uninit(DType::F32, shape)?;
    let out = result.as_mut_slice::<f32>()?;
    let sequences = Sequence::each(query_tokens).zip(Sequence::each(key_tokens));
    for (batch, (queries, keys)) in sequences.enumerate() {
        if out.is_empty() || queries.positions.is_empty() {
            continue;
        }
        let shape = [1, heads, queries.positions.len(), keys.positions.len()];
        let (tokens, mut gathered) = ([&queries.positions[..], &keys.positions], None);
        let (bias, band) = select(call, bias.as_ref(), batch, tokens, &mut gathered)?;
        let op = Attention {
            q: queries.part(q),
            k: keys.part(k),
            v: keys.part(v),
            bias: bias.map(|bias| Heads { shape, ..bias }),
            band,
            scale: call.attr("scale"),
            zero_nan_rows: call.attr("zero_nan_rows"),
        };
        fused::attend(call, &op, &mut out[queries.offset(&out_strides)..], out_strides);
        let scores = shape.into_iter().fold(1, usize::saturating_mul);
        call.count_multiply_adds(scores.saturating_mul(features + out_features));
    }
    Ok(result.finish())
}

/// The bias and the band between these positions of one sequence. If they have gaps, the two are
/// joined in `storage`.
fn select<'a>(
    call: &Call,
    bias: Option<&Bias<'a>>,
    batch: usize,
    [queries, keys]: [&[usize]; 2],
    storage: &'a mut Option<Tensor>,
) -> Result<(Option<Heads<'a>>, Band)> {
    let band = fused::band(call.attrs(), 0);
    if keys.is_empty() || (bias.is_none() && band == Band::OPEN) {
        return Ok((None, Band::OPEN));
    }
    let has_gaps =
        |positions: &[usize]| positions[positions.len() - 1] - positions[0] >= positions.len();
    if !has_gaps(queries) && !has_gaps(keys) {
        let part = bias.map(|&Bias { data, shape, strides }| {
            let start = batch * strides[0] + queries[0] * strides[2] + keys[0] * strides[3];
            Heads { data: &data[start..], shape, strides }
        });
        return Ok((part, Band { first_position: queries[0] as isize - keys[0] as isize, ..band }));
    }
    let shape = [1, bias.map_or(1, |bias| bias.shape[1]), queries.len(), keys.len()];
    let copy = call.memory().build(shape, |out: &mut [f32]| {
        for (index, out) in out.chunks_mut(keys.len()).enumerate() {
            let (head, query) = (index / queries.len(), queries[index % queries.len()]);
            let row = bias.map(|bias| (bias.row(batch, head, query), bias.strides[3]));
            let visible = band.visible(query, usize::MAX);
            for (out, key) in out.iter_mut().zip(keys) {
                let term = row.map_or(0.0, |(row, step)| row[key * step]);
                *out = if visible.contains(key) { term } else { f32::NEG_INFINITY };
            }
        }
    })?;
    let head_stride = if shape[1] == 1 { 0 } else { queries.len() * keys.len() };
    let data = storage.insert(copy).as_slice()?;
    Ok((Some(Heads { data, shape, strides: [0, head_stride, keys.len(), 1] }), Band::OPEN))
}
