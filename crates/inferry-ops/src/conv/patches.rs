//! ExtractPatches: the pixels under each window as channels, tap by tap, with zeros for padding.

use inferry_ir::{Dim, Fact};
use inferry_tensor::Tensor;

use crate::error::ensure;
use crate::sliding::{ATTRIBUTES, Sliding, output_shape};
use crate::{Attributes, Call, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    ops.add(&format!("ExtractPatches(X) -> (Y) {{kernel_shape: ints, {ATTRIBUTES}}}"), infer, eval)
        .row_wise(&["X"]);
}

fn sliding(attrs: Attributes) -> Result<Sliding> {
    Sliding::new(attrs, attrs.get("kernel_shape"), false)
}

fn infer(site: &Site) -> Fact {
    let kernel = site.attr::<&[i64]>("kernel_shape").iter();
    let channels = |channels: Dim| kernel.fold(channels, |all, &size| all * size.into());
    site.shaped(sliding(site.attrs()).ok().and_then(|sliding| sliding.infer(site, channels)))
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let (x, sliding) = (call.tensor(0)?, sliding(call.attrs())?);
    ensure!(x.as_bytes().is_ok(), "cannot take patches of {}", x.dtype());
    let input = sliding.axes(x.shape())?;
    let windows = sliding.windows(&input)?;
    let channels = windows.taps().saturating_mul(input.channels);
    let mut y = call.memory().zeroed(x.dtype(), output_shape(&windows, channels))?;
    if !x.is_empty() {
        let x = sliding.channels.move_last(call, x)?;
        let (bytes, pixel) = (x.as_bytes()?, input.channels * x.dtype().size());
        let mut cursor = windows.cursor(0);
        for patch in y.as_bytes_mut().chunks_exact_mut(windows.taps() * pixel) {
            let window = cursor.advance();
            for tap in window.taps {
                let source = &bytes[(window.base + tap.offset) * pixel..][..pixel];
                patch[tap.index * pixel..][..pixel].copy_from_slice(source);
            }
        }
    }
    sliding.channels.move_back(call, &y.finish())
}
