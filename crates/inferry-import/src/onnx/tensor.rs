//! `TensorProto` to and from tensors.

use inferry_proto::onnx::TensorProto;
use inferry_proto::onnx::tensor_proto::DataLocation;
use inferry_tensor::{DType, Memory, Tensor, element_count};

use super::packing::{mask, pack, packed_size, unpack_in_place};
use super::storage::Storage;
use super::types::element_type;
use crate::Result;
use crate::error::{invalid, unsupported};

const _: () = assert!(cfg!(target_endian = "little"), "raw data is copied without swapping bytes");

/// Makes tensors from messages, checking each size before it allocates.
#[derive(Clone, Copy)]
pub(super) struct Tensors<'a> {
    pub(super) storage: &'a Storage<'a>,
    pub(super) memory: &'a Memory,
}

impl Tensors<'_> {
    pub(super) fn dense(&self, proto: &TensorProto) -> Result<Tensor> {
        self.read(proto).map_err(|error| match proto.name() {
            "" => error,
            name => error.within(format_args!("tensor {name:?}")),
        })
    }

    pub(super) fn read(&self, proto: &TensorProto) -> Result<Tensor> {
        if proto.segment.is_some() {
            return Err(unsupported!("it is stored in segments, which is not supported"));
        }
        let dtype = element_type(proto.data_type())?;
        let shape = shape(&proto.dims)?;
        let count = element_count(&shape)?;
        let expect = |needed: usize, found: usize, unit: &str| {
            let mismatch =
                || invalid!("{dtype}{shape:?} needs {needed} {unit}, but it has {found}");
            if needed == found { Ok(()) } else { Err(mismatch()) }
        };
        if dtype == DType::String {
            expect(count, proto.string_data.len(), "strings")?;
            return Ok(Tensor::from_strings(&proto.string_data).reshape(&shape)?);
        }

        let bits = dtype.bits();
        let size = packed_size(count, bits);
        let extent = if proto.data_location() == DataLocation::External {
            self.storage.external(&proto.external_data, size)?
        } else if !proto.raw_data().is_empty() {
            let (extent, found) = self.storage.inline(proto.raw_data())?;
            expect(size, found, "bytes")?;
            extent
        } else {
            let list = TypedList::of(proto, dtype);
            // Six-bit floats are the one narrow type that a list holds unpacked.
            let size = if bits == 6 { count } else { size };
            expect(size / list.width, list.len, "values")?;
            let mut tensor = self.memory.uninit(dtype, &shape)?;
            let buffer = tensor.as_bytes_mut();
            for (slot, bytes) in buffer.chunks_exact_mut(list.width).zip(list.items) {
                slot.copy_from_slice(&bytes.to_le_bytes()[..list.width]);
            }
            match bits {
                6 => buffer.iter_mut().for_each(|byte| *byte &= mask(bits)),
                ..8 => unpack_in_place(buffer, bits),
                _ => {}
            }
            return Ok(tensor.finish());
        };
        let mut tensor = self.memory.uninit(dtype, &shape)?;
        extent.read_into(&mut tensor.as_bytes_mut()[..size])?;
        if bits < 8 {
            unpack_in_place(tensor.as_bytes_mut(), bits);
        }
        Ok(tensor.finish())
    }
}

/// The list that holds a tensor's data when `raw_data` does not.
struct TypedList<'a> {
    len: usize,
    /// How many of each item's low bytes are data.
    width: usize,
    items: Box<dyn Iterator<Item = u64> + 'a>,
}

impl<'a> TypedList<'a> {
    fn of(proto: &'a TensorProto, dtype: DType) -> TypedList<'a> {
        let size = dtype.size();
        match dtype {
            DType::F32 | DType::Complex64 => {
                Self::new(&proto.float_data, 4, |x| x.to_bits().into())
            }
            DType::F64 | DType::Complex128 => Self::new(&proto.double_data, 8, f64::to_bits),
            DType::I64 => Self::new(&proto.int64_data, size, i64::cast_unsigned),
            DType::U32 | DType::U64 => Self::new(&proto.uint64_data, size, |x| x),
            DType::Bool => Self::new(&proto.int32_data, size, |x| (x != 0).into()),
            _ => Self::new(&proto.int32_data, size, |x| x.cast_unsigned().into()),
        }
    }

    fn new<T: Copy>(list: &'a [T], width: usize, bits: fn(T) -> u64) -> TypedList<'a> {
        TypedList { len: list.len(), width, items: Box::new(list.iter().copied().map(bits)) }
    }
}

pub(super) fn shape(dims: &[i64]) -> Result<Vec<usize>> {
    let shape: Option<_> = dims.iter().map(|&size| usize::try_from(size).ok()).collect();
    shape.ok_or_else(|| invalid!("its shape {dims:?} has a negative dimension"))
}

pub(super) fn encode(name: &str, tensor: &Tensor) -> TensorProto {
    let bits = tensor.dtype().bits();
    let raw_data = match tensor.as_bytes() {
        Ok(bytes) if bits < 8 => pack(bytes, bits),
        bytes => bytes.unwrap_or_default().to_vec(),
    };
    let strings = tensor.as_strings().into_iter().flat_map(|strings| strings.iter());
    TensorProto {
        name: stated(name),
        dims: tensor.shape().iter().map(|&size| size as i64).collect(),
        data_type: Some(tensor.dtype().code()),
        raw_data: (!raw_data.is_empty()).then(|| raw_data.into()),
        string_data: strings.map(Vec::from).collect(),
        ..TensorProto::default()
    }
}

/// An empty name is left out of a message.
pub(super) fn stated(name: &str) -> Option<String> {
    (!name.is_empty()).then(|| name.into())
}
