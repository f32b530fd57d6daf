//! PackedAttention: self-attention on each sequence's selected tokens.

use inferry_ir::Fact;
use inferry_kernels::attention::{Attention, Heads};
use inferry_tensor::{DType, Tensor};

use super::{Bias, Selection};
use crate::attention::attend;
use crate::error::{ensure, invalid};
use crate::{Call, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    // Tokens come first, then head and feature. The output has the queries' tokens.
    ops.add(
        "PackedAttention(q, k, v, bias?, query_tokens?, key_tokens?) -> (output)
            {scale: float = 1, zero_nan_rows: int = 0, zero_masked_rows: int = 0}",
        infer,
        eval,
    );
}

fn infer(site: &Site) -> Fact {
    let dims = site
        .shape(0)
        .zip(site.shape(2))
        .and_then(|(q, v)| Some([q.get(..3)?, v.get(3..)?].concat()));
    Fact::partial(DType::F32, dims)
}

/// `count` tokens of a tensor from row `first` on, as a batch of one.
fn rows(tensor: &Tensor, first: usize, count: usize) -> Result<Heads<'_>> {
    let (heads, features) = (tensor.shape()[2], tensor.shape()[3]);
    let data = &tensor.as_slice()?[first * heads * features..];
    Ok(Heads {
        data,
        shape: [1, heads, count, features],
        strides: [0, features, heads * features, 1],
    })
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let (q, k, v) = (call.tensor(0)?, call.tensor(1)?, call.tensor(2)?);
    let mismatch = || {
        invalid!(
            "the shapes of queries {:?}, keys {:?} and values {:?} do not fit",
            q.shape(),
            k.shape(),
            v.shape()
        )
    };
    let (&[q0, q1, heads, features], &[.., out_features]) = (q.shape(), v.shape()) else {
        return Err(mismatch());
    };
    let (query_tokens, key_tokens) = (Selection::of(call, 4, q)?, Selection::of(call, 5, k)?);
    let fits = k.shape()[2..] == [heads, features]
        && v.shape() == [k.shape()[0], k.shape()[1], heads, out_features]
        && (query_tokens.batches, query_tokens.positions)
            == (key_tokens.batches, key_tokens.positions);
    fits.then_some(()).ok_or_else(mismatch)?;
    let bias = call.optional(3)?.map(|bias| Bias::new(bias, &key_tokens)).transpose()?;
    let bias_heads = bias.as_ref().map_or(1, |bias| bias.shape[1]);
    ensure!(
        bias_heads == 1 || bias_heads == heads,
        "the bias has {bias_heads} heads, expected 1 or {heads}"
    );

    let mut result = call.memory().uninit(DType::F32, [q0, q1, heads, out_features])?;
    let (out, width) = (result.as_mut_slice::<f32>()?, heads * out_features);
    let (mut first_query, mut first_key) = (0, 0);
    for batch in 0..if out.is_empty() { 0 } else { key_tokens.batches } {
        let [queries, keys] =
            [query_tokens, key_tokens].map(|tokens| Vec::from_iter(tokens.positions_of(batch)));
        let shape = [1, heads, queries.len(), keys.len()];
        let mut gathered = None;
        let op = Attention {
            q: rows(q, first_query, queries.len())?,
            k: rows(k, first_key, keys.len())?,
            v: rows(v, first_key, keys.len())?,
            bias: match &bias {
                Some(bias) if !shape.contains(&0) => Some(Heads {
                    shape,
                    ..select(call, bias, batch, [&queries, &keys], &mut gathered)?
                }),
                _ => None,
            },
            scale: call.attr("scale"),
            zero_nan_rows: call.attr("zero_nan_rows"),
        };
        attend(
            call,
            &op,
            &mut out[first_query * width..][..queries.len() * width],
            [0, out_features, width],
        );
        call.count_multiply_adds(
            (queries.len() * heads * (features + out_features)).saturating_mul(keys.len()),
        );
        (first_query, first_key) = (first_query + queries.len(), first_key + keys.len());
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
