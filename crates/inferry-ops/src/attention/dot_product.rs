//! Attention.
//!
//! `pad_mask` says that a mask with too few keys hides the rest, as it does since opset 24.
//! Without it, a mask of one column broadcasts.

use inferry_ir::Fact;
use inferry_kernels::attention::{Attention, Band, Heads, attention};
use inferry_tensor::{DType, Tensor};

use super::operand::{self, HeadedInput};
use super::{mask, steps};
use crate::error::ensure;
use crate::layout::concat;
use crate::{Call, Registry, Result, Site, args, numeric};

const PAST_KEY: usize = 4;
const PAST_VALUE: usize = 5;
const SCORES_OUTPUT: usize = 3;

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        "Attention(Q, K, V, attn_mask?, past_key?, past_value?, nonpad_kv_seqlen?)
            -> (Y, present_key?, present_value?, qk_matmul_output?)
            {is_causal: int = 0, q_num_heads: int?, kv_num_heads: int?, scale: float?,
            softcap: float = 0, softmax_precision: type?, qk_matmul_output_mode: int = 0,
            left_window_size: int = -1, right_window_size: int = -1, pad_mask: int = 1}",
        infer,
        eval,
    );
}

fn infer(site: &Site) -> [Fact; 4] {
    let [batches, heads, queries, _] = HeadedInput::dims(site, 0, "q_num_heads");
    let [k, v] = [(1, PAST_KEY), (2, PAST_VALUE)].map(|(new, past)| {
        let mut dims = HeadedInput::dims(site, new, "kv_num_heads");
        if site.has(past) {
            dims[2] = args::as_size(site.dim(past, 2) + dims[2].clone());
        }
        dims
    });
    let scores = vec![batches.clone(), heads.clone(), queries.clone(), k[2].clone()];
    let y = site.input(0).rank().map(|rank| match rank {
        3 => vec![batches, queries, args::as_size(heads * v[3].clone())],
        _ => vec![batches, heads, queries, v[3].clone()],
    });
    let values = Fact::partial(site.dtype(2), Some(v.into()));
    [site.shaped(y), site.shaped(Some(k.into())), values, site.shaped(Some(scores))]
}

fn eval(call: &mut Call) -> Result<Vec<Tensor>> {
    let q = HeadedInput::read(call, 0, "q_num_heads")?;
    let [k, v] = [1, 2].map(|index| HeadedInput::read(call, index, "kv_num_heads"));
    let (k, v, dtype) = (k?, v?, q.tensor.dtype());
    k.tensor.expect(dtype)?;
    ensure!(
        call.has(PAST_KEY) == call.has(PAST_VALUE),
        "past_key and past_value must be given together"
    );
    ensure!(
        !(call.has(PAST_KEY) && call.has(mask::LENGTHS)),
        "nonpad_kv_seqlen cannot be given with past_key"
    );
    operand::check_fit(q.shape, k.shape, v.shape)?;
    let new_keys = k.shape[2];
    let (k, v) = (after_past(call, k, PAST_KEY)?, after_past(call, v, PAST_VALUE)?);
    operand::check_fit(q.shape, k.shape, v.shape)?;

    let [batches, heads, queries, _] = q.shape;
    let scores = [batches, heads, queries, k.shape[2]];
    let bias = mask::bias(call, scores, k.shape[2] - new_keys, numeric::widened(dtype))?;
    let precision = steps::softmax_precision(call)?.unwrap_or(dtype);
    let fits_kernel = [dtype, v.tensor.dtype(), precision] == [DType::F32; 3]
        && [&q, &k, &v].iter().all(|operand| !operand.tensor.is_empty())
        && call.attr::<f32>("softcap") <= 0.0
        && !call.wants(SCORES_OUTPUT);
    let (y, shown) = if fits_kernel {
        (fused(call, [&q, &k, &v], bias.as_ref())?, None)
    } else {
        stepwise(call, [&q, &k, &v], bias.as_ref(), precision)?
    };

    let mut outputs = vec![y];
    if (1..=SCORES_OUTPUT).any(|index| call.wants(index)) {
        outputs.extend([k.unpacked(call)?, v.unpacked(call)?]);
    }
    outputs.extend(shown);
    outputs.truncate(call.output_count());
    Ok(outputs)
}

