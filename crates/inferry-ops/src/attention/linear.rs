//! LinearAttention: a recurrence over one matrix for each head, computed in float32.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Tensor};

use super::operand::HeadedInput;
use crate::error::{ensure, unsupported};
use crate::numeric::{self, Types};
use crate::{Call, Registry, Result, Site, args};

const PAST: usize = 3;
const DECAY: usize = 4;
const BETA: usize = 5;

/// Whether each rule has a decay, and whether it has a delta correction.
const RULES: [(&str, [bool; 2]); 4] = [
    ("linear", [false, false]),
    ("gated", [true, false]),
    ("delta", [false, true]),
    ("gated_delta", [true, true]),
];

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        r#"LinearAttention(query, key, value, past_state?, decay?, beta?)
            -> (output, present_state, states?) {q_num_heads: int, kv_num_heads: int,
            v_num_heads: int = 0, scale: float = 0, update_rule: string = "gated_delta"}"#,
        infer,
        eval,
    );
}

/// The attribute that counts the heads of the values and of the state.
fn state_heads_attr(v_num_heads: i64) -> &'static str {
    if v_num_heads == 0 { "kv_num_heads" } else { "v_num_heads" }
}

fn infer(site: &Site) -> [Fact; 3] {
    let [batches, _, tokens, rows] = HeadedInput::dims(site, 0, "q_num_heads");
    let [_, heads, _, columns] =
        HeadedInput::dims(site, 2, state_heads_attr(site.attr("v_num_heads")));
    let out_heads = site.attr::<i64>("q_num_heads").max(site.attr("v_num_heads"));
    let width = args::as_size(Dim::from(out_heads) * columns.clone());
    let state = vec![batches.clone(), heads, rows, columns];
    let mut states = state.clone();
    states.insert(1, tokens.clone());
    let dtype = site.dtype(if site.has(PAST) { PAST } else { 0 });
    let [state, states] = [state, states].map(|dims| Fact::partial(dtype, Some(dims)));
    [site.shaped(Some(vec![batches, tokens, width])), state, states]
}

fn eval(call: &mut Call) -> Result<Vec<Tensor>> {
    let [q, k, v] = operands(call)?;
    let ([batches, q_heads, tokens, rows], [_, heads, _, columns]) = (q.shape, v.shape);
    let [gated, delta] = call.attrs().choice("update_rule", &RULES)?;
    let decay = gate(call, DECAY, gated, [batches, tokens], [heads, heads.saturating_mul(rows)])?;
    let beta = gate(call, BETA, delta, [batches, tokens], [1, heads])?;

    let (dtype, state_shape) = (call.tensor(0)?.dtype(), [batches, heads, rows, columns]);
    let (state_type, mut state) = if call.has(PAST) {
        let (state_type, found) = (Types::Floats.check(call, PAST)?, call.tensor(PAST)?.shape());
        ensure!(found == state_shape, "past_state has shape {found:?}, expected {state_shape:?}");
        (state_type, call.memory().make_mut(numeric::take_as(call, PAST, DType::F32)?)?)
    } else {
        (dtype, call.memory().zeroed(DType::F32, state_shape)?)
    };
    let (memory, out_heads) = (call.memory(), q_heads.max(heads));
    let mut output =
        memory.zeroed(DType::F32, [batches, tokens, out_heads.saturating_mul(columns)])?;
    let kept = if call.wants(2) { tokens } else { 0 };
    let mut states = memory.uninit(DType::F32, [batches, kept, heads, rows, columns])?;
    let mut update = memory.uninit(DType::F32, [columns])?;
    let scale = match call.attr::<f32>("scale") {
        0.0 => 1.0 / (rows as f32).sqrt(),
        given => given,
    };
    call.count_multiply_adds(v.tensor.len().saturating_mul(rows * (2 + out_heads / heads)));

    let (update, out) = (update.as_mut_slice::<f32>()?, output.as_mut_slice::<f32>()?);
    let history = states.as_mut_slice::<f32>()?;
    for (index, state) in
        state.as_mut_slice::<f32>()?.chunks_exact_mut(rows.saturating_mul(columns)).enumerate()
    {
        let (batch, head) = (index / heads, index % heads);
        for token in batch * tokens..(batch + 1) * tokens {
            if let Some(decay) = &decay {
                let rates = share(decay, token, head, heads)?;
                for (row, rate) in state.chunks_exact_mut(rows / rates.len() * columns).zip(rates) {
                    let factor = rate.exp();
                    row.iter_mut().for_each(|value| *value *= factor);
                }
            }
            let key = share(&k.tensor, token, head / (heads / k.shape[1]), k.shape[1])?;
            update.copy_from_slice(share(&v.tensor, token, head, heads)?);
            if let Some(beta) = &beta {
                let count = beta.shape()[2];
                let rate = share(beta, token, head % count, count)?[0];
                add_product(update, -1.0, key, state);
                update.iter_mut().for_each(|value| *value *= rate);
            }
            for (row, key) in state.chunks_exact_mut(columns).zip(key) {
                row.iter_mut().zip(&*update).for_each(|(value, update)| *value += key * update);
            }
            if kept > 0 {
                history[(token * heads + head) * state.len()..][..state.len()]
                    .copy_from_slice(state);
            }
            let readers = out_heads / heads;
            for reader in head * readers..(head + 1) * readers {
                let query = share(&q.tensor, token, reader / (out_heads / q_heads), q_heads)?;
                let out = &mut out[(token * out_heads + reader) * columns..][..columns];
                add_product(out, scale, query, state);
            }
        }
    }
    let results = [(output, dtype), (state, state_type), (states, state_type)];
    let results = results.into_iter().take(call.output_count().min(2 + usize::from(call.wants(2))));
    results.map(|(result, dtype)| numeric::convert(call, result.finish(), dtype)).collect()
}

