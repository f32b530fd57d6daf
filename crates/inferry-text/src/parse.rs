//! Numbers from text.

use crate::{Result, TextError, quoted, strip};

/// Reads a number, which may have ASCII whitespace around it.
///
/// Integers are decimal and must fit their type. Floats may also be `inf`, `nan` or hexadecimal.
///
/// ```
/// assert_eq!(inferry_text::parse::<i32>(b" -12 ")?, -12);
/// assert_eq!(inferry_text::parse::<f32>(b"0x10")?, 16.0);
/// # Ok::<(), inferry_text::TextError>(())
/// ```
pub fn parse<T: FromText>(text: &[u8]) -> Result<T> {
    str::from_utf8(strip(text))
        .ok()
        .and_then(T::from_text)
        .ok_or_else(|| TextError::Number { text: quoted(text), expected: T::NAME })
}

/// A type of number that [`parse`] reads.
pub trait FromText: Sized {
    /// How a message names the type.
    const NAME: &str;

    /// The number that the whole of `text` spells.
    fn from_text(text: &str) -> Option<Self>;
}

macro_rules! from_text {
    ($($type:ty, $name:literal, $text:ident => $read:expr;)*) => {$(
        impl FromText for $type {
            const NAME: &str = $name;

            fn from_text($text: &str) -> Option<$type> {
                $read
            }
        }
    )*};
}

from_text! {
    i32, "int32", text => text.parse().ok();
    i64, "int64", text => text.parse().ok();
    u32, "uint32", text => text.parse().ok();
    u64, "uint64", text => text.parse().ok();
    f32, "float32", text => text.parse().ok().or_else(|| Some(hexadecimal(text)? as f32));
    f64, "float64", text => text.parse().ok().or_else(|| hexadecimal(text));
}

/// A float as C writes it in base 16, such as `-0x1.8p3`. The point and the exponent are optional.
fn hexadecimal(text: &str) -> Option<f64> {
    let sign = if text.starts_with('-') { -1.0 } else { 1.0 };
    let text = text.strip_prefix(['-', '+']).unwrap_or(text);
    let text = text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"))?;
    let (digits, exponent) = text.split_once(['p', 'P']).unwrap_or((text, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let mut exponent = i64::from(exponent.parse::<i32>().ok()?) - 4 * fraction.len() as i64;
    let mut mantissa = 0u64;
    for digit in whole.chars().chain(fraction.chars()) {
        let digit = u64::from(digit.to_digit(16)?);
        if mantissa >> 60 == 0 {
            mantissa = mantissa << 4 | digit;
        } else {
            // Digits beyond the precision matter only for breaking a tie.
            mantissa |= u64::from(digit != 0);
            exponent += 4;
        }
    }
    // In two steps, as the whole power of two may be out of range while the product is not.
    let exponent = exponent.clamp(-2000, 2000) as i32;
    Some(sign * mantissa as f64 * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2))
}
