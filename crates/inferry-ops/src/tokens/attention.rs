//! PackedAttention: self-attention on each sequence's selected tokens.

use inferry_ir::Fact;
use inferry_kernels::attention::{Attention, Heads};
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
        [k.shape[1], k.shape[3]] == [heads, features]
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
        let op = Attention {
            q: queries.part(q),
            k: keys.part(k),
            v: keys.part(v),
            bias: match &bias {
                Some(bias) if !shape.contains(&0) => {
                    Some(Heads { shape, ..select(call, bias, batch, tokens, &mut gathered)? })
                }
                _ => None,
            },
            scale: call.attr("scale"),
            zero_nan_rows: call.attr("zero_nan_rows"),
        };
        fused::attend(call, &op, &mut out[queries.offset(&out_strides)..], out_strides);
        let scores = shape.into_iter().fold(1, usize::saturating_mul);
        call.count_multiply_adds(scores.saturating_mul(features + out_features));
    }
    Ok(result.finish())
}

/// The bias between these positions of one sequence. It is copied to `storage` only if they have gaps.
fn select<'a>(
    call: &Call,
    bias: &Bias<'a>,
    batch: usize,
    [queries, keys]: [&[usize]; 2],
    storage: &'a mut Option<Tensor>,
) -> Result<Heads<'a>> {
    let [batch_stride, head_stride, query_stride, key_stride] = bias.strides;
    let has_gaps =
        |positions: &[usize]| positions[positions.len() - 1] - positions[0] >= positions.len();
    if !has_gaps(queries) && !has_gaps(keys) {
        let data =
            &bias.data[batch * batch_stride + queries[0] * query_stride + keys[0] * key_stride..];
        return Ok(Heads { data, shape: bias.shape, strides: bias.strides });
    }
    let shape = [1, bias.shape[1], queries.len(), keys.len()];
    let copy = call.memory().build(shape, |out: &mut [f32]| {
        for (index, out) in out.chunks_mut(keys.len()).enumerate() {
            let row = bias.row(batch, index / queries.len(), queries[index % queries.len()]);
            out.iter_mut().zip(keys).for_each(|(out, key)| *out = row[key * key_stride]);
        }
    })?;
    let head_stride = if head_stride == 0 { 0 } else { queries.len() * keys.len() };
    Ok(Heads {
        data: storage.insert(copy).as_slice()?,
        shape,
        strides: [0, head_stride, keys.len(), 1],
    })
}
