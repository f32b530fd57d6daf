//! The layouts of GGUF's blocks of quantised weights.

use inferry_tensor::f16;

/// One way to store a block of weights.
pub(super) struct Format {
    pub(super) name: &'static str,
    pub(super) elements: usize,
    pub(super) bytes: usize,
    /// Reads one element of a block.
    pub(super) read: fn(&[u8], usize) -> f32,
}

/// A format from the fields of its block, in their order and with their bytes, and an element's value.
macro_rules! format_of {
    ($name:literal, $elements:literal, {$($field:tt: $bytes:literal),*}, |$i:ident| $value:expr) => {
        Format {
            name: concat!("gguf:", $name),
            elements: $elements,
            bytes: 0 $(+ $bytes)*,
            read: |mut block, $i| {
                $(let $field = block.split_off(..$bytes).unwrap_or_default();)*
                $value
            },
        }
    };
}

pub(super) const FORMATS: &[Format] = &[
    format_of!("q1_0", 128, {scale: 2, signs: 16}, |i| half(scale) * (2 * code(signs, 1, 1, i) - 1) as f32),
    format_of!("q2_0", 64, {scale: 2, codes: 16}, |i| half(scale) * (code(codes, 2, 1, i) - 1) as f32),
    format_of!("q4_0", 32, {scale: 2, codes: 16}, |i| half(scale) * (code(codes, 4, 16, i) - 8) as f32),
    format_of!("q4_1", 32, {scale: 2, minimum: 2, codes: 16}, |i| {
        half(scale) * code(codes, 4, 16, i) as f32 + half(minimum)
    }),
    format_of!("q5_0", 32, {scale: 2, high: 4, low: 16}, |i| {
        half(scale) * (code(low, 4, 16, i) + 16 * code(high, 1, 1, i) - 16) as f32
    }),
    format_of!("q5_1", 32, {scale: 2, minimum: 2, high: 4, low: 16}, |i| {
        half(scale) * (code(low, 4, 16, i) + 16 * code(high, 1, 1, i)) as f32 + half(minimum)
    }),
    format_of!("q8_0", 32, {scale: 2, codes: 32}, |i| half(scale) * signed(codes[i])),
    format_of!("q8_1", 32, {scale: 2, _sum: 2, codes: 32}, |i| half(scale) * signed(codes[i])),
    format_of!("q2_k", 256, {parts: 16, codes: 64, scale: 2, minimum: 2}, |i| {
        half(scale) * f32::from(parts[i / 16] & 15) * code(codes, 2, 32, i) as f32
            - half(minimum) * f32::from(parts[i / 16] >> 4)
    }),
    format_of!("q3_k", 256, {high: 32, low: 64, parts_low: 8, parts_high: 4, scale: 2}, |i| {
        let part_scale = code(parts_low, 4, 8, i / 16) + 16 * code(parts_high, 2, 4, i / 16) - 32;
        half(scale) * part_scale as f32 * (code(low, 2, 32, i) + 4 * code(high, 1, 32, i) - 4) as f32
    }),
    format_of!("q4_k", 256, {scale: 2, minimum: 2, parts: 12, codes: 128}, |i| {
        let (part_scale, part_minimum) = six_bit_pair(parts, i / 32);
        half(scale) * part_scale * code(codes, 4, 32, i) as f32 - half(minimum) * part_minimum
    }),
    format_of!("q5_k", 256, {scale: 2, minimum: 2, parts: 12, high: 32, low: 128}, |i| {
        let (part_scale, part_minimum) = six_bit_pair(parts, i / 32);
        let steps = code(low, 4, 32, i) + 16 * code(high, 1, 32, i);
        half(scale) * part_scale * steps as f32 - half(minimum) * part_minimum
    }),
    format_of!("q6_k", 256, {low: 128, high: 64, parts: 16, scale: 2}, |i| {
        let steps = code(low, 4, 64, i) + 16 * code(high, 2, 32, i) - 32;
        half(scale) * signed(parts[i / 16]) * steps as f32
    }),
    format_of!("q8_k", 256, {scale: 4, codes: 256, _sums: 32}, |i| {
        f32::from_le_bytes([scale[0], scale[1], scale[2], scale[3]]) * signed(codes[i])
    }),
    format_of!("iq4_nl", 32, {scale: 2, codes: 16}, |i| half(scale) * look_up(&NON_LINEAR, code(codes, 4, 16, i))),
    format_of!("iq4_xs", 256, {scale: 2, parts_high: 2, parts_low: 4, codes: 128}, |i| {
        let part_scale = code(parts_low, 4, 1, i / 32) + 16 * code(parts_high, 2, 1, i / 32) - 32;
        half(scale) * part_scale as f32 * look_up(&NON_LINEAR, code(codes, 4, 16, i))
    }),
    // A byte holds five digits of base 3, or in the last group four, as a fraction of 256.
    format_of!("tq1_0", 256, {first: 32, second: 16, last: 4, scale: 2}, |i| {
        let (bytes, at) = match i {
            ..160 => (first, i),
            160..240 => (second, i - 160),
            _ => (last, i - 240),
        };
        let fraction = bytes[at % bytes.len()].wrapping_mul(3u8.pow((at / bytes.len()) as u32));
        half(scale) * (i32::from(fraction) * 3 / 256 - 1) as f32
    }),
    format_of!("tq2_0", 256, {codes: 64, scale: 2}, |i| half(scale) * (code(codes, 2, 32, i) - 1) as f32),
    format_of!("mxfp4", 32, {exponent: 1, codes: 16}, |i| {
        2f64.powi(i32::from(exponent[0]) - 128) as f32 * look_up(&TWICE_FLOAT4, code(codes, 4, 16, i))
    }),
    format_of!("nvfp4", 64, {parts: 4, codes: 32}, |i| {
        half_of_float8(parts[i / 16]) * look_up(&TWICE_FLOAT4, code(codes, 4, 8, i))
    }),
];

