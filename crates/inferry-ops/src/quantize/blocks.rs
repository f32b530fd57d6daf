//! DequantizePacked, for GGUF's block formats other than those built on lattice codebooks.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Shape, Tensor, element_count};

use super::gguf::{FORMATS, Format};
use crate::error::{ensure, invalid, unsupported};
use crate::{Attributes, Call, Registry, Result, Site, numeric};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        "DequantizePacked(x) -> (y) {format: string, shape: ints, output_dtype: type?}",
        infer,
        eval,
    );
}

fn output_type(attrs: Attributes) -> DType {
    attrs.get::<Option<DType>>("output_dtype").unwrap_or(DType::F32)
}

fn output_shape(attrs: Attributes) -> Result<Shape> {
    let given: &[i64] = attrs.get("shape");
    let shape: Option<Shape> = given.iter().map(|&size| size.try_into().ok()).collect();
    shape.ok_or_else(|| invalid!("shape is {given:?}, but no size can be negative"))
}

fn infer(site: &Site) -> Fact {
    let dims = output_shape(site.attrs()).map(|shape| shape.into_iter().map(Dim::of).collect());
    Fact::partial(output_type(site.attrs()), dims.ok())
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let (x, name) = (call.tensor(0)?, call.attr::<&str>("format"));
    let Some(&Format { elements, bytes, read, .. }) =
        FORMATS.iter().find(|format| format.name == name)
    else {
        let known: Vec<&str> = FORMATS.iter().map(|format| format.name).collect();
        return Err(unsupported!("format {name:?} is not one of {known:?}"));
    };
    let (shape, dtype) = (output_shape(call.attrs())?, output_type(call.attrs()));
    ensure!(dtype.is_float() && dtype.bits() >= 16, "output_dtype cannot be {dtype}");
    ensure!(
        shape.last().is_some_and(|size| size.is_multiple_of(elements)),
        "shape {shape:?} must end with a multiple of {elements}"
    );
    let needed = (element_count(&shape)? / elements).saturating_mul(bytes);
    ensure!(x.shape() == [needed], "the input must have shape [{needed}], found {:?}", x.shape());
    let blocks = x.as_slice::<u8>()?.chunks(bytes);
    let y = call.memory().build(shape, |out: &mut [f32]| {
        for (out, block) in out.chunks_mut(elements).zip(blocks) {
            out.iter_mut().enumerate().for_each(|(index, out)| *out = read(block, index));
        }
    })?;
    numeric::convert(call, y, dtype)
}
