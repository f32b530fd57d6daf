//! TensorFlow's element types, shapes and tensors as Inferry's.

use inferry_ir::{Dim, Fact};
use inferry_proto::tensorflow::{DataType, TensorProto, TensorShapeProto};
use inferry_tensor::{Appender, DType, Memory, Tensor, element_count};

use crate::Result;
use crate::error::{invalid, unsupported};

/// What a TF1 variable's type adds to the code of its elements' type.
const REFERENCE: i32 = 100;

/// The element type with this `DataType` code.
pub(super) fn dtype(code: i32) -> Result<DType> {
    let known = DataType::try_from(if code > REFERENCE { code - REFERENCE } else { code });
    Ok(match known.map_err(|_| unsupported!("element type {code} is not supported"))? {
        DataType::DtFloat => DType::F32,
        DataType::DtDouble => DType::F64,
        DataType::DtHalf => DType::F16,
        DataType::DtBfloat16 => DType::BF16,
        DataType::DtInt8 => DType::I8,
        DataType::DtInt16 => DType::I16,
        DataType::DtInt32 => DType::I32,
        DataType::DtInt64 => DType::I64,
        DataType::DtUint8 => DType::U8,
        DataType::DtUint16 => DType::U16,
        DataType::DtUint32 => DType::U32,
        DataType::DtUint64 => DType::U64,
        DataType::DtBool => DType::Bool,
        DataType::DtString => DType::String,
        DataType::DtComplex64 => DType::Complex64,
        DataType::DtComplex128 => DType::Complex128,
        DataType::DtFloat8E5m2 => DType::F8E5M2,
        DataType::DtFloat8E4m3fn => DType::F8E4M3FN,
        DataType::DtInvalid => return Err(invalid!("its element type is undefined")),
        other => return Err(unsupported!("element type {} is not supported", other.as_str_name())),
    })
}

/// The sizes, with -1 for an unknown one, if the rank is known.
pub(super) fn sizes(shape: &TensorShapeProto) -> Option<Vec<i64>> {
    (!shape.unknown_rank).then(|| shape.dim.iter().map(|dim| dim.size.max(-1)).collect())
}

/// What a declared type and shape say of a tensor.
pub(super) fn fact(dtype: DType, sizes: Option<Vec<i64>>) -> Fact {
    let dim = |size: i64| if size < 0 { Dim::unknown() } else { Dim::from(size) };
    Fact::partial(dtype, sizes.map(|sizes| sizes.into_iter().map(dim).collect()))
}

pub(super) fn read(proto: &TensorProto, memory: &Memory) -> Result<Tensor> {
    let dtype = dtype(proto.dtype)?;
    let sizes = proto.tensor_shape.as_ref().map_or(Some(Vec::new()), sizes);
    let shape: Vec<usize> = sizes
        .and_then(|sizes| sizes.into_iter().map(|size| size.try_into().ok()).collect())
        .ok_or_else(|| invalid!("a constant's shape must be known in full"))?;
    let count = element_count(&shape)?;
    match (&proto.tensor_content[..], dtype) {
        ([], _) => {}
        (content, DType::String) => return Ok(unpack_strings(content, count)?.reshape(shape)?),
        (content, _) => return from_bytes(content, dtype, &shape, memory),
    }
    let listed = listed(proto, dtype, memory)?;
    if listed.len() == count {
        return Ok(listed.reshape(shape)?);
    }
    // As in TensorFlow, values beyond the shape are left unread.
    let given = listed.len().min(count);
    let mut tensor = Appender::new(memory, dtype, shape)?;
    tensor.append(&listed, 0..given)?;
    match given {
        0 => tensor.append_zeros(count)?,
        _ => tensor.append_repeated(&listed, given - 1..given, count - given)?,
    }
    Ok(tensor.finish()?)
}

fn from_bytes(bytes: &[u8], dtype: DType, shape: &[usize], memory: &Memory) -> Result<Tensor> {
    let (found, size) = (bytes.len(), element_count(shape)? * dtype.size());
    if found != size {
        return Err(invalid!("it has {found} bytes, but {dtype} {shape:?} takes {size}"));
    }
    let mut tensor = memory.uninit(dtype, shape)?;
    tensor.as_bytes_mut().copy_from_slice(bytes);
    Ok(tensor.finish())
}

/// The values in the typed list, as a vector.
fn listed(proto: &TensorProto, dtype: DType, memory: &Memory) -> Result<Tensor> {
    fn low_bytes<T: Copy>(list: &[T], width: usize, bits: fn(T) -> u64) -> Vec<u8> {
        list.iter().flat_map(|&item| bits(item).to_le_bytes().into_iter().take(width)).collect()
    }
    let (size, single) = (dtype.size(), |x: f32| x.to_bits().into());
    let integer = |x: i32| x.cast_unsigned().into();
    let bytes = match dtype {
        DType::String => return Ok(Tensor::from_strings(&proto.string_val)),
        DType::F32 => low_bytes(&proto.float_val, 4, single),
        DType::Complex64 => low_bytes(&proto.scomplex_val, 4, single),
        DType::F64 => low_bytes(&proto.double_val, 8, f64::to_bits),
        DType::Complex128 => low_bytes(&proto.dcomplex_val, 8, f64::to_bits),
        DType::F16 | DType::BF16 => low_bytes(&proto.half_val, size, integer),
        DType::F8E5M2 | DType::F8E4M3FN => proto.float8_val.clone(),
        DType::I64 => low_bytes(&proto.int64_val, size, i64::cast_unsigned),
        DType::U32 => low_bytes(&proto.uint32_val, size, u64::from),
        DType::U64 => low_bytes(&proto.uint64_val, size, u64::from),
        DType::Bool => low_bytes(&proto.bool_val, size, u64::from),
        _ => low_bytes(&proto.int_val, size, integer),
    };
    from_bytes(&bytes, dtype, &[bytes.len() / size], memory)
}

/// Reads all the lengths as varints, then all the bytes.
fn unpack_strings(mut content: &[u8], count: usize) -> Result<Tensor> {
    let malformed = || invalid!("its content does not hold {count} strings");
    let lengths = (0..count).map(|_| prost::decode_length_delimiter(&mut content).ok());
    let lengths: Vec<usize> = lengths.collect::<Option<_>>().ok_or_else(malformed)?;
    let strings = lengths.into_iter().map(|length| content.split_off(..length));
    Ok(Tensor::from_strings(strings.collect::<Option<Vec<_>>>().ok_or_else(malformed)?))
}
