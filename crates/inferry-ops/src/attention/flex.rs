//! FlexAttention, in which subgraphs may rewrite the scores and the weights.

use inferry_ir::{Fact, Graph};
use inferry_tensor::Tensor;

use super::{operand, steps};
use crate::error::{ensure, invalid};
use crate::numeric::{self, Types};
use crate::{Call, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        "FlexAttention(Q, K, V, captures...) -> (Y)
            {scale: float?, score_mod: graph?, prob_mod: graph?, softmax_precision: type?}",
        infer,
        eval,
    );
}

fn infer(site: &Site) -> Fact {
    site.shaped(Some(vec![site.dim(0, 0), site.dim(0, 1), site.dim(0, 2), site.dim(2, 3)]))
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let dtype = Types::Floats.check(call, 0)?;
    let [q, k, v] = [0, 1, 2].map(|index| -> Result<(Tensor, [usize; 4])> {
        let tensor = call.tensor(index)?;
        tensor.expect(dtype)?;
        let shape = tensor.shape().try_into().map_err(|_| {
            invalid!("{} must have rank 4, found shape {:?}", call.name(index), tensor.shape())
        })?;
        Ok((tensor.clone(), shape))
    });
    let ((q, q_shape), (k, k_shape), (v, v_shape)) = (q?, k?, v?);
    operand::check_fit(q_shape, k_shape, v_shape)?;

    let precision = steps::softmax_precision(call)?.unwrap_or(numeric::widened(dtype));
    let scores = steps::scores(call, q, k, steps::scale(call, q_shape[3]))?;
    let scores = modified(call, "score_mod", numeric::convert(call, scores, precision)?)?;
    let weights = modified(call, "prob_mod", steps::softmax(call, scores, f64::NAN)?)?;
    numeric::convert(call, steps::mix(call, &weights, v)?, dtype)
}

/// What the subgraph in the attribute `name` makes of `x`, or `x` if there is none.
fn modified(call: &Call, name: &str, x: Tensor) -> Result<Tensor> {
    if call.attr::<Option<&Graph>>(name).is_none() {
        return Ok(x);
    }
    let (dtype, shape) = (x.dtype(), x.shape().to_vec());
    let captures = (3..call.input_count()).map(|index| call.value(index).cloned());
    let inputs = std::iter::once(Ok(x.into())).chain(captures).collect::<Result<_>>()?;
    let results = call.run_subgraph(name, 0, inputs)?;
    ensure!(results.len() == 1, "{name} must have one output, found {}", results.len());
    let result =
        results[0].as_tensor().filter(|result| result.shape() == shape).ok_or_else(|| {
            invalid!("{name} must give a tensor of shape {shape:?}, found {}", results[0])
        })?;
    Ok(result.cast(dtype, call.memory())?)
}
