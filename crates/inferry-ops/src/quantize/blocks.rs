//! DequantizePacked, for GGUF's block formats other than those built on lattice codebooks.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Shape, Tensor, element_count, f16};

use crate::error::{ensure, invalid, unsupported};
use crate::{Attributes, Call, Registry, Result, Site, numeric};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        "DequantizePacked(x) -> (y) {format: string, shape: ints, output_dtype: type?}",
        infer,
        eval,
    );
}

/// A format's name, the elements and bytes of its block, and how to read one element of a block.
type Format = (&'static str, usize, usize, fn(&[u8], usize) -> f32);

const FORMATS: &[Format] = &[
    ("gguf:q1_0", 128, 18, |b, i| half(b, 0) * (2 * field(&b[2..], 1, 1, i) - 1) as f32),
    ("gguf:q2_0", 64, 18, |b, i| half(b, 0) * (field(&b[2..], 2, 1, i) - 1) as f32),
    ("gguf:q4_0", 32, 18, |b, i| half(b, 0) * (field(&b[2..], 4, 16, i) - 8) as f32),
    ("gguf:q4_1", 32, 20, |b, i| half(b, 0) * field(&b[4..], 4, 16, i) as f32 + half(b, 2)),
    ("gguf:q5_0", 32, 22, |b, i| half(b, 0) * (five_bits(&b[2..], i) - 16) as f32),
    ("gguf:q5_1", 32, 24, |b, i| half(b, 0) * five_bits(&b[4..], i) as f32 + half(b, 2)),
    ("gguf:q8_0", 32, 34, |b, i| half(b, 0) * signed(b[2 + i])),
    ("gguf:q8_1", 32, 36, |b, i| half(b, 0) * signed(b[4 + i])),
    ("gguf:q2_k", 256, 84, |b, i| {
        half(b, 80) * f32::from(b[i / 16] & 15) * field(&b[16..], 2, 32, i) as f32
            - half(b, 82) * f32::from(b[i / 16] >> 4)
    }),
    ("gguf:q3_k", 256, 110, |b, i| {
        let scale = field(&b[96..], 4, 8, i / 16) + 16 * field(&b[104..], 2, 4, i / 16) - 32;
        let code = field(&b[32..], 2, 32, i) + 4 * field(b, 1, 32, i) - 4;
        half(b, 108) * scale as f32 * code as f32
    }),
    ("gguf:q4_k", 256, 144, |b, i| scale_and_lower(b, i / 32, field(&b[16..], 4, 32, i))),
    ("gguf:q5_k", 256, 176, |b, i| {
        scale_and_lower(b, i / 32, field(&b[48..], 4, 32, i) + 16 * field(&b[16..], 1, 32, i))
    }),
    ("gguf:q6_k", 256, 210, |b, i| {
        let code = field(b, 4, 64, i) + 16 * field(&b[128..], 2, 32, i) - 32;
        half(b, 208) * signed(b[192 + i / 16]) * code as f32
    }),
    ("gguf:q8_k", 256, 292, |b, i| f32::from_le_bytes([b[0], b[1], b[2], b[3]]) * signed(b[4 + i])),
    ("gguf:iq4_nl", 32, 18, |b, i| half(b, 0) * level(&UNEVEN, field(&b[2..], 4, 16, i))),
    ("gguf:iq4_xs", 256, 136, |b, i| {
        let scale = field(&b[4..], 4, 1, i / 32) + 16 * field(&b[2..], 2, 1, i / 32) - 32;
        half(b, 0) * scale as f32 * level(&UNEVEN, field(&b[8..], 4, 16, i))
    }),
    ("gguf:tq1_0", 256, 54, |b, i| {
        let (byte, digit) = match i {
            ..160 => (i % 32, i / 32),
            160..240 => (32 + i % 16, (i - 160) / 16),
            _ => (48 + i % 4, (i - 240) / 4),
        };
        let fraction = b[byte].wrapping_mul(3u8.pow(digit as u32));
        half(b, 52) * (i32::from(fraction) * 3 / 256 - 1) as f32
    }),
    ("gguf:tq2_0", 256, 66, |b, i| half(b, 64) * (field(b, 2, 32, i) - 1) as f32),
    ("gguf:mxfp4", 32, 17, |b, i| {
        2f64.powi(i32::from(b[0]) - 128) as f32 * level(&TWICE_FLOAT4, field(&b[1..], 4, 16, i))
    }),
    ("gguf:nvfp4", 64, 36, |b, i| {
        let scale = match (b[i / 16], b[i / 16] >> 3 & 15, f32::from(b[i / 16] & 7)) {
            (127, ..) => 0.0,
            (_, 0, mantissa) => mantissa / 1024.0,
            (_, exponent, mantissa) => (8.0 + mantissa) * f32::from(1u16 << exponent) / 2048.0,
        };
        scale * level(&TWICE_FLOAT4, field(&b[4..], 4, 8, i))
    }),
];

const UNEVEN: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
const TWICE_FLOAT4: [i8; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];

fn level(levels: &[i8; 16], code: i32) -> f32 {
    levels[code as usize].into()
}

fn half(block: &[u8], at: usize) -> f32 {
    f16::from_le_bytes([block[at], block[at + 1]]).into()
}

fn signed(byte: u8) -> f32 {
    byte.cast_signed().into()
}

/// A field of `bits` bits. Fields fill the lowest bits of `run` bytes, then their next bits.
fn field(bytes: &[u8], bits: usize, run: usize, index: usize) -> i32 {
    let (plane, planes) = (index / run, 8 / bits);
    i32::from(bytes[plane / planes * run + index % run] >> (plane % planes * bits))
        & ((1 << bits) - 1)
}

/// One of 32 codes whose highest bits come first.
fn five_bits(bytes: &[u8], index: usize) -> i32 {
    field(&bytes[4..], 4, 16, index) + 16 * field(bytes, 1, 1, index)
}

/// Applies the six-bit scale and minimum of one of a block's eight parts.
fn scale_and_lower(block: &[u8], part: usize, code: i32) -> f32 {
    let (scale, minimum) = match part {
        ..4 => (block[4 + part] & 63, block[8 + part] & 63),
        _ => (
            (block[8 + part] & 15) + 16 * (block[part] >> 6),
            (block[8 + part] >> 4) + 16 * (block[4 + part] >> 6),
        ),
    };
    half(block, 0) * f32::from(scale) * code as f32 - half(block, 2) * f32::from(minimum)
}

fn output_type(attrs: Attributes) -> DType {
    attrs.get::<Option<DType>>("output_dtype").unwrap_or(DType::F32)
}

fn output_shape(attrs: Attributes) -> Result<Shape> {
    let given: &[i64] = attrs.get("shape");
    let shape: Option<Shape> = given.iter().map(|&size| size.try_into().ok()).collect();
    shape.ok_or_else(|| invalid!("shape is {given:?}, but no size can be negative"))
}

fn infer(site: &Site) -> Fact {
    let dims = output_shape(site.attrs()).map(|shape| shape.into_iter().map(Dim::of).collect());
    Fact::partial(output_type(site.attrs()), dims.ok())
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let (x, name) = (call.tensor(0)?, call.attr::<&str>("format"));
    let Some(&(_, elements, bytes, read)) = FORMATS.iter().find(|format| format.0 == name) else {
        let known: Vec<&str> = FORMATS.iter().map(|format| format.0).collect();
        return Err(unsupported!("format {name:?} is not one of {known:?}"));
    };
    let (shape, dtype) = (output_shape(call.attrs())?, output_type(call.attrs()));
    ensure!(dtype.is_float() && dtype.bits() >= 16, "output_dtype cannot be {dtype}");
    ensure!(
        shape.last().is_some_and(|size| size.is_multiple_of(elements)),
        "shape {shape:?} must end with a multiple of {elements}"
    );
    let needed = (element_count(&shape)? / elements).saturating_mul(bytes);
    ensure!(x.shape() == [needed], "the input must have shape [{needed}], found {:?}", x.shape());
    let blocks = x.as_slice::<u8>()?.chunks(bytes);
    let y = call.memory().build(shape, |out: &mut [f32]| {
        for (out, block) in out.chunks_mut(elements).zip(blocks) {
            out.iter_mut().enumerate().for_each(|(index, out)| *out = read(block, index));
        }
    })?;
    numeric::convert(call, y, dtype)
}
