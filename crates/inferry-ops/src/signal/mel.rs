//! MelWeightMatrix: triangular filters, evenly spaced on the mel scale.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Tensor, ToSize};

use crate::error::ensure;
use crate::{Call, Registry, Result, Site, args};

/// Where the mel scale turns from linear to logarithmic, in hertz.
const CORNER: f64 = 700.0;

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        "MelWeightMatrix(num_mel_bins, dft_length, sample_rate, lower_edge_hertz, \
         upper_edge_hertz) -> (output) {output_datatype: type?}",
        infer,
        eval,
    );
}

fn infer(site: &Site) -> Fact {
    let dims = [site.int(1).map(|length| length / 2 + 1), site.int(0)]
        .map(|size| size.map_or_else(Dim::unknown, |size| args::as_size(size.into())));
    Fact::tensor(super::output_type(site.attrs()), dims)
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let (filters, length, rate) = (call.int(0)?, call.int(1)?, call.int(2)?);
    ensure!(
        filters >= 0 && length > 0 && rate > 0,
        "expected positive sizes, found {filters} mel bins, length {length} and rate {rate}"
    );
    let (filters, bins) = (filters.to_size(), length.to_size() / 2 + 1);
    let bin_of = |hertz: f64| ((length as f64 + 1.0) * hertz / rate as f64).floor();
    let (lower, upper) = (call.float(3)?, call.float(4)?);
    ensure!(
        0.0 <= lower && lower <= upper && bin_of(upper) <= bins as f64,
        "the edges {lower} and {upper} must be in order, from 0 to half the sample rate {rate}"
    );
    let [low, high] = [lower, upper].map(|hertz| libm::log1p(hertz / CORNER));
    let edge = |index: usize| {
        let mel = low + (high - low) / (filters as f64 + 2.0) * index as f64;
        // The round trip through the logarithm must not move the first edge into the bin below.
        (bin_of((CORNER * libm::expm1(mel)).max(lower)) as usize).min(bins - 1)
    };
    let mut out = call.memory().zeroed(DType::F64, [bins, filters])?;
    let weights = out.as_mut_slice::<f64>()?;
    for filter in 0..filters {
        let [left, peak, right] = [0, 1, 2].map(|offset| edge(filter + offset));
        for bin in left..peak {
            weights[bin * filters + filter] = (bin - left) as f64 / (peak - left) as f64;
        }
        weights[peak * filters + filter] = 1.0;
        for bin in peak + 1..right {
            weights[bin * filters + filter] = (right - bin) as f64 / (right - peak) as f64;
        }
    }
    Ok(out.finish().cast(super::output_type(call.attrs()), call.memory())?)
}
