//! Cuts signals into windowed frames. Their DFT is the short-time Fourier transform.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{Tensor, ToSize};

use crate::error::{ensure, invalid};
use crate::numeric::{self, Number, Types, with_float};
use crate::{Call, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    // [batch, samples, parts] to [batch, frames, frame_length, parts].
    ops.add("Frames(signal, frame_step, window?, frame_length?) -> (frames)", infer, |call| {
        let dtype = Types::Floats.check(call, 0)?;
        let frames = with_float!(numeric::widened(dtype), T => frames::<T>(call))?;
        numeric::convert(call, frames, dtype)
    });
}

fn infer(site: &Site) -> Fact {
    let dims = || {
        let [batch, samples, rest @ ..] = site.shape(0)? else { return None };
        let length = match (site.has(3), site.has(2)) {
            (true, _) => args::as_size(site.int(3)?.into()),
            (_, true) => site.shape(2)?.first()?.clone(),
            _ => samples.clone(),
        };
        let step = site.int(1).filter(|step| *step > 0)?;
        let count = args::as_size((samples.clone() - length.clone()).floor_div(step) + Dim::of(1));
        Some(vec![batch.clone(), count, length, rest.first().cloned().unwrap_or(Dim::of(1))])
    };
    site.shaped(dims().or_else(|| Some(args::unknown_dims(4))))
}

fn frames<T: Number>(call: &Call) -> Result<Tensor> {
    let signal = call.tensor(0)?.cast(T::DTYPE, call.memory())?;
    let (batch, samples, parts) = match *signal.shape() {
        [batch, samples] => (batch, samples, 1),
        [batch, samples, parts @ (1 | 2)] => (batch, samples, parts),
        ref other => return Err(invalid!("expected [batch, samples, 1 or 2], found {other:?}")),
    };
    let window = call.optional(2)?.map(|w| w.cast(T::DTYPE, call.memory())).transpose()?;
    let implied = window.as_ref().map_or(samples, Tensor::len) as i64;
    let (step, length) = (call.int(1)?, if call.has(3) { call.int(3)? } else { implied });
    ensure!(step > 0, "frame_step must be positive, found {step}");
    ensure!(
        (1..=samples as i64).contains(&length),
        "the frame length must be from 1 to the signal's {samples} samples, found {length}"
    );
    let (step, length) = (step.to_size(), length.to_size());
    if let Some(found) = window.as_ref().map(Tensor::shape) {
        ensure!(found == [length], "expected a window of shape [{length}], found {found:?}");
    }
    let window = window.as_ref().map(Tensor::as_slice::<T>).transpose()?;
    let (signal, count) = (signal.as_slice::<T>()?, (samples - length) / step + 1);
    Ok(call.memory().build([batch, count, length, parts], |out: &mut [T]| {
        for (at, frame) in out.chunks_mut(length * parts).enumerate() {
            let start = (at / count * samples + at % count * step) * parts;
            frame.copy_from_slice(&signal[start..][..frame.len()]);
            for (number, &weight) in frame.chunks_mut(parts).zip(window.unwrap_or_default()) {
                number.iter_mut().for_each(|part| *part = part.multiply(weight));
            }
        }
    })?)
}
