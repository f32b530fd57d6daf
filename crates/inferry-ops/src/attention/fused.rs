//! FusedAttention, which the optimiser makes of attention that a model spells out.
//!
//! It is `softmax(scale * q x transpose(k) + bias) x v` on float32 tensors of rank 4, and
//! broadcasts wherever the separate ops would. Each `*_perm` is a Transpose that costs nothing: it
//! takes an input to batch, head, position, feature, or the result from there to the output.
//! `score_bound` is a number that the optimiser has proved no scaled score to exceed in magnitude.
//!
//! `group_size` queries' heads share each head of keys and values. A query sees only `keys_before`
//! and `keys_after` its own position, where those are given; the bias then holds only 0 and -inf.

use inferry_ir::{Dim, Fact};
use inferry_kernels::attention::{Attention, Band, Heads, attention};
use inferry_tensor::{DType, Tensor, ToSize, row_major_strides};

use crate::error::ensure;
use crate::slicing::{self, OutputAxis, Slicing};
use crate::{Attributes, Call, Registry, Result, Site, args};

pub(crate) const ATTRIBUTES: &str = "{scale: float = 1, zero_nan_rows: int = 0,
    zero_masked_rows: int = 0, score_bound: float?, group_size: int = 1, keys_before: int?,
    keys_after: int?, q_perm: ints = [0, 1, 2, 3],
    k_perm: ints = [0, 1, 2, 3], v_perm: ints = [0, 1, 2, 3], output_perm: ints = [0, 1, 2, 3]}";

pub(super) fn register(ops: &mut Registry) {
    ops.add(&format!("FusedAttention(q, k, v, bias?) -> (output) {ATTRIBUTES}"), infer, eval)
        .sliced_by(sources);
}

const INPUT_PERMS: [&str; 3] = ["q_perm", "k_perm", "v_perm"];

pub(crate) fn permuted<D: Clone>(dims: &[D], attrs: Attributes, perm: &str) -> Result<[D; 4]> {
    ensure!(dims.len() == 4, "attention takes tensors of rank 4, found rank {}", dims.len());
    let order = args::permutation(attrs.get(perm), 4)?;
    Ok(std::array::from_fn(|axis| dims[order[axis]].clone()))
}

/// The band of a node whose first query has this position among its keys.
pub(crate) fn band(attrs: Attributes, first_position: isize) -> Band {
    let reach = |name| {
        attrs.get::<Option<i64>>(name).and_then(|keys| keys.try_into().ok()).unwrap_or(usize::MAX)
    };
    Band { first_position, before: reach("keys_before"), after: reach("keys_after") }
}

pub(crate) fn group_size(attrs: Attributes) -> usize {
    attrs.get::<i64>("group_size").max(1).to_size()
}

fn infer(site: &Site) -> Fact {
    let dims = || {
        let [q, k, v] = [0, 1, 2]
            .map(|index| permuted(site.shape(index)?, site.attrs(), INPUT_PERMS[index]).ok());
        let ([q0, q1, queries, _], [k0, k1, keys, _], [v0, v1, _, features]) = (q?, k?, v?);
        let [k1, v1] = [k1, v1].map(|heads| heads * Dim::from(group_size(site.attrs()) as i64));
        let mut scores =
            [args::broadcast_dims(&[q0, q1], &[k0, k1])?, vec![queries, keys]].concat();
        if site.has(3) {
            scores = args::broadcast_dims(&scores, site.shape(3)?)?;
        }
        let leading = args::broadcast_dims(scores.get(..2)?, &[v0, v1])?;
        let result: Vec<Dim> = leading.into_iter().chain([scores[2].clone(), features]).collect();
        Some(permuted(&result, site.attrs(), "output_perm").ok()?.to_vec())
    };
    Fact::tensor(DType::F32, dims().unwrap_or_else(|| args::unknown_dims(4)))
}

/// An input as batch, head, position, feature.
pub(crate) fn heads<'a>(call: &'a Call, index: usize) -> Result<Heads<'a>> {
    let (tensor, perm) = (call.tensor(index)?, INPUT_PERMS[index]);
    let shape = permuted(tensor.shape(), call.attrs(), perm)?;
    let strides = permuted(&row_major_strides(tensor.shape()), call.attrs(), perm)?;
    Ok(Heads { data: tensor.as_slice()?, shape, strides })
}

/// The output's shape for a result of batch, head, position, feature, and the first three's strides.
pub(crate) fn output_layout(call: &Call, result: [usize; 4]) -> Result<([usize; 4], [usize; 3])> {
    let order = args::permutation(call.attr("output_perm"), 4)?;
    ensure!(order[3] == 3, "the output must keep its features last");
    let shape = permuted(&result, call.attrs(), "output_perm")?;
    let mut strides = [0; 3];
    order[..3]
        .iter()
        .zip(row_major_strides(&shape))
        .for_each(|(&axis, stride)| strides[axis] = stride);
    Ok((shape, strides))
}