/// The cache in the input `past`, if there is one, followed by `new`.
fn after_past(call: &Call, new: HeadedInput, past: usize) -> Result<HeadedInput> {
    let Some(past) = call.optional(past)? else { return Ok(new) };
    ensure!(past.rank() == 4, "a cache must have rank 4, found shape {:?}", past.shape());
    let tensor = concat(call, &[past, &new.unpacked(call)?], 2)?;
    Ok(HeadedInput { shape: std::array::from_fn(|axis| tensor.shape()[axis]), tensor })
}

fn fused(call: &Call, [q, k, v]: [&HeadedInput; 3], bias: Option<&Tensor>) -> Result<Tensor> {
    let ([batches, heads, queries, features], [.., keys, width]) = (q.shape, v.shape);
    let scores = [batches, heads, queries, keys];
    let bias_heads = bias.map(|bias| -> Result<_> {
        let strides = args::broadcast_strides(bias.shape(), 4);
        let strides = std::array::from_fn(|axis| strides[axis]);
        Ok(Heads { data: bias.as_slice()?, shape: scores, strides })
    });
    let op = Attention {
        q: q.heads()?,
        k: k.heads()?,
        v: v.heads()?,
        bias: bias_heads.transpose()?,
        band: Band::OPEN,
        scale: steps::scale(call, features) as f32,
        // That would also hide a NaN in the inputs.
        zero_nan_rows: false,
    };
    call.count_multiply_adds(scores.into_iter().fold(features + width, usize::saturating_mul));

    let shape = [batches, heads, queries, width];
    let mut y = if q.is_packed() {
        call.memory().uninit(DType::F32, [batches, queries, heads.saturating_mul(width)])?
    } else {
        call.memory().uninit(DType::F32, shape)?
    };
    let strides @ [batch, head, query, _] = operand::strides(shape, q.is_packed());
    attention(call.pool(), &op, y.as_mut_slice()?, [batch, head, query]);
    if let Some(bias) = bias {
        mask::zero_masked_rows(bias, y.as_mut_slice()?, shape, strides)?;
    }
    Ok(y.finish())
}

/// The result, and the scores at the stage that the node asks for, if it does.
fn stepwise(
    call: &Call,
    [q, k, v]: [&HeadedInput; 3],
    bias: Option<&Tensor>,
    precision: DType,
) -> Result<(Tensor, Option<Tensor>)> {
    let (dtype, mode) = (q.tensor.dtype(), call.attr::<i64>("qk_matmul_output_mode"));
    ensure!((0..=3).contains(&mode), "qk_matmul_output_mode is {mode}, expected 0 to 3");
    let mut shown = None;
    let mut offer = |stage: i64, scores: &Tensor| {
        if stage == mode && call.wants(SCORES_OUTPUT) {
            shown = Some(scores.clone());
        }
    };

    let scale = steps::scale(call, q.shape[3]);
    let mut scores = steps::scores(call, q.unpacked(call)?, k.unpacked(call)?, scale)?;
    offer(0, &scores);
    let cap = f64::from(call.attr::<f32>("softcap"));
    if cap > 0.0 {
        scores = steps::map(call, scores, &|x| cap * (x / cap).tanh())?;
    }
    offer(1, &scores);
    if let Some(bias) = bias {
        let (wide, bias) =
            (scores.cast(DType::F64, call.memory())?, bias.cast(DType::F64, call.memory())?);
        let add =
            |score: f64, bias: f64| if bias == f64::NEG_INFINITY { bias } else { score + bias };
        scores = numeric::convert(call, numeric::zip(call, &wide, &bias, add)?, dtype)?;
    }
    offer(2, &scores);
    let weights = steps::softmax(call, numeric::convert(call, scores, precision)?, 0.0)?;
    let weights = numeric::convert(call, weights, dtype)?;
    offer(3, &weights);

    let mut y = steps::mix(call, &weights, v.unpacked(call)?)?;
    if q.is_packed() {
        let [batches, heads, queries, _] = q.shape;
        let shape = [batches, queries, heads.saturating_mul(v.shape[3])];
        y = operand::swap_heads_and_positions(call, &y)?.reshape(shape)?;
    }
    Ok((y, shown))
}
