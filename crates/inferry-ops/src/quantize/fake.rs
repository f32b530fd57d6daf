//! FakeQuantize: floats rounded to the levels that quantising them would give.

use inferry_tensor::Tensor;

use crate::error::ensure;
use crate::{Call, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    // `min` and `max` are scalars, or have a value for each position of the last axis.
    ops.add(
        "FakeQuantize(inputs, min, max) -> (outputs) {num_bits: int = 8, narrow_range: int = 0}",
        Site::like_input,
        eval,
    )
    .token_wise(&["inputs"]);
}

/// Evenly spaced values, moved so that 0 is one of them.
struct QuantizationGrid {
    least: f32,
    most: f32,
    step: f32,
    per_unit: f32,
}

impl QuantizationGrid {
    fn new(min: f32, max: f32, first: f32, last: f32) -> QuantizationGrid {
        let step = (max - min) / (last - first);
        let zero = (first - min / step).round().max(first).min(last);
        QuantizationGrid {
            least: (first - zero) * step,
            most: (last - zero) * step,
            step,
            per_unit: (last - first) / (max - min),
        }
    }

    fn nearest(&self, value: f32) -> f32 {
        if self.step == 0.0 {
            return 0.0;
        }
        let clamped = if value.is_nan() { value } else { value.min(self.most).max(self.least) };
        let zero = (-self.least * self.per_unit + 0.5).floor();
        ((clamped - self.least) * self.per_unit - zero + 0.5).floor() * self.step
    }
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let (input, min, max, bits) =
        (call.tensor(0)?, call.tensor(1)?, call.tensor(2)?, call.attr::<i64>("num_bits"));
    ensure!((2..=16).contains(&bits), "num_bits must be between 2 and 16, found {bits}");
    let fits =
        min.shape() == max.shape() && min.rank() <= 1 && input.shape().ends_with(min.shape());
    ensure!(
        fits,
        "min {:?} and max {:?} do not fit shape {:?}",
        min.shape(),
        max.shape(),
        input.shape()
    );
    let (first, last) = (f32::from(call.attr::<bool>("narrow_range")), ((1 << bits) - 1) as f32);
    let levels: Vec<QuantizationGrid> = min
        .as_slice()?
        .iter()
        .zip(max.as_slice()?)
        .map(|(&min, &max)| QuantizationGrid::new(min, max, first, last))
        .collect();
    let values = input.as_slice::<f32>()?.iter().zip(levels.iter().cycle());
    Ok(call.memory().build(input.shape(), |out: &mut [f32]| {
        out.iter_mut().zip(values).for_each(|(out, (&value, levels))| *out = levels.nearest(value));
    })?)
}
