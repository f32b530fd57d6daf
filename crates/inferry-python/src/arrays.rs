//! NumPy's arrays as tensors and back, without copies where their layouts agree.

#![expect(unsafe_code, reason = "NumPy and Inferry read each other's memory")]

use std::slice;

use inferry::ndarray::{ArrayViewMut, IxDyn};
use inferry::tensor::{Complex32, Complex64, TensorMut, f16};
use inferry::{DType, Input, Memory, Tensor};
use numpy::{PyArray, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyList};

use crate::errors::{OrRaise, unsupported};

/// Calls a function of `inferry._convert`, which has what is rare or is simpler in Python.
pub(crate) fn convert<'py>(py: Python<'py>, function: &str) -> PyResult<Bound<'py, PyAny>> {
    py.import("inferry._convert")?.getattr(function)
}

/// The type of an array that can be read where it is.
fn plain_type(array: &Bound<'_, PyUntypedArray>) -> Option<DType> {
    let dtype = array.dtype();
    let found = match (dtype.kind(), dtype.itemsize()) {
        (b'f', 4) => DType::F32,
        (b'f', 8) => DType::F64,
        (b'f', 2) => DType::F16,
        (b'i', 8) => DType::I64,
        (b'i', 4) => DType::I32,
        (b'i', 2) => DType::I16,
        (b'i', 1) => DType::I8,
        (b'u', 8) => DType::U64,
        (b'u', 4) => DType::U32,
        (b'u', 2) => DType::U16,
        (b'u', 1) => DType::U8,
        (b'c', 8) => DType::Complex64,
        (b'c', 16) => DType::Complex128,
        _ => return None,
    };
    let is_aligned = data(array).addr().is_multiple_of(found.size());
    let is_plain =
        array.is_c_contiguous() && is_aligned && dtype.is_native_byteorder() != Some(false);
    (is_plain && !array.is_empty()).then_some(found)
}

fn data(array: &Bound<'_, PyUntypedArray>) -> *const u8 {
    // SAFETY: it is an array, and the interpreter is attached.
    unsafe {
        (*numpy::npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr())).data.cast_const().cast()
    }
}

/// Lends a plain array's elements. As with any extension, no other thread may write to it meanwhile.
pub(crate) fn lend<'a>(value: &'a Bound<'_, PyAny>) -> Option<Input<'a>> {
    let array = value.cast_exact::<PyUntypedArray>().ok()?;
    macro_rules! lend {
        ($($dtype:ident $type:ty),*) => {
            match plain_type(array)? {
                $(DType::$dtype => {
                    // SAFETY: the array has so many aligned elements of this type, and `value` keeps it alive.
                    let elements = unsafe { slice::from_raw_parts(data(array).cast::<$type>(), array.len()) };
                    Some(Input::from_slice(array.shape(), elements))
                })*
                _ => None,
            }
        };
    }
    lend!(F32 f32, F64 f64, F16 f16, I64 i64, I32 i32, I16 i16, I8 i8, U64 u64, U32 u32, U16 u16, U8 u8,
        Complex64 Complex32, Complex128 Complex64)
}

/// Copies any array, list or scalar. What is not an array takes the type `wanted`, if no value changes.
pub(crate) fn to_tensor(
    value: &Bound<'_, PyAny>,
    wanted: Option<DType>,
    memory: &Memory,
) -> PyResult<Tensor> {
    let flattened = convert(value.py(), "flatten")?.call1((value, wanted.map(DType::name)))?;
    let (name, shape, elements): (String, Vec<usize>, Bound<PyAny>) = flattened.extract()?;
    let dtype = DType::from_name(&name)
        .ok_or_else(|| unsupported(format_args!("there are no tensors of {name}")))?;
    if dtype == DType::String {
        return Tensor::from_strings(elements.extract::<Vec<PyBackedBytes>>()?)
            .reshape(shape)
            .or_raise();
    }
    let mut tensor = memory.uninit(dtype, shape).or_raise()?;
    tensor.as_bytes_mut().copy_from_slice(elements.cast::<PyBytes>()?.as_bytes());
    Ok(tensor.finish())
}

/// Holds the elements of an array, for as long as NumPy needs them.
#[pyclass]
struct Elements(TensorMut);

/// A writable array that takes over the tensor's elements, unless something else holds them too.
pub(crate) fn to_array<'py>(
    py: Python<'py>,
    tensor: Tensor,
    memory: &Memory,
) -> PyResult<Bound<'py, PyAny>> {
    let (dtype, shape) = (tensor.dtype(), tensor.shape().to_vec());
    if let Ok(strings) = tensor.as_strings() {
        let strings = PyList::new(py, strings.iter().map(|string| PyBytes::new(py, string)))?;
        return convert(py, "string_array")?.call1((strings, shape));
    }
    let owner = Bound::new(py, Elements(memory.make_mut(tensor).or_raise()?))?;
    let data = owner.borrow_mut().0.as_bytes_mut().as_mut_ptr();
    macro_rules! array {
        ($type:ty) => {
            // SAFETY: the elements are aligned and of this size, and only the array reaches their owner,
            // which it keeps alive and which never moves.
            unsafe {
                let view = ArrayViewMut::from_shape_ptr(IxDyn(&shape), data.cast::<$type>());
                PyArray::borrow_from_array(&view, owner.into_any()).into_any()
            }
        };
    }
    let as_named = |bits: Bound<'py, PyAny>| convert(py, "view_as")?.call1((bits, dtype.name()));
    Ok(match dtype {
        DType::F32 => array!(f32),
        DType::F64 => array!(f64),
        DType::I64 => array!(i64),
        DType::I32 => array!(i32),
        DType::U8 => array!(u8),
        DType::Bool => array!(bool),
        DType::Complex128 => array!(Complex64),
        _ if dtype.size() == 8 => as_named(array!(u64))?,
        _ if dtype.size() == 4 => as_named(array!(u32))?,
        _ if dtype.size() == 2 => as_named(array!(u16))?,
        _ => as_named(array!(u8))?,
    })
}