const NON_LINEAR: [i8; 16] =
    [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
const TWICE_FLOAT4: [i8; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];

fn look_up(codebook: &[i8; 16], code: i32) -> f32 {
    codebook[code as usize].into()
}

fn half(bytes: &[u8]) -> f32 {
    f16::from_le_bytes([bytes[0], bytes[1]]).into()
}

fn signed(byte: u8) -> f32 {
    byte.cast_signed().into()
}

/// A code of `bits` bits. Codes fill the lowest bits of `run` bytes, then their next bits.
fn code(bytes: &[u8], bits: usize, run: usize, index: usize) -> i32 {
    let (plane, planes) = (index / run, 8 / bits);
    i32::from(bytes[plane / planes * run + index % run] >> (plane % planes * bits))
        & ((1 << bits) - 1)
}

/// The six-bit scale and minimum of one of eight parts. The last four parts have their low bits
/// in the last four bytes, and their high bits on top of the first parts' bytes.
fn six_bit_pair(parts: &[u8], part: usize) -> (f32, f32) {
    let [scale, minimum, shared] = [0, 4, 8].map(|start| parts[start + part % 4]);
    let (scale, minimum) = match part {
        ..4 => (scale & 63, minimum & 63),
        _ => ((shared & 15) + 16 * (scale >> 6), (shared >> 4) + 16 * (minimum >> 6)),
    };
    (scale.into(), minimum.into())
}

/// Half of an unsigned E4M3 float, whose NaN counts as 0.
fn half_of_float8(byte: u8) -> f32 {
    match (byte, byte >> 3 & 15, f32::from(byte & 7)) {
        (127, ..) => 0.0,
        (_, 0, mantissa) => mantissa / 1024.0,
        (_, exponent, mantissa) => (8.0 + mantissa) * f32::from(1u16 << exponent) / 2048.0,
    }
}
