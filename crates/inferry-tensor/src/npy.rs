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

use std::io::{self, Read, Write};

use npyz::{Endianness, NpyHeader, Order, TypeChar, TypeStr, WriteOptions, WriterBuilder};

use crate::{DType, Memory, Shape, Strings, Tensor, TensorError, element_count, row_major_strides};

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

const NUMBERS: [(TypeChar, &[DType]); 5] = [
    (TypeChar::Bool, &[DType::Bool]),
    (TypeChar::Int, &[DType::I8, DType::I16, DType::I32, DType::I64]),
    (TypeChar::Uint, &[DType::U8, DType::U16, DType::U32, DType::U64]),
    (TypeChar::Float, &[DType::F16, DType::F32, DType::F64]),
    (TypeChar::Complex, &[DType::Complex64, DType::Complex128]),
];

/// NumPy's own bound on the text of a header.
const LONGEST_HEADER: usize = 10_000;

/// The tensor in a `.npy` file of numbers, booleans or strings, in any byte order or layout.
pub fn read(file: &[u8], memory: &Memory) -> Result<Tensor> {
    let (header, data) = split_header(file)?;
    let npyz::DType::Plain(element) = header.dtype() else { return Err(records()) };
    let dtype = element_type(&element)?;
    let size = element.num_bytes().unwrap_or(usize::MAX);
    let shape: Shape =
        header.shape().iter().map(|&dim| usize::try_from(dim).unwrap_or(usize::MAX)).collect();
    let count = element_count(&shape)?;
    if count.checked_mul(size) != Some(data.len()) {
        return Err(NpyError::Invalid(format!(
            "shape {shape:?} of {element} takes {} bytes, but {} follow the header",
            count.saturating_mul(size),
            data.len()
        )));
    }
    let fortran = header.order() == Order::Fortran;
    let position = column_major_position(&shape);
    let items =
        (0..count).map(|at| &data[if fortran { position(at) } else { at } * size..][..size]);
    let swapped =
        ![Endianness::of_machine(), Endianness::Irrelevant].contains(&element.endianness());

    if dtype == DType::String {
        memory.check(count, size + size_of::<usize>())?;
        let strings = match element.type_char() {
            TypeChar::ByteStr => items.map(without_padding).collect(),
            _ => decode_utf32(items, swapped)?,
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

fn start_file(writer: impl Write, kind: TypeChar, width: usize, shape: &[usize]) -> Result<()> {
    let element = format!("{}{kind}{width}", Endianness::of_machine());
    let element = element.parse().map_err(|error| NpyError::Unsupported(format!("{error}")))?;
    let shape: Vec<u64> = shape.iter().map(|&dim| dim as u64).collect();
    let options = WriteOptions::new_header_only().dtype(npyz::DType::Plain(element));
    options.shape(&shape).writer(writer).write_header_only()?;
    Ok(())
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
            start_file(&mut writer, TypeChar::UnicodeStr, width, shape)?;
            for text in texts {
                let mut codes: Vec<u32> = text.chars().map(u32::from).collect();
                codes.resize(width, 0);
                writer.write_all(bytemuck::cast_slice(&codes))?;
            }
        }
        Err(_) => {
            let width = strings.iter().map(<[u8]>::len).fold(1, usize::max);
            start_file(&mut writer, TypeChar::ByteStr, width, shape)?;
            for string in strings.iter() {
                io::copy(&mut string.chain(io::repeat(0)).take(width as u64), &mut writer)?;
            }
        }
    }
    Ok(())
}

/// The parser trusts a header's length, nesting and sizes, so those are bounded first.
fn split_header(file: &[u8]) -> Result<(NpyHeader, &[u8])> {
    let invalid = |why: &str| NpyError::Invalid(why.into());
    let (length, rest) = match file.strip_prefix(b"\x93NUMPY") {
        Some(&[1, _, a, b, ref rest @ ..]) => (u32::from_le_bytes([a, b, 0, 0]), rest),
        Some(&[_, _, a, b, c, d, ref rest @ ..]) => (u32::from_le_bytes([a, b, c, d]), rest),
        Some(_) => return Err(invalid("it is truncated inside the header")),
        None => return Err(invalid("it does not start as numpy.save starts a file")),
    };
    let (text, data) = (rest.split_at_checked(length as usize))
        .ok_or_else(|| invalid("it is truncated inside the header"))?;
    if text.windows(2).any(|pair| pair == b"[(") {
        return Err(records());
    }
    if text.len() > LONGEST_HEADER || text.iter().filter(|byte| b"{[(".contains(byte)).count() > 3 {
        return Err(invalid("the header holds more than a type, an order and a shape"));
    }
    String::from_utf8_lossy(text)
        .split(|c: char| !c.is_ascii_digit())
        .filter(|digits| !digits.is_empty())
        .try_fold(size_of::<char>(), |size, digits| {
            size.checked_mul(digits.parse::<usize>().ok()?.max(1))
        })
        .ok_or_else(|| invalid("its shape is too large for any memory"))?;
    let header = NpyHeader::from_reader(file).map_err(|error| invalid(&error.to_string()))?;
    Ok((header, data))
}

fn records() -> NpyError {
    NpyError::Unsupported("an array of records is not a tensor; save each field on its own".into())
}

fn element_type(element: &TypeStr) -> Result<DType> {
    match element.type_char() {
        TypeChar::ByteStr | TypeChar::UnicodeStr => Ok(DType::String),
        TypeChar::Object => Err(NpyError::Unsupported(
            "the array holds pickled Python objects; save it with a numeric or str dtype".into(),
        )),
        found => NUMBERS
            .iter()
            .filter(|(kind, _)| *kind == found)
            .flat_map(|(_, dtypes)| dtypes.iter().copied())
            .find(|dtype| Some(dtype.size()) == element.num_bytes())
            .ok_or_else(|| {
                NpyError::Unsupported(format!(
                    "no tensor holds NumPy's {element}; numbers, booleans and strings would work"
                ))
            }),
    }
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
