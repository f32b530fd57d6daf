//! Tensors as the protocol names and lays them out, on both transports.

use inferry::tensor::{Memory, Strings, element_count};
use inferry::{DType, Tensor};

use crate::refusal::{Cause, Result, bad_request};

const DATATYPES: [(&str, DType); 14] = [
    ("BOOL", DType::Bool),
    ("UINT8", DType::U8),
    ("UINT16", DType::U16),
    ("UINT32", DType::U32),
    ("UINT64", DType::U64),
    ("INT8", DType::I8),
    ("INT16", DType::I16),
    ("INT32", DType::I32),
    ("INT64", DType::I64),
    ("FP16", DType::F16),
    ("BF16", DType::BF16),
    ("FP32", DType::F32),
    ("FP64", DType::F64),
    ("BYTES", DType::String),
];

/// Far above any model's, and low enough to print.
pub(crate) const HIGHEST_RANK: usize = 32;

/// In one request.
pub(crate) const MOST_TENSORS: usize = 4096;

/// Triton's parameters that would change what an input or output holds.
const EXTENSIONS: [&str; 2] = ["shared_memory_region", "classification"];

/// What a request says of one input, before any memory is taken for it.
pub(crate) struct Header {
    pub(crate) dtype: DType,
    pub(crate) shape: Vec<usize>,
    pub(crate) count: usize,
}

pub(crate) fn datatype(dtype: DType) -> Result<&'static str> {
    let found = DATATYPES.iter().find(|(_, known)| *known == dtype);
    found.map(|(name, _)| *name).ok_or_else(|| bad_request!("the protocol has no type for {dtype}"))
}

pub(crate) fn check_parameters(has: impl Fn(&str) -> bool) -> Result<()> {
    match EXTENSIONS.into_iter().find(|name| has(name)) {
        Some(name) => Err(bad_request!("the parameter {name:?} is not supported")),
        None => Ok(()),
    }
}

impl Header {
    pub(crate) fn new(datatype: &str, shape: &[i64]) -> Result<Header> {
        let Some(&(_, dtype)) = DATATYPES.iter().find(|(name, _)| *name == datatype) else {
            let names = DATATYPES.map(|(name, _)| name).join(", ");
            return Err(bad_request!("unknown datatype {datatype:?}; expected one of {names}"));
        };
        if shape.len() > HIGHEST_RANK {
            return Err(bad_request!("a shape has at most {HIGHEST_RANK} dimensions"));
        }
        let size = |&size| {
            usize::try_from(size).map_err(|_| bad_request!("shape {shape:?} has a negative size"))
        };
        let shape = shape.iter().map(size).collect::<Result<Vec<_>>>()?;
        Ok(Header { dtype, count: element_count(&shape)?, shape })
    }

    /// About the memory that decoding takes, from so many bytes of binary data or of JSON.
    pub(crate) fn decoded_size(&self, bytes: usize, is_json: bool) -> usize {
        // Each element takes two bytes at least, and first becomes 8 or a string's offset.
        let widest = self.count.min(bytes.div_ceil(2)) * size_of::<u64>();
        match (self.dtype, is_json) {
            (DType::String, _) => bytes + widest,
            (_, false) => bytes,
            // The wide elements, the narrow ones, and those widened again to be compared.
            (dtype, true) => widest / 8 * dtype.size() + 2 * widest,
        }
    }

    /// From little-endian elements, or strings that each follow their length in four bytes.
    pub(crate) fn decode(&self, mut raw: &[u8], memory: &Memory) -> Result<Tensor> {
        let Header { dtype, shape, count } = self;
        if *dtype != DType::String {
            let needed = count.saturating_mul(dtype.size());
            if raw.len() != needed {
                let found = raw.len();
                return Err(bad_request!("shape {shape:?} needs {needed} bytes, found {found}"));
            }
            let mut tensor = memory.uninit(*dtype, shape)?;
            tensor.as_bytes_mut().copy_from_slice(raw);
            return Ok(tensor.finish());
        }
        let mut strings = Strings::new();
        while !raw.is_empty() {
            if strings.len() == *count {
                return Err(bad_request!("shape {shape:?} needs {count} elements, found more"));
            }
            let split = raw.split_first_chunk().and_then(|(length, rest)| {
                rest.split_at_checked(u32::from_le_bytes(*length) as usize)
            });
            let cut = || bad_request!("string {} runs past the end of the data", strings.len());
            let (string, rest) = split.ok_or_else(cut)?;
            strings.push(string);
            raw = rest;
        }
        self.narrow(strings.into(), memory)
    }

    /// From a vector of this type, of wider integers, or of JSON's float64. Floats may round, but
    /// nothing may wrap or overflow.
    pub(crate) fn narrow(&self, elements: Tensor, memory: &Memory) -> Result<Tensor> {
        let Header { dtype, shape, count } = self;
        if elements.len() != *count {
            let found = elements.len();
            return Err(bad_request!("shape {shape:?} needs {count} elements, found {found}"));
        }
        if elements.dtype() == *dtype {
            return Ok(elements.reshape(shape)?);
        }
        let narrow = elements.cast(*dtype, memory)?;
        let back = narrow.cast(elements.dtype(), memory)?;
        let fits = match back.as_slice::<f64>() {
            Ok(floats) => floats.iter().all(|x| x.is_finite()),
            Err(_) => back == elements,
        };
        if !fits {
            return Err(bad_request!("an element is out of the range of {dtype}"));
        }
        Ok(narrow.reshape(shape)?)
    }
}

/// The reverse of [`Header::decode`].
pub(crate) fn encode(tensor: &Tensor, out: &mut Vec<u8>) -> Result<()> {
    if tensor.dtype() != DType::String {
        out.extend_from_slice(tensor.as_bytes()?);
        return Ok(());
    }
    for string in tensor.as_strings()?.iter() {
        let length = u32::try_from(string.len())
            .map_err(|_| Cause::TooLarge.because("a string is over 4 GiB"))?;
        out.extend(length.to_le_bytes());
        out.extend_from_slice(string);
    }
    Ok(())
}

pub(crate) fn size_in_bytes(tensors: &[(String, Tensor)]) -> usize {
    tensors.iter().map(|(_, tensor)| tensor.size_in_bytes()).sum()
}
