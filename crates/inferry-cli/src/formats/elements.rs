//! Gives numbers the element type that a model declares, or refuses if that would change them.

use anyhow::{Result, ensure};
use inferry::tensor::{Appender, Complex64, Memory, Strings};
use inferry::{DType, Tensor};

/// From here on, a float may have lost the last digits of the integer that it was written as.
const EXACT_IN_F64: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
/// Elements are converted this many at a time, so that their wide forms take little memory.
const CHUNK: usize = 1 << 15;

/// One element as a text file spells it.
#[derive(Clone, Copy)]
pub(crate) enum Scalar<'a> {
    Bool(bool),
    Integer(i128),
    Float(f64),
    Complex(Complex64),
    String(&'a [u8]),
}

impl Scalar<'_> {
    /// A number, `nan`, `inf`, `true` or `false`, in any letter case.
    pub(crate) fn parse(text: &str) -> Option<Scalar<'static>> {
        // The float keeps the sign of -0.
        if let Some(integer) = text.parse().ok().filter(|_| text != "-0") {
            return Some(Scalar::Integer(integer));
        }
        match text.parse::<f64>() {
            // Digits that read as infinity are too large for any type.
            Ok(x) if x.is_infinite() && text.contains(|c: char| c.is_ascii_digit()) => None,
            Ok(x) => Some(Scalar::Float(x)),
            Err(_) => text.to_ascii_lowercase().parse().ok().map(Scalar::Bool),
        }
    }

    fn integer<T: TryFrom<i128>>(self) -> Option<T> {
        match self {
            Scalar::Integer(integer) => integer.try_into().ok(),
            Scalar::Float(x) if x.fract() == 0.0 && x.abs() < EXACT_IN_F64 => {
                (x as i128).try_into().ok()
            }
            _ => None,
        }
    }

    fn boolean(self) -> Option<bool> {
        match self {
            Scalar::Bool(value) => Some(value),
            _ => self.integer::<u8>().filter(|bit| *bit <= 1).map(|bit| bit == 1),
        }
    }

    fn float(self) -> Option<f64> {
        match self {
            Scalar::Integer(integer) => Some(integer as f64),
            Scalar::Float(x) => Some(x),
            _ => None,
        }
    }

    fn complex(self) -> Option<Complex64> {
        match self {
            Scalar::Complex(number) => Some(number),
            _ => self.float().map(Complex64::from),
        }
    }
}

/// The elements of a tensor whose size is not known until its last has been read.
pub(crate) struct Elements<'m> {
    dtype: DType,
    memory: &'m Memory,
    latest: Wide,
    chunks: Vec<Tensor>,
}

/// Elements in the widest type of their class.
enum Wide {
    Bools(Vec<bool>),
    Signed(Vec<i64>),
    Unsigned(Vec<u64>),
    Floats(Vec<f64>),
    Complex(Vec<Complex64>),
    Strings(Strings),
}

impl Wide {
    fn new(dtype: DType) -> Wide {
        match dtype {
            DType::String => Wide::Strings(Strings::new()),
            DType::Bool => Wide::Bools(Vec::new()),
            _ if dtype.is_unsigned() => Wide::Unsigned(Vec::new()),
            _ if dtype.is_integer() => Wide::Signed(Vec::new()),
            _ if dtype.is_complex() => Wide::Complex(Vec::new()),
            _ => Wide::Floats(Vec::new()),
        }
    }

    /// The number of elements with this one, if it is of their class.
    fn push(&mut self, scalar: Scalar) -> Option<usize> {
        fn push<T>(list: &mut Vec<T>, element: Option<T>) -> Option<usize> {
            list.push(element?);
            Some(list.len())
        }
        match (self, scalar) {
            (Wide::Floats(list), _) => push(list, scalar.float()),
            (Wide::Signed(list), _) => push(list, scalar.integer()),
            (Wide::Unsigned(list), _) => push(list, scalar.integer()),
            (Wide::Bools(list), _) => push(list, scalar.boolean()),
            (Wide::Complex(list), _) => push(list, scalar.complex()),
            (Wide::Strings(list), Scalar::String(bytes)) => {
                list.push(bytes);
                Some(list.len())
            }
            (Wide::Strings(_), _) => None,
        }
    }

    fn into_tensor(self) -> Tensor {
        match self {
            Wide::Bools(list) => Tensor::vector(list),
            Wide::Signed(list) => Tensor::vector(list),
            Wide::Unsigned(list) => Tensor::vector(list),
            Wide::Floats(list) => Tensor::vector(list),
            Wide::Complex(list) => Tensor::vector(list),
            Wide::Strings(list) => list.into(),
        }
    }
}

