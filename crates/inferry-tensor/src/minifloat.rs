//! Floating-point formats of 8 bits or fewer.

use crate::{DType, ExponentRounding};

/// Which bit patterns are not numbers.
#[derive(Clone, Copy, PartialEq)]
enum Specials {
    /// The top exponent holds the infinities and NaNs.
    Ieee,
    /// Only the pattern of all ones, with either sign, is NaN.
    AllOnesIsNan,
    /// The pattern of -0 is the only NaN.
    NegativeZeroIsNan,
    None,
}

/// A format with a sign, an exponent and a mantissa.
#[derive(Clone, Copy)]
pub(crate) struct Minifloat {
    sign_bit: u8,
    mantissa_bits: i32,
    bias: i32,
    /// The pattern of the largest finite value.
    largest: u8,
    specials: Specials,
}

impl Minifloat {
    pub(crate) fn of(dtype: DType) -> Option<Minifloat> {
        let (mantissa_bits, bias, largest, specials) = match dtype {
            DType::F8E4M3FN => (3, 7, 0x7e, Specials::AllOnesIsNan),
            DType::F8E4M3FNUZ => (3, 8, 0x7f, Specials::NegativeZeroIsNan),
            DType::F8E5M2 => (2, 15, 0x7b, Specials::Ieee),
            DType::F8E5M2FNUZ => (2, 16, 0x7f, Specials::NegativeZeroIsNan),
            DType::F6E2M3 => (3, 1, 0x1f, Specials::None),
            DType::F6E3M2 => (2, 3, 0x1f, Specials::None),
            DType::F4E2M1 => (1, 1, 0x7, Specials::None),
            _ => return None,
        };
        Some(Minifloat {
            sign_bit: 1 << (dtype.bits() - 1),
            mantissa_bits,
            bias,
            largest,
            specials,
        })
    }

    pub(crate) fn decode(self, bits: u8) -> f64 {
        let pattern = bits & (self.sign_bit - 1);
        let magnitude = match self.specials {
            Specials::NegativeZeroIsNan if bits == self.sign_bit => f64::NAN,
            Specials::Ieee if pattern == self.largest + 1 => f64::INFINITY,
            _ if pattern > self.largest => f64::NAN,
            _ => {
                // Subnormals continue the spacing of exponent 1.
                let exponent = (i32::from(pattern) >> self.mantissa_bits).max(1);
                let steps = i32::from(pattern) - ((exponent - 1) << self.mantissa_bits);
                f64::from(steps) * 2f64.powi(exponent - self.bias - self.mantissa_bits)
            }
        };
        if bits & self.sign_bit == 0 { magnitude } else { -magnitude }
    }

    /// Rounds to the nearest value, ties to even.
    pub(crate) fn encode(self, value: f64, saturate: bool) -> u8 {
        let sign = if value.is_sign_negative() { self.sign_bit } else { 0 };
        let nan = match self.specials {
            Specials::Ieee | Specials::AllOnesIsNan => sign | (self.sign_bit - 1),
            Specials::NegativeZeroIsNan | Specials::None => self.sign_bit,
        };
        if value.is_nan() {
            return nan;
        }
        let magnitude = value.abs().min(f64::from(f32::MAX));
        let exponent = (binary_exponent(magnitude) + self.bias).max(1);
        let steps =
            (magnitude / 2f64.powi(exponent - self.bias - self.mantissa_bits)).round_ties_even();
        let pattern = ((exponent - 1) << self.mantissa_bits) + steps as i32;
        match self.specials {
            Specials::NegativeZeroIsNan if pattern == 0 => 0,
            _ if pattern <= i32::from(self.largest) => sign | pattern as u8,
            specials if saturate || specials == Specials::None => sign | self.largest,
            Specials::Ieee => sign | (self.largest + 1),
            _ => nan,
        }
    }
}

const EXPONENT_BIAS: i32 = 127;
const EXPONENT_NAN: u8 = 0xff;

/// Reads a [`DType::F8E8M0`].
pub(crate) fn decode_exponent(bits: u8) -> f64 {
    if bits == EXPONENT_NAN { f64::NAN } else { 2f64.powi(i32::from(bits) - EXPONENT_BIAS) }
}

/// Writes the magnitude of `value` as a [`DType::F8E8M0`].
pub(crate) fn encode_exponent(value: f64, saturate: bool, rounding: ExponentRounding) -> u8 {
    let floor = binary_exponent(value);
    let mantissa = value.abs() / 2f64.powi(floor);
    let rounds_up = match rounding {
        ExponentRounding::Up => mantissa > 1.0,
        ExponentRounding::Down => false,
        ExponentRounding::Nearest => mantissa >= 1.5,
    };
    match floor + i32::from(rounds_up) + EXPONENT_BIAS {
        _ if value.is_nan() => EXPONENT_NAN,
        pattern @ 0..=254 => pattern as u8,
        pattern if saturate => pattern.clamp(0, 254) as u8,
        _ => EXPONENT_NAN,
    }
}

fn binary_exponent(value: f64) -> i32 {
    ((value.to_bits() >> 52) & 0x7ff) as i32 - 1023
}
