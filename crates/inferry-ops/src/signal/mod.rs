//! Signal processing.

mod dft;
mod frames;
mod mel;
mod window;

use inferry_tensor::DType;

use crate::{Attributes, Registry};

pub(crate) fn register(ops: &mut Registry) {
    dft::register(ops);
    frames::register(ops);
    mel::register(ops);
    window::register(ops);
}

fn output_type(attrs: Attributes) -> DType {
    attrs.get::<Option<DType>>("output_datatype").unwrap_or(DType::F32)
}
