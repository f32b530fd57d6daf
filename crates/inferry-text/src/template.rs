//! Tensors as text inside a template, as TensorFlow's `StringFormat` writes them.

use inferry_tensor::{DType, Tensor};
use memchr::memmem;

use crate::error::ensure;
use crate::{Format, Memory, Notation, Result};

/// The template with each of `parts` in the place of one placeholder. Parts are never searched.
pub fn fill_template(template: &[u8], placeholder: &[u8], parts: &[Vec<u8>]) -> Result<Vec<u8>> {
    let places: Vec<usize> = memmem::find_iter(template, placeholder).collect();
    ensure!(
        places.len() == parts.len(),
        "the template has {} placeholders, but there are {} values",
        places.len(),
        parts.len()
    );
    let (mut out, mut copied) = (Vec::new(), 0);
    for (place, part) in places.into_iter().zip(parts) {
        out.extend_from_slice(&template[copied..place]);
        out.extend_from_slice(part);
        copied = place + placeholder.len();
    }
    out.extend_from_slice(&template[copied..]);
    Ok(out)
}

/// A tensor in brackets, with only `edge` entries from each end of each axis if that is given.
///
/// ```
/// use inferry_tensor::Tensor;
///
/// let text = inferry_text::summarize(&Tensor::vector([1, 2, 3, 4, 5]), Some(2), &Default::default())?;
/// assert_eq!(text, b"[1 2 ... 4 5]");
/// # Ok::<(), inferry_text::TextError>(())
/// ```
pub fn summarize(tensor: &Tensor, edge: Option<usize>, memory: &Memory) -> Result<Vec<u8>> {
    const DEEPEST: usize = 254;
    ensure!(tensor.rank() <= DEEPEST, "the rank is {}, at most {DEEPEST} works", tensor.rank());
    let edge = edge.unwrap_or(usize::MAX).min(tensor.len());
    let mut summary = Summary { tensor, edge, memory, out: Vec::new() };
    if tensor.rank() > 0 || summary.edge > 0 {
        summary.block(0, 0)?;
    }
    Ok(summary.out)
}

struct Summary<'a> {
    tensor: &'a Tensor,
    edge: usize,
    memory: &'a Memory,
    out: Vec<u8>,
}

impl Summary<'_> {
    /// Writes the entry of the axes before `axis` that has this row-major index.
    fn block(&mut self, axis: usize, index: usize) -> Result<()> {
        self.memory.check(self.out.len(), 2)?;
        let Some(&size) = self.tensor.shape().get(axis) else { return self.element(index) };
        let gap = match self.tensor.rank() - axis - 1 {
            0 => " ".to_owned(),
            inner => "\n".repeat(inner) + &" ".repeat(axis + 1),
        };
        let (head, tail) = (size.min(self.edge), size.saturating_sub(self.edge).max(self.edge));
        let ellipsis = (tail > self.edge).then_some(None);
        self.out.push(b'[');
        for entry in (0..head).map(Some).chain(ellipsis).chain((tail..size).map(Some)) {
            if entry != Some(0) {
                self.out.extend_from_slice(gap.as_bytes());
            }
            match entry {
                Some(at) => self.block(axis + 1, index * size + at)?,
                None => self.out.extend_from_slice(b"..."),
            }
        }
        self.out.push(b']');
        Ok(())
    }

    fn element(&mut self, index: usize) -> Result<()> {
        if let Ok(strings) = self.tensor.as_strings() {
            quote(&strings[index], &mut self.out);
            return Ok(());
        }
        let (element, memory) = (self.tensor.part(index, [])?, self.memory);
        let text = match element.dtype() {
            DType::U64 => Format::default().unsigned(element.as_slice()?, memory)?,
            dtype if dtype.is_float() => {
                let format = Format { notation: Notation::General, ..Format::default() };
                let number: f64 = element.cast(DType::F64, memory)?.item()?;
                // The short form is used if it reads back as the same number.
                let digits = if dtype == DType::F64 { [15, 17] } else { [6, 9] };
                let [short, long] =
                    digits.map(|digits| Format { precision: Some(digits), ..format });
                let text = short.floats(&[number], memory)?;
                let is_exact = match dtype {
                    DType::F64 => crate::parse::<f64>(&text[0]).ok() == Some(number),
                    _ => crate::parse::<f32>(&text[0]).ok() == Some(number as f32),
                };
                if is_exact { text } else { long.floats(&[number], memory)? }
            }
            dtype => {
                ensure!(dtype.is_integer() || dtype == DType::Bool, "{dtype} cannot be formatted");
                Format::default().integers(element.cast(DType::I64, memory)?.as_slice()?, memory)?
            }
        };
        self.out.extend_from_slice(&text[0]);
        Ok(())
    }
}

/// A string as a C literal, in which bytes beyond ASCII stay as they are.
fn quote(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    for &byte in text {
        match byte {
            b'\n' | b'\r' | b'\t' | b'"' | b'\'' | b'\\' => out.extend(byte.escape_ascii()),
            _ if byte.is_ascii_control() => {
                out.extend_from_slice(format!("\\{byte:03o}").as_bytes())
            }
            _ => out.push(byte),
        }
    }
    out.push(b'"');
}
