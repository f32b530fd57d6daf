//! A short, readable form of a tensor.

use std::fmt;

use crate::{Complex64, DType, Memory, Result, Tensor};

const SHOWN_ELEMENTS: usize = 8;

impl Tensor {
    fn first_elements(&self) -> Result<Vec<String>> {
        fn show<T: crate::Element>(tensor: &Tensor, show: fn(&T) -> String) -> Result<Vec<String>> {
            let wide = tensor.cast(T::DTYPE, &Memory::new(usize::MAX))?;
            Ok(wide.as_slice()?.iter().map(show).collect())
        }
        let first = self.part(0, [self.len().min(SHOWN_ELEMENTS)])?;
        match self.dtype() {
            DType::String => Ok(first
                .as_strings()?
                .iter()
                .map(|bytes| format!("{:?}", String::from_utf8_lossy(bytes)))
                .collect()),
            DType::Bool => show(&first, bool::to_string),
            DType::U64 => show(&first, u64::to_string),
            DType::F64 => show(&first, |value: &f64| format!("{value:?}")),
            dtype if dtype.is_complex() => show(&first, Complex64::to_string),
            dtype if dtype.is_float() => show(&first, |value: &f32| format!("{value:?}")),
            _ => show(&first, i64::to_string),
        }
    }
}

impl fmt::Display for Tensor {
    /// The type, the shape and the first few elements: `int64[2, 2] [1, 2, 3, 4]`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let first = self.first_elements().map_err(|_| fmt::Error)?.join(", ");
        let more = if self.len() > SHOWN_ELEMENTS { ", ..." } else { "" };
        write!(f, "{}{:?} [{first}{more}]", self.dtype(), self.shape())
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