fn broadcast_to(heads: Heads<'_>, shape: [usize; 4]) -> Heads<'_> {
    let strides =
        std::array::from_fn(
            |axis| if heads.shape[axis] == shape[axis] { heads.strides[axis] } else { 0 },
        );
    Heads { shape, strides, ..heads }
}

/// Runs the kernel. With `zero_masked_rows`, a query that sees no key then gets zeros, while
/// any other NaN stays.
pub(crate) fn attend(call: &Call, op: &Attention, out: &mut [f32], out_strides: [usize; 3]) {
    attention(call.pool(), op, out, out_strides);
    let [batches, heads, queries, _] = op.q.shape;
    let may_mask = op.bias.is_some() || op.band.before.min(op.band.after) < usize::MAX;
    if !may_mask || !call.attr::<bool>("zero_masked_rows") || out.is_empty() {
        return;
    }
    for row in 0..batches * heads * queries {
        let place = [row / queries / heads, row / queries % heads, row % queries];
        let offset = |strides: &[usize]| {
            place.iter().zip(strides).map(|(at, stride)| at * stride).sum::<usize>()
        };
        let is_masked = |key: usize| {
            op.bias.is_some_and(|bias| {
                bias.data[offset(&bias.strides) + key * bias.strides[3]] == f32::NEG_INFINITY
            })
        };
        if op.band.visible(place[2], op.k.shape[2]).all(is_masked) {
            out[offset(&out_strides)..][..op.v.shape[3]].fill(0.0);
        }
    }
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let (q, k, v, bias) = (heads(call, 0)?, heads(call, 1)?, heads(call, 2)?, call.optional(3)?);
    let group_size = group_size(call.attrs());
    let served = |x: Heads| [x.shape[0], x.shape[1].saturating_mul(group_size)];
    let mut scores = args::broadcast_shape(&q.shape[..2], &served(k))?;
    scores.extend([q.shape[2], k.shape[2]]);
    scores = args::broadcast_shape(&scores, bias.map_or(&[], Tensor::shape))?;
    let leading = args::broadcast_shape(&scores[..2], &served(v))?;
    let fits = scores.len() == 4 && q.shape[3] == k.shape[3] && scores[3] == v.shape[2];
    ensure!(
        fits,
        "the shapes of queries {:?}, keys {:?} and values {:?} do not fit",
        q.shape,
        k.shape,
        v.shape
    );
    let with_heads = |positions, features| [leading[0], leading[1], positions, features];
    let (queries, keys) = (scores[2], scores[3]);

    let (shape, out_strides) = output_layout(call, with_heads(queries, v.shape[3]))?;

    let bias = bias.map(|bias| -> Result<_> {
        let strides = args::broadcast_strides(bias.shape(), 4);
        Ok(Heads {
            data: bias.as_slice()?,
            shape: with_heads(queries, keys),
            strides: std::array::from_fn(|axis| strides[axis]),
        })
    });
    let op = Attention {
        q: broadcast_to(q, with_heads(queries, q.shape[3])),
        k: broadcast_to(k, [leading[0], leading[1] / group_size, keys, k.shape[3]]),
        v: broadcast_to(v, [leading[0], leading[1] / group_size, keys, v.shape[3]]),
        bias: bias.transpose()?,
        band: band(call.attrs(), 0),
        scale: call.attr("scale"),
        zero_nan_rows: call.attr("zero_nan_rows"),
    };
    let score_count = with_heads(queries, keys).into_iter().fold(1, usize::saturating_mul);
    call.count_multiply_adds(score_count.saturating_mul(q.shape[3] + v.shape[3]));
    Ok(call.memory().build(shape, |out| attend(call, &op, out, out_strides))?)
}

/// Batches and ungrouped heads are independent throughout. So are queries, unless a band makes them
/// depend on their positions.
fn sources(site: &Site, axis: OutputAxis) -> Slicing {
    let source = |perm, at: usize| args::permutation(site.attr(perm), 4).ok()?.get(at).copied();
    let logical = source("output_perm", axis.index)?;
    let mut reads = vec![(3, slicing::aligned(site, 3, logical, 4)?)];
    let sliced = match logical {
        0 => &INPUT_PERMS[..],
        1 if group_size(site.attrs()) == 1 => &INPUT_PERMS[..],
        2 if band(site.attrs(), 0) == Band::OPEN => &INPUT_PERMS[..1],
        _ => return None,
    };
    for (input, perm) in sliced.iter().enumerate() {
        reads.push((input, slicing::unless_broadcast(site, input, source(perm, logical)?)?));
    }
    slicing::reading(site, reads)
}