/// The queries, keys and values, as float32.
fn operands(call: &Call) -> Result<[HeadedInput; 3]> {
    let v_num_heads: i64 = call.attr("v_num_heads");
    let read = |index: usize, heads_attr: &str| -> Result<HeadedInput> {
        let operand = HeadedInput::read(call, index, heads_attr)?;
        ensure!(operand.is_packed(), "{} must have rank 3, found rank 4", call.name(index));
        if operand.tensor.dtype() == DType::F64 {
            return Err(unsupported!("{} must hold floats of 16 or 32 bits", call.name(index)));
        }
        Ok(HeadedInput { tensor: operand.tensor.cast(DType::F32, call.memory())?, ..operand })
    };
    let all = [
        read(0, "q_num_heads")?,
        read(1, "kv_num_heads")?,
        read(2, state_heads_attr(v_num_heads))?,
    ];
    let [q, k, v] = all.each_ref().map(|operand| operand.shape);
    let heads_fit =
        if v_num_heads == 0 { q[1] % k[1] == 0 } else { q[1] == k[1] && v[1] % k[1] == 0 };
    ensure!(
        heads_fit
            && [q[0], q[2], q[3]] == [k[0], k[2], k[3]]
            && [q[0], q[2]] == [v[0], v[2]]
            && q[3] > 0
            && v[3] > 0,
        "queries {q:?}, keys {k:?} and values {v:?} do not fit as [batch, head, position, feature]"
    );
    Ok(all)
}

/// An input that is given exactly if the rule `needs` it, with one of two `widths` for each token.
fn gate(
    call: &Call,
    index: usize,
    needs: bool,
    [batches, tokens]: [usize; 2],
    widths: [usize; 2],
) -> Result<Option<Tensor>> {
    let (rule, verb) = (call.attr::<&str>("update_rule"), if needs { "needs" } else { "takes no" });
    ensure!(call.has(index) == needs, "update_rule {rule:?} {verb} {}", call.name(index));
    let Some(gate) = call.optional(index)? else { return Ok(None) };
    Types::Floats.check(call, index)?;
    let shapes = widths.map(|width| [batches, tokens, width]);
    ensure!(
        shapes.iter().any(|shape| shape == gate.shape()),
        "{} has shape {:?}, expected one of {shapes:?}",
        call.name(index),
        gate.shape()
    );
    Ok(Some(gate.cast(DType::F32, call.memory())?))
}

/// What one of `heads` has of a token's features. Tokens are counted through the whole batch.
fn share(packed: &Tensor, token: usize, head: usize, heads: usize) -> Result<&[f32]> {
    let len = packed.shape()[2] / heads;
    Ok(&packed.as_slice()?[(token * heads + head) * len..][..len])
}

/// Adds `factor * vector x matrix` to `out`.
fn add_product(out: &mut [f32], factor: f32, vector: &[f32], matrix: &[f32]) {
    for (row, weight) in matrix.chunks_exact(out.len()).zip(vector) {
        let weight = factor * weight;
        out.iter_mut().zip(row).for_each(|(out, value)| *out += weight * value);
    }
}
