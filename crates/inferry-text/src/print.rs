//! Numbers as text, as C's `printf` writes them.

use std::io::Write;

use crate::buffer::reserve;
use crate::error::ensure;
use crate::{Memory, Result, Strings};

/// More digits than any `f64` has after its point.
const MOST_DIGITS: usize = 1100;

/// How a float is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Notation {
    /// `%f`: `1500.000000`.
    #[default]
    Fixed,
    /// `%e`: `1.500000e+03`.
    Scientific,
    /// `%g`: whichever suits the size, without trailing zeros. The precision counts all digits.
    General,
}

/// One of `printf`'s flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flag {
    /// `0`: fills the width with zeros after the sign.
    Zeros,
    /// `-`: fills the width on the right.
    Left,
    /// `+`: writes a plus where there is no minus.
    Plus,
    /// A space: writes a space where there is no minus.
    Space,
    /// `#`: keeps a float's point and trailing zeros.
    Point,
}

/// A `printf` conversion. The default is `%d` for integers and `%f` for floats.
///
/// ```
/// use inferry_text::{Flag, Format, Memory};
///
/// let format = Format { width: 6, precision: Some(1), flag: Some(Flag::Zeros), ..Format::default() };
/// assert_eq!(&format.floats(&[-2.75], &Memory::default())?[0], b"-002.8");
/// # Ok::<(), inferry_text::TextError>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Format {
    /// The least length in bytes.
    pub width: usize,
    /// A float's digits after the point; 6 if not given.
    pub precision: Option<usize>,
    /// How a float is written.
    pub notation: Notation,
    /// How the width is filled, or the sign or point written.
    pub flag: Option<Flag>,
}

impl Format {
    /// Each integer in decimal.
    pub fn integers(&self, numbers: &[i64], memory: &Memory) -> Result<Strings> {
        self.print(numbers.iter(), memory, |number, out| {
            out.extend(self.sign(*number < 0));
            let digits = out.len();
            put(out, format_args!("{}", number.unsigned_abs()));
            Some(digits)
        })
    }

    /// Each integer in decimal, never with a sign.
    pub fn unsigned(&self, numbers: &[u64], memory: &Memory) -> Result<Strings> {
        self.print(numbers.iter(), memory, |number, out| {
            let digits = out.len();
            put(out, format_args!("{number}"));
            Some(digits)
        })
    }

    /// Each float, rounded to the precision.
    pub fn floats(&self, numbers: &[f64], memory: &Memory) -> Result<Strings> {
        let precision = self.precision.unwrap_or(6);
        ensure!(
            precision <= MOST_DIGITS,
            "the precision is {precision}, at most {MOST_DIGITS} works"
        );
        self.print(numbers.iter(), memory, |number, out| {
            out.extend(self.sign(number.is_sign_negative()));
            if !number.is_finite() {
                out.extend_from_slice(if number.is_nan() { b"nan" } else { b"inf" });
                return None;
            }
            let digits = out.len();
            self.write_magnitude(number.abs(), precision, out);
            Some(digits)
        })
    }

    /// Each string, filled to the width with spaces.
    pub fn strings(&self, strings: &Strings, memory: &Memory) -> Result<Strings> {
        self.print(strings.iter(), memory, |text, out| {
            out.extend_from_slice(text);
            None
        })
    }

    /// `write` appends an item and says where zeros may go, if anywhere.
    fn print<T>(
        &self,
        items: impl ExactSizeIterator<Item = T>,
        memory: &Memory,
        write: impl Fn(T, &mut Vec<u8>) -> Option<usize>,
    ) -> Result<Strings> {
        let each = self.width.max(self.precision.unwrap_or(0));
        let mut printed = reserve(memory, items.len(), items.len().saturating_mul(each))?;
        for item in items {
            printed.push_with(|out| {
                let start = out.len();
                let (at, filler) = match (write(item, out), self.flag) {
                    (_, Some(Flag::Left)) => (out.len(), b' '),
                    (Some(digits), Some(Flag::Zeros)) => (digits, b'0'),
                    _ => (start, b' '),
                };
                let missing = self.width.saturating_sub(out.len() - start);
                out.resize(out.len() + missing, filler);
                out[at..].rotate_right(missing);
            });
        }
        Ok(printed)
    }

    fn sign(&self, negative: bool) -> Option<u8> {
        match self.flag {
            _ if negative => Some(b'-'),
            Some(Flag::Plus) => Some(b'+'),
            Some(Flag::Space) => Some(b' '),
            _ => None,
        }
    }

    fn write_magnitude(&self, number: f64, precision: usize, out: &mut Vec<u8>) {
        let start = out.len();
        let exponent = match self.notation {
            Notation::Fixed => {
                put(out, format_args!("{number:.precision$}"));
                None
            }
            Notation::Scientific => Some(write_mantissa(number, precision, out)),
            Notation::General => {
                let decimals = precision.saturating_sub(1);
                let exponent = write_mantissa(number, decimals, out);
                match decimals.checked_add_signed(-exponent).filter(|_| exponent >= -4) {
                    Some(decimals) => {
                        out.truncate(start);
                        put(out, format_args!("{number:.decimals$}"));
                        None
                    }
                    None => Some(exponent),
                }
            }
        };
        let has_point = out[start..].contains(&b'.');
        if self.flag == Some(Flag::Point) {
            out.extend((!has_point).then_some(b'.'));
        } else if has_point && self.notation == Notation::General {
            while out.pop_if(|digit| *digit == b'0').is_some() {}
            out.pop_if(|last| *last == b'.');
        }
        if let Some(exponent) = exponent {
            put(out, format_args!("e{exponent:+03}"));
        }
    }
}

/// Writes the part of scientific notation before the `e`, and gives the exponent.
fn write_mantissa(number: f64, decimals: usize, out: &mut Vec<u8>) -> isize {
    put(out, format_args!("{number:.decimals$e}"));
    let e = out.iter().rposition(|&byte| byte == b'e').expect("a finite number has an exponent");
    let exponent = crate::parse::<i32>(&out[e + 1..]).expect("an exponent is an integer");
    out.truncate(e);
    exponent as isize
}

fn put(out: &mut Vec<u8>, text: std::fmt::Arguments) {
    out.write_fmt(text).expect("a vector takes any bytes");
}
