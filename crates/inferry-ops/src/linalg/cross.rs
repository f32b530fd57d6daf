//! The cross product of vectors of three elements.

use inferry_tensor::Tensor;

use crate::error::ensure;
use crate::numeric::{Number, Types, convert, widened, with_number};
use crate::{Call, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    ops.add("CrossProduct(a, b) -> (product)", Site::like_input, eval);
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let (dtype, memory) = (Types::Numbers.check_all(call)?, call.memory());
    let (a, b) = (
        call.tensor(0)?.cast(widened(dtype), memory)?,
        call.tensor(1)?.cast(widened(dtype), memory)?,
    );
    ensure!(
        a.shape() == b.shape() && a.shape().last() == Some(&3),
        "the inputs must have one shape that ends in 3, found {:?} and {:?}",
        a.shape(),
        b.shape()
    );
    let product = with_number!(a.dtype(), T => {
        let pairs = a.as_slice::<T>()?.chunks(3).zip(b.as_slice::<T>()?.chunks(3));
        memory.build(a.shape(), |out: &mut [T]| {
            for (out, (a, b)) in out.as_chunks_mut().0.iter_mut().zip(pairs) {
                *out = [(1, 2), (2, 0), (0, 1)].map(|(i, j)| a[i].multiply(b[j]).subtract(a[j].multiply(b[i])));
            }
        })?
    });
    convert(call, product, dtype)
}