impl<'m> Elements<'m> {
    pub(crate) fn new(dtype: DType, memory: &'m Memory) -> Elements<'m> {
        Elements { dtype, memory, latest: Wide::new(dtype), chunks: Vec::new() }
    }

    pub(crate) fn dtype(&self) -> DType {
        self.dtype
    }

    pub(crate) fn push(&mut self, scalar: Scalar) -> Result<()> {
        match self.latest.push(scalar) {
            Some(CHUNK) => self.narrow_latest(),
            Some(_) => Ok(()),
            None => Err(self.mismatch(scalar)),
        }
    }

    /// A tensor of rank 1.
    pub(crate) fn finish(mut self) -> Result<Tensor> {
        self.narrow_latest()?;
        if let [only] = &self.chunks[..] {
            return Ok(only.clone());
        }
        let len: usize = self.chunks.iter().map(Tensor::len).sum();
        let mut whole = Appender::new(self.memory, self.dtype, [len])?;
        for chunk in self.chunks {
            whole.append(&chunk, 0..chunk.len())?;
        }
        Ok(whole.finish()?)
    }

    fn narrow_latest(&mut self) -> Result<()> {
        let wide = std::mem::replace(&mut self.latest, Wide::new(self.dtype)).into_tensor();
        let mut narrow = convert(&wide, self.dtype, self.memory)?;
        drop(wide);
        narrow.charge_to(self.memory)?;
        self.chunks.push(narrow);
        Ok(())
    }

    fn mismatch(&self, scalar: Scalar) -> anyhow::Error {
        let found = match scalar {
            Scalar::Bool(value) => value.to_string(),
            Scalar::Integer(integer) => integer.to_string(),
            Scalar::Float(x) => format!("{x:?}"),
            Scalar::Complex(number) => number.to_string(),
            Scalar::String(bytes) => super::excerpt(&String::from_utf8_lossy(bytes)),
        };
        anyhow::anyhow!("expected {} values, found {found}", self.dtype)
    }
}

/// `tensor` with elements of type `to`. A float may round to a narrower float; nothing may wrap or
/// overflow, and every other value must stay as it is.
pub(crate) fn convert(tensor: &Tensor, to: DType, memory: &Memory) -> Result<Tensor> {
    let from = tensor.dtype();
    if from == to {
        return Ok(tensor.clone());
    }
    let is_text = [from, to].contains(&DType::String);
    ensure!(!is_text && (to.is_complex() || !from.is_complex()), "expected {to}, found {from}");
    let is_inexact = |dtype: DType| dtype.is_float() || dtype.is_complex();
    let (may_round, is_one_class) =
        (is_inexact(from) && is_inexact(to), is_inexact(from) == is_inexact(to));
    let converted = tensor.cast(to, memory)?;
    for start in (0..tensor.len()).step_by(CHUNK) {
        let widened = |tensor: &Tensor| {
            let chunk = tensor.part(start, [CHUNK.min(tensor.len() - start)])?;
            parts(&chunk, to.is_complex(), memory)
        };
        for (before, after) in widened(tensor)?.into_iter().zip(widened(&converted)?) {
            if may_round {
                // The narrowest floats have no infinity, and stop at their largest value instead.
                let is_clipped = before.abs() > 1.0 && after.abs() < 0.75 * before.abs();
                let kept = before.is_finite() == after.is_finite() && !is_clipped;
                ensure!(kept, "{} is outside the range of {to}", shown(before));
            } else {
                let kept = before == after && (is_one_class || before.abs() < EXACT_IN_F64);
                ensure!(kept, "{} does not fit in {to}", shown(before));
            }
        }
    }
    Ok(converted)
}

/// The elements, or the real and the imaginary part of each.
fn parts(tensor: &Tensor, is_complex: bool, memory: &Memory) -> Result<Vec<f64>> {
    if !is_complex {
        return Ok(tensor.cast(DType::F64, memory)?.as_slice()?.to_vec());
    }
    let wide = tensor.cast(DType::Complex128, memory)?;
    Ok(wide.as_slice::<Complex64>()?.iter().flat_map(|number| [number.re, number.im]).collect())
}

fn shown(x: f64) -> String {
    format!("{x:?}").trim_end_matches(".0").into()
}

#[cfg(test)]
mod tests {
    use inferry::tensor::Complex32;

    use super::*;

    #[test]
    fn values_that_fit_are_converted() -> Result<()> {
        for (given, want) in [
            (Tensor::vector([0.1f64, f64::INFINITY]), Tensor::vector([0.1f32, f32::INFINITY])),
            (Tensor::vector([i32::MIN, 7]), Tensor::vector([i64::from(i32::MIN), 7])),
            (Tensor::vector([i64::MAX]), Tensor::vector([i64::MAX as u64])),
            (Tensor::vector([3i64]), Tensor::vector([3f32])),
            (Tensor::vector([1f64, -0.0]), Tensor::vector([1i64, 0])),
            (Tensor::vector([1i64, 0]), Tensor::vector([true, false])),
            (Tensor::vector([0.5f64]), Tensor::vector([Complex32::new(0.5, 0.0)])),
        ] {
            assert_eq!(convert(&given, want.dtype(), &Memory::new(1 << 20))?, want);
        }
        Ok(())
    }

    #[test]
    fn values_that_would_change_are_refused() {
        let late: Vec<i64> = (0..100_000).map(|at| if at < 99_999 { 1 } else { 1 << 31 }).collect();
        for (given, to, cause) in [
            (Tensor::vector([1e39f64]), DType::F32, "1e39"),
            (Tensor::vector([100f32]), DType::F4E2M1, "100"),
            (Tensor::vector(late), DType::I32, "2147483648"),
            (Tensor::vector([-1i32]), DType::U64, "-1"),
            (Tensor::vector([u64::MAX]), DType::I64, "int64"),
            (Tensor::vector([16_777_217i64]), DType::F32, "16777217"),
            (Tensor::vector([(1i64 << 53) + 1]), DType::F64, "float64"),
            (Tensor::vector([1.5f32]), DType::I64, "1.5"),
            (Tensor::vector([f32::NAN]), DType::I64, "NaN"),
            (Tensor::vector([2u8]), DType::Bool, "bool"),
            (Tensor::vector([Complex64::new(0.0, 1e39)]), DType::Complex64, "1e39"),
            (Tensor::vector([Complex32::new(1.0, 2.0)]), DType::F32, "complex64"),
            (Tensor::from_strings(["1"]), DType::F32, "string"),
        ] {
            let message = convert(&given, to, &Memory::new(1 << 22)).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
}
