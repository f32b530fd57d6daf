//! NumPy's `.npy` files.
//!
//! ```
//! use inferry_tensor::{Memory, Tensor, npy};
//!
//! let tensor = Tensor::from_vec([2, 2], vec![1i64, 2, 3, 4])?;
//! let mut file = Vec::new();
//! npy::write(&mut file, &tensor)?;
//! assert_eq!(npy::read(&file, &Memory::default())?, tensor);
//! # Ok::<(), npy::NpyError>(())
//! ```

mod header;

use std::io::{self, Read, Write};

use self::header::Header;
use crate::{DType, Memory, Strings, Tensor, TensorError, element_count, row_major_strides};

/// A `.npy` file could not be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum NpyError {
    /// The bytes are not a whole `.npy` file.
    #[error("not a valid .npy file: {0}")]
    Invalid(String),
    /// Only one of NumPy and this crate can hold the elements.
    #[error("{0}")]
    Unsupported(String),
    /// The tensor does not fit in memory.
    #[error(transparent)]
    Tensor(#[from] TensorError),
    /// The writer failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

type Result<T> = std::result::Result<T, NpyError>;

/// NumPy's letter for each kind of number. `S` is for strings of bytes, and `U` for UTF-32.
const NUMBERS: [(char, &[DType]); 5] = [
    ('b', &[DType::Bool]),
    ('i', &[DType::I8, DType::I16, DType::I32, DType::I64]),
    ('u', &[DType::U8, DType::U16, DType::U32, DType::U64]),
    ('f', &[DType::F16, DType::F32, DType::F64]),
    ('c', &[DType::Complex64, DType::Complex128]),
];

/// NumPy's signs for this machine's byte order and for the other one.
const BYTE_ORDERS: (char, char) =
    if cfg!(target_endian = "little") { ('<', '>') } else { ('>', '<') };

/// The tensor in a `.npy` file of numbers, booleans or strings, in any byte order or layout.
pub fn read(file: &[u8], memory: &Memory) -> Result<Tensor> {
    let (Header { element, fortran_order: fortran, shape }, data) = Header::split(file)?;
    let (dtype, size) = element_type(element)?;
    let count = element_count(&shape)?;
    if count.checked_mul(size) != Some(data.len()) {
        return Err(NpyError::Invalid(format!(
            "shape {shape:?} of {element} takes {} bytes, but {} follow the header",
            count.saturating_mul(size),
            data.len()
        )));
    }
    let position = column_major_position(&shape);
    let items =
        (0..count).map(|at| &data[if fortran { position(at) } else { at } * size..][..size]);
    let swapped = element.starts_with(BYTE_ORDERS.1);

    if dtype == DType::String {
        memory.check(count, size.saturating_add(size_of::<usize>()))?;
        let strings = if element.contains('U') {
            decode_utf32(items, swapped)?
        } else {
            items.map(without_padding).collect()
        };
        return Ok(Tensor::from(strings).reshape(&shape)?);
    }
    let mut tensor = memory.uninit(dtype, &shape)?;
    let bytes = tensor.as_bytes_mut();
    if fortran {
        bytes.chunks_exact_mut(size).zip(items).for_each(|(to, from)| to.copy_from_slice(from));
    } else {
        bytes.copy_from_slice(data);
    }
    if swapped {
        let part = if dtype.is_complex() { size / 2 } else { size };
        bytes.chunks_exact_mut(part).for_each(<[u8]>::reverse);
    }
    Ok(tensor.finish())
}

/// Whether a `.npy` file can hold elements of this type.
pub fn supports(dtype: DType) -> bool {
    dtype == DType::String || NUMBERS.iter().any(|(_, dtypes)| dtypes.contains(&dtype))
}

/// Writes `tensor` as a `.npy` file. Strings become unicode if all are UTF-8, and otherwise bytes.
pub fn write(mut writer: impl Write, tensor: &Tensor) -> Result<()> {
    if let Ok(strings) = tensor.as_strings() {
        return write_strings(writer, strings, tensor.shape());
    }
    write_header(&mut writer, tensor.dtype(), tensor.shape())?;
    Ok(writer.write_all(tensor.as_bytes()?)?)
}

/// Starts a file of numbers. The caller adds the elements, row-major, in the machine's byte order.
pub fn write_header(writer: impl Write, dtype: DType, shape: &[usize]) -> Result<()> {
    let (kind, _) =
        NUMBERS.iter().find(|(_, dtypes)| dtypes.contains(&dtype)).ok_or_else(|| {
            NpyError::Unsupported(format!(
                "NumPy has no {dtype} numbers; cast them to a wider type"
            ))
        })?;
    element_count(shape)?;
    start_file(writer, *kind, dtype.size(), shape)
}

fn start_file(writer: impl Write, kind: char, width: usize, shape: &[usize]) -> Result<()> {
    let element = &format!("{}{kind}{width}", BYTE_ORDERS.0);
    Ok(Header { element, fortran_order: false, shape: shape.into() }.write(writer)?)
}

fn write_strings(mut writer: impl Write, strings: &Strings, shape: &[usize]) -> Result<()> {
    if let Some(index) = strings.iter().position(|string| string.ends_with(&[0])) {
        return Err(NpyError::Unsupported(format!(
            "string {index} ends in a zero byte, which NumPy would take for padding"
        )));
    }
    match strings.iter().map(str::from_utf8).collect::<std::result::Result<Vec<_>, _>>() {
        Ok(texts) => {
            let width = texts.iter().map(|text| text.chars().count()).fold(1, usize::max);
            start_file(&mut writer, 'U', width, shape)?;
            for text in texts {
                let mut codes: Vec<u32> = text.chars().map(u32::from).collect();
                codes.resize(width, 0);
                writer.write_all(bytemuck::cast_slice(&codes))?;
            }
        }
        Err(_) => {
            let width = strings.iter().map(<[u8]>::len).fold(1, usize::max);
            start_file(&mut writer, 'S', width, shape)?;
            for string in strings.iter() {
                io::copy(&mut string.chain(io::repeat(0)).take(width as u64), &mut writer)?;
            }
        }
    }
    Ok(())
}

/// The type that NumPy calls `element`, and the bytes that one element takes in a file.
fn element_type(element: &str) -> Result<(DType, usize)> {
    let mut letters = element.strip_prefix(['<', '>', '|', '=']).unwrap_or(element).chars();
    let found = match (letters.next(), letters.as_str().parse::<u32>().map(|width| width as usize))
    {
        (Some('O'), _) => {
            return Err(NpyError::Unsupported(
                "the array holds pickled Python objects; save it with a numeric or str dtype"
                    .into(),
            ));
        }
        (Some('S'), Ok(width)) => Some((DType::String, width)),
        (Some('U'), Ok(width)) => {
            width.checked_mul(size_of::<char>()).map(|size| (DType::String, size))
        }
        (Some(found), Ok(width)) => NUMBERS
            .iter()
            .filter(|(kind, _)| *kind == found)
            .flat_map(|(_, dtypes)| dtypes.iter().map(|&dtype| (dtype, dtype.size())))
            .find(|&(_, size)| size == width),
        _ => None,
    };
    found.ok_or_else(|| {
        NpyError::Unsupported(format!(
            "no tensor holds NumPy's {element}; numbers, booleans and strings would work"
        ))
    })
}

/// Maps an element's row-major position to its column-major one.
fn column_major_position(shape: &[usize]) -> impl Fn(usize) -> usize {
    let strides = row_major_strides(shape);
    move |at| {
        let dims = shape.iter().zip(&strides).rev();
        dims.fold(0, |position, (size, stride)| position * size + at / stride % size)
    }
}

fn without_padding(item: &[u8]) -> &[u8] {
    &item[..item.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}

fn decode_utf32<'a>(items: impl Iterator<Item = &'a [u8]>, swapped: bool) -> Result<Strings> {
    let decode = |bytes: &[u8; 4]| {
        let code = u32::from_ne_bytes(*bytes);
        let code = if swapped { code.swap_bytes() } else { code };
        char::from_u32(code)
            .ok_or_else(|| NpyError::Invalid(format!("{code:#x} is not a Unicode character")))
    };
    let mut strings = Strings::new();
    for item in items {
        let text: String = item.as_chunks().0.iter().map(decode).collect::<Result<_>>()?;
        strings.push(text.trim_end_matches('\0'));
    }
    Ok(strings)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Complex32;

    fn parse(element: &str, fortran: &str, shape: &str, data: &[u8]) -> Result<Tensor> {
        let text =
            format!("{{'descr': {element}, 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
        let length = (text.len() as u16).to_le_bytes();
        let file = [b"\x93NUMPY\x01\x00", &length[..], text.as_bytes(), data].concat();
        read(&file, &Memory::new(1 << 20))
    }

    #[test]
    fn reads_every_layout() -> Result<()> {
        let columns = [0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11];
        let rows = Tensor::from_vec([2, 3, 2], (0..12u8).collect())?;
        assert_eq!(parse("'|u1'", "True", "(2, 3, 2)", &columns)?, rows);
        assert_eq!(parse("'>i2'", "False", "()", &[1, 2])?, Tensor::scalar(258i16));
        let complex = [1f32.to_be_bytes(), 2f32.to_be_bytes()].concat();
        assert_eq!(parse("'>c8'", "False", "()", &complex)?.item(), Ok(Complex32::new(1.0, 2.0)));
        assert_eq!(parse("'|b1'", "False", "(2,)", &[0, 7])?, Tensor::vector([false, true]));
        let text = [0, 0, 0, 0xe9, 0, 0, 0, 0];
        assert_eq!(parse("'>U2'", "False", "()", &text)?, Tensor::scalar_string("é"));
        assert_eq!(parse("'|S2'", "False", "(2,)", b"a\0bc")?, Tensor::from_strings(["a", "bc"]));
        Ok(())
    }

    #[test]
    fn reads_headers_as_other_writers_spell_them() -> Result<()> {
        let file = |text: &str| {
            [b"\x93NUMPY\x02\x00", &(text.len() as u32).to_le_bytes()[..], text.as_bytes(), &[1, 2]]
                .concat()
        };
        let memory = Memory::new(1 << 20);
        for text in [
            "{'descr':'u1','fortran_order':False,'shape':(1,2)}",
            "{'descr': '|u1', 'fortran_order': False, 'shape': (1L, 2L), }  \n",
            r#"{ "shape": [1, 2, ] , "descr": "<u1", "fortran_order": False }"#,
        ] {
            assert_eq!(read(&file(text), &memory)?, Tensor::from_vec([1, 2], vec![1u8, 2])?);
        }
        for text in [
            "{'descr':'u1','shape':(1,2)}",
            "{'descr':'u1','fortran_order':0,'shape':(1,2)}",
            "{'descr':'u1','fortran_order':False,'shape':(1,,2)}",
            "{'descr':'u1','fortran_order':False,'shape':(-2,)}",
            "{'descr':'u1','fortran_order':False,'shape':(2,),'stride':(2,)}",
        ] {
            assert!(matches!(read(&file(text), &memory), Err(NpyError::Invalid(_))), "{text}");
        }
        Ok(())
    }

    #[test]
    fn reads_what_it_writes() -> Result<()> {
        let memory = Memory::new(1 << 20);
        let numbers = Tensor::from_vec([2, 1, 2], vec![0i32, 1, 2, 3])?;
        let mut tensors = vec![
            Tensor::from_strings(["", "naïve", "渡し船"]),
            Tensor::from_strings([&b"\xff\0a"[..], b""]),
            Tensor::scalar(f32::NAN),
            Tensor::from_vec([0, 3], Vec::<i64>::new())?,
        ];
        for dtype in NUMBERS.iter().flat_map(|(_, dtypes)| *dtypes) {
            tensors.push(numbers.cast(*dtype, &memory)?);
        }
        for tensor in tensors {
            let mut file = Vec::new();
            write(&mut file, &tensor)?;
            assert_eq!(read(&file, &memory)?, tensor);
            assert!((0..file.len()).all(|end| read(&file[..end], &memory).is_err()));
        }
        Ok(())
    }

    #[test]
    fn names_what_it_refuses() {
        for (element, shape, cause) in [
            ("'<f4'", "(1000000000000,)", "but 0 follow"),
            ("'<f4'", "(4294967296, 4294967296)", "too large"),
            ("'|S0'", "(1000000000000,)", "memory limit"),
            ("'|O'", "(1,)", "pickled"),
            ("[('a', '<f4')]", "(1,)", "records"),
            ("'<M8[s]'", "(1,)", "NumPy's <M8[s]"),
        ] {
            let message = parse(element, "False", shape, &[]).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
}
