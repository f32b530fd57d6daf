//! Tensors that lie inside a message.

use inferry_proto::nd4j::TensorProto;
use inferry_tensor::{DType, Memory, Tensor, element_count};

use super::Result;
use super::value::read_dtype;
use crate::error::invalid;

pub(crate) fn write_tensor(tensor: &Tensor) -> TensorProto {
    let strings = tensor.as_strings().into_iter().flat_map(|strings| strings.iter());
    TensorProto {
        dims: write_shape(tensor),
        data_type: tensor.dtype().code(),
        raw_data: tensor.as_bytes().unwrap_or_default().to_vec().into(),
        string_data: strings.map(Vec::from).collect(),
        ..TensorProto::default()
    }
}

pub(crate) fn read_tensor(proto: &TensorProto, memory: &Memory) -> Result<Tensor> {
    let (dtype, shape) = (read_dtype(proto.data_type.into())?, read_shape(&proto.dims)?);
    if dtype == DType::String {
        return Ok(Tensor::from_strings(&proto.string_data).reshape(shape)?);
    }
    let (needed, found) = (element_count(&shape)? * dtype.size(), proto.raw_data.len());
    if needed != found {
        return Err(invalid!("{dtype}{shape:?} needs {needed} bytes, but has {found}").into());
    }
    let mut tensor = memory.uninit(dtype, shape)?;
    tensor.as_bytes_mut().copy_from_slice(&proto.raw_data);
    Ok(tensor.finish())
}

pub(crate) fn write_shape(tensor: &Tensor) -> Vec<i64> {
    tensor.shape().iter().map(|&size| size as i64).collect()
}

pub(crate) fn read_shape(dims: &[i64]) -> Result<Vec<usize>> {
    let shape: Option<Vec<usize>> = dims.iter().map(|&size| size.try_into().ok()).collect();
    Ok(shape.ok_or_else(|| invalid!("shape {dims:?} has a negative size"))?)
}
