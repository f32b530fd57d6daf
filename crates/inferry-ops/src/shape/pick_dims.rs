//! PickDims, which the optimiser puts in the place of a chain of shape arithmetic.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Tensor};

use crate::error::{ensure, invalid};
use crate::{Attributes, Call, Registry, Result, Site, args, numeric};

pub(super) fn register(ops: &mut Registry) {
    // Element i is the size of axis `values[i]` of input `sources[i]`, or `values[i]` itself where
    // the source is negative.
    ops.add(
        "PickDims(tensors...) -> (sizes) {sources: ints, values: ints, scalar: int = 0, to: type = int64}",
        infer,
        eval,
    );
}

fn picks(attrs: Attributes<'_>) -> impl ExactSizeIterator<Item = (Option<usize>, i64)> {
    let sources = attrs.get::<&[i64]>("sources").iter().map(|&source| source.try_into().ok());
    sources.zip(attrs.get::<&[i64]>("values").iter().copied())
}

fn infer(site: &Site) -> Fact {
    let elements = picks(site.attrs()).map(|(source, value)| match source {
        Some(source) => site.shape(source)?.get(usize::try_from(value).ok()?).cloned(),
        None => Some(Dim::from(value)),
    });
    let shape = (!site.attr::<bool>("scalar")).then(|| Dim::of(elements.len()));
    Fact::tensor(site.attr::<DType>("to"), shape).with_elements(elements.collect())
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let picks = picks(call.attrs());
    let (len, scalar) = ([picks.len()], call.attr::<bool>("scalar"));
    ensure!(!scalar || len == [1], "a scalar takes one pick, found {len:?}");
    let mut sizes = call.memory().uninit(DType::I64, if scalar { &[][..] } else { &len })?;
    for (size, (source, value)) in sizes.as_mut_slice::<i64>()?.iter_mut().zip(picks) {
        *size = match source {
            Some(source) => {
                let shape = call.tensor(source)?.shape();
                shape[args::axis(value, shape.len())?]
                    .try_into()
                    .map_err(|_| invalid!("{shape:?} is too large"))?
            }
            None => value,
        };
    }
    numeric::convert(call, sizes.finish(), call.attr("to"))
}
