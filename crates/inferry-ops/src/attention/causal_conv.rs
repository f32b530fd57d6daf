//! CausalConvWithState: a depthwise convolution over time that carries its last inputs along.

use inferry_ir::{Dim, Fact};
use inferry_kernels::{Activation, Unary};
use inferry_tensor::{DType, Tensor, ToSize};

use crate::error::{ensure, invalid, unsupported};
use crate::layout::{View, concat};
use crate::numeric::{self, Types};
use crate::{Call, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        r#"CausalConvWithState(input, weight, bias?, past_state?) -> (output, present_state)
            {activation: string = "none", dilation: int = 1}"#,
        infer,
        eval,
    );
}

fn infer(site: &Site) -> [Fact; 2] {
    let history = site
        .dim(1, 2)
        .value()
        .and_then(|taps| taps.checked_sub(1)?.checked_mul(site.attr("dilation")))
        .filter(|history| *history >= 0);
    let state = vec![site.dim(0, 0), site.dim(0, 1), history.map_or_else(Dim::unknown, Dim::from)];
    [Site::like_input(site), site.shaped(Some(state))]
}

fn eval(call: &mut Call) -> Result<[Tensor; 2]> {
    let dtype = Types::Floats.check_all(call)?;
    if dtype == DType::F64 {
        return Err(unsupported!("the input must hold floats of 16 or 32 bits, found {dtype}"));
    }
    let silu =
        call.attrs().choice("activation", &[("none", false), ("silu", true), ("swish", true)])?;
    let (x, weight, dilation) = (call.tensor(0)?, call.tensor(1)?, call.attr::<i64>("dilation"));
    let (&[batches, channels, len], &[filters, 1, taps @ (1..)]) = (x.shape(), weight.shape())
    else {
        return Err(invalid!(
            "input {:?} and weight {:?} must be [batch, channels, length] and [channels, 1, taps]",
            x.shape(),
            weight.shape()
        ));
    };
    ensure!(filters == channels, "the input has {channels} channels, and the weight {filters}");
    ensure!(dilation > 0, "dilation is {dilation}, but must be positive");
    let history = (taps - 1).saturating_mul(dilation.to_size());
    let given_or_zeros = |index: usize, shape: &[usize]| -> Result<Tensor> {
        let Some(given) = call.optional(index)? else {
            return Ok(call.memory().zeroed(dtype, shape)?.finish());
        };
        let found = given.shape();
        ensure!(found == shape, "{} has shape {found:?}, expected {shape:?}", call.name(index));
        Ok(given.clone())
    };
    let (bias, past) =
        (given_or_zeros(2, &[channels])?, given_or_zeros(3, &[batches, channels, history])?);
    let padded = concat(call, &[&past, x], 2)?;
    let state = View::of(&padded).sliced(2, len, history, 1).to_tensor(call)?;

    let [padded, weight, bias] =
        [&padded, weight, &bias].map(|one| one.cast(DType::F32, call.memory()));
    let (padded, weight, bias) = (padded?, weight?, bias?);
    let (padded, weight, bias) =
        (padded.as_slice::<f32>()?, weight.as_slice::<f32>()?, bias.as_slice::<f32>()?);
    call.count_multiply_adds(x.len().saturating_mul(taps));
    let mut y = call.memory().build(x.shape(), |out: &mut [f32]| {
        for (row, out) in out.chunks_exact_mut(len.max(1)).enumerate() {
            let channel = row % channels;
            out.fill(bias[channel]);
            for (tap, weight) in weight[channel * taps..][..taps].iter().enumerate() {
                let inputs = &padded[row * (history + len) + tap * dilation.to_size()..];
                out.iter_mut().zip(inputs).for_each(|(out, x)| *out += weight * x);
            }
        }
    })?;
    if silu {
        // The activation sees the convolution as a separate op would have rounded it.
        let rounded = numeric::convert(call, numeric::convert(call, y, dtype)?, DType::F32)?;
        y = numeric::map_kernel(call, Unary::Activation(Activation::Silu), rounded)?;
    }
    Ok([numeric::convert(call, y, dtype)?, state])
}
