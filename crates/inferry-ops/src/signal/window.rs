//! The windows that are sums of cosines.

use std::f64::consts::TAU;

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Tensor, ToSize};

use crate::error::ensure;
use crate::{Call, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    let signature = |name: &str, more: &str| {
        format!("{name}(size) -> (output) {{output_datatype: type?, periodic: int = 1{more}}}")
    };
    ops.add(&signature("HannWindow", ""), infer, |call| window(call, [0.5, 0.5, 0.0]));
    ops.add(&signature("BlackmanWindow", ""), infer, |call| window(call, [0.42, 0.5, 0.08]));
    let hamming = signature("HammingWindow", ", alpha: float = 0.54, beta: float = 0.46");
    ops.add(&hamming, infer, |call| {
        window(call, [call.attr::<f32>("alpha").into(), call.attr::<f32>("beta").into(), 0.0])
    });
}

fn infer(site: &Site) -> Fact {
    let size = site.int(0).map_or_else(Dim::unknown, |size| args::as_size(size.into()));
    Fact::tensor(super::output_type(site.attrs()), [size])
}

fn window(call: &Call, [constant, first, second]: [f64; 3]) -> Result<Tensor> {
    let size = call.int(0)?;
    ensure!(size >= 0, "a window's size cannot be negative, found {size}");
    let period = if call.attr("periodic") { size } else { size - 1 } as f64;
    let mut out = call.memory().uninit(DType::F64, [size.to_size()])?;
    for (at, value) in out.as_mut_slice::<f64>()?.iter_mut().enumerate() {
        let angle = TAU * at as f64 / period;
        *value = constant - first * libm::cos(angle) + second * libm::cos(2.0 * angle);
    }
    Ok(out.finish().cast(super::output_type(call.attrs()), call.memory())?)
}
