//! EyeLike.

use inferry_ir::Fact;
use inferry_tensor::{DType, Tensor};

use crate::error::invalid;
use crate::{Call, Registry, Result, Site, numeric};

pub(super) fn register(ops: &mut Registry) {
    ops.add("EyeLike(input) -> (output) {dtype: type?, k: int = 0}", infer, eval);
}

fn infer(site: &Site) -> Fact {
    let dtype = site.attr::<Option<DType>>("dtype").or(site.dtype(0));
    Fact::partial(dtype, site.shape(0).map(<[_]>::to_vec))
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let (input, k) = (call.tensor(0)?, call.attr::<i64>("k"));
    let &[rows, columns] = input.shape() else {
        return Err(invalid!("the input must have rank 2, found shape {:?}", input.shape()));
    };
    let eye = call.memory().build([rows, columns], |out: &mut [u8]| {
        for (at, out) in out.iter_mut().enumerate() {
            *out = u8::from((at % columns) as i64 - (at / columns) as i64 == k);
        }
    })?;
    numeric::convert(call, eye, call.attr::<Option<DType>>("dtype").unwrap_or(input.dtype()))
}
