//! Between strings and numbers: AsString, StringToNumber, DecodeRaw and the hash buckets.

use std::num::NonZeroU64;

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Element, Memory, Strings, Tensor, TensorMut};
use inferry_text::{Flag, Format, FromText, Hash, Notation};

use super::args::{each_gives, like_input, strings};
use crate::error::{ensure, invalid, of_text, unsupported};
use crate::{Call, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        r#"AsString(input) -> (output) {precision: int = -1, scientific: int = 0, shortest: int = 0, width: int = -1, fill: string = ""}"#,
        each_gives(DType::String),
        as_string,
    );
    ops.add(
        "StringToNumber(input) -> (output) {out_type: type}",
        |site| each_gives(site.attr("out_type"))(site),
        |call| {
            parse_numbers(
                call.memory(),
                strings(call)?,
                call.attr("out_type"),
                call.tensor(0)?.shape(),
            )
        },
    );
    ops.add(
        "DecodeRaw(bytes) -> (output) {out_type: type, little_endian: int = 1}",
        infer_raw,
        decode_raw,
    );
    ops.add(
        "StringToHashBucket(input) -> (output) {hash: string, num_buckets: int, key: ints = []}",
        each_gives(DType::I64),
        hash_bucket,
    );
}

/// The numbers that the strings spell, in `shape`, which has an element for each.
pub(crate) fn parse_numbers(
    memory: &Memory,
    strings: &Strings,
    dtype: DType,
    shape: &[usize],
) -> Result<TensorMut> {
    fn fill<T: Element + FromText>(strings: &Strings, out: &mut TensorMut) -> Result<()> {
        for (number, text) in out.as_mut_slice::<T>()?.iter_mut().zip(strings.iter()) {
            *number = inferry_text::parse(text).map_err(of_text)?;
        }
        Ok(())
    }
    let fill = match dtype {
        DType::F32 => fill::<f32>,
        DType::F64 => fill::<f64>,
        DType::I32 => fill::<i32>,
        DType::I64 => fill::<i64>,
        DType::U32 => fill::<u32>,
        DType::U64 => fill::<u64>,
        _ => {
            return Err(unsupported!(
                "strings are read as numbers of 32 or 64 bits, not as {dtype}"
            ));
        }
    };
    let mut out = memory.uninit(dtype, shape)?;
    fill(strings, &mut out)?;
    Ok(out)
}

fn format(call: &Call) -> Result<Format> {
    let notation = match (call.attr("scientific"), call.attr("shortest")) {
        (false, false) => Notation::Fixed,
        (true, false) => Notation::Scientific,
        (false, true) => Notation::General,
        (true, true) => return Err(invalid!("scientific and shortest exclude each other")),
    };
    let flags = [
        ("", None),
        ("0", Some(Flag::Zeros)),
        ("-", Some(Flag::Left)),
        ("+", Some(Flag::Plus)),
        (" ", Some(Flag::Space)),
        ("#", Some(Flag::Point)),
    ];
    Ok(Format {
        width: call.attr::<i64>("width").try_into().unwrap_or(0),
        precision: call.attr::<i64>("precision").try_into().ok(),
        notation,
        flag: call.attrs().choice("fill", &flags)?,
    })
}

fn as_string(call: &mut Call) -> Result<Tensor> {
    let (input, format, memory) = (call.tensor(0)?, format(call)?, call.memory());
    let dtype = input.dtype();
    ensure!(
        dtype.is_float()
            || dtype.is_complex()
            || (format.precision.is_none() && format.notation == Notation::Fixed),
        "precision, scientific and shortest apply to floats, found {dtype}"
    );
    let printed = match dtype {
        DType::String => format.strings(input.as_strings()?, memory).map_err(of_text)?,
        DType::Bool => {
            input.as_bytes()?.iter().map(|&b| if b == 0 { "false" } else { "true" }).collect()
        }
        _ if dtype.is_complex() => print_complex(input, format, memory)?,
        _ if dtype.is_float() => {
            format.floats(input.cast(DType::F64, memory)?.as_slice()?, memory).map_err(of_text)?
        }
        _ if dtype.is_unsigned() => {
            format.unsigned(input.cast(DType::U64, memory)?.as_slice()?, memory).map_err(of_text)?
        }
        _ => {
            format.integers(input.cast(DType::I64, memory)?.as_slice()?, memory).map_err(of_text)?
        }
    };
    like_input(call, printed)
}

fn print_complex(input: &Tensor, format: Format, memory: &Memory) -> Result<Strings> {
    let bytes = input.as_bytes()?;
    let parts: Vec<f64> = match input.dtype().size() {
        8 => bytes.as_chunks().0.iter().map(|part| f32::from_ne_bytes(*part).into()).collect(),
        _ => bytes.as_chunks().0.iter().map(|part| f64::from_ne_bytes(*part)).collect(),
    };
    let (parts, mut printed) = (format.floats(&parts, memory).map_err(of_text)?, Strings::new());
    for real in (0..parts.len()).step_by(2) {
        let pieces = [b"(", &parts[real], b",", &parts[real + 1], b")"];
        printed.push_with(|bytes| bytes.extend(pieces.into_iter().flatten()));
    }
    Ok(printed)
}

fn infer_raw(site: &Site) -> Fact {
    let dims = site.shape(0).map(|dims| [dims, &[Dim::unknown()]].concat());
    Fact::partial(site.attr::<DType>("out_type"), dims)
}

fn decode_raw(call: &mut Call) -> Result<TensorMut> {
    let (strings, dtype): (_, DType) = (strings(call)?, call.attr("out_type"));
    ensure!(dtype != DType::String && dtype.bits() >= 8, "bytes cannot be decoded as {dtype}");
    let (len, size) = (strings.iter().next().map_or(0, <[u8]>::len), dtype.size());
    for other in strings.iter().map(<[u8]>::len) {
        ensure!(other == len, "all strings must have the same length, found {len} and {other}");
    }
    ensure!(
        len.is_multiple_of(size),
        "the strings' length {len} is not a multiple of {size}, the size of {dtype}"
    );
    let mut out = call.memory().uninit(dtype, [call.tensor(0)?.shape(), &[len / size]].concat())?;
    let bytes = out.as_bytes_mut();
    bytes.copy_from_slice(strings.bytes());
    if dtype == DType::Bool {
        bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
    } else if call.attr::<bool>("little_endian") != cfg!(target_endian = "little") {
        bytes
            .chunks_exact_mut(if dtype.is_complex() { size / 2 } else { size })
            .for_each(<[u8]>::reverse);
    }
    Ok(out)
}

fn hash_bucket(call: &mut Call) -> Result<Tensor> {
    let hash = match (call.attr("hash"), call.attr::<&[i64]>("key")) {
        ("fingerprint", []) => Hash::Fingerprint,
        ("murmur", []) => Hash::Murmur,
        ("sip", &[k0, k1]) => Hash::Sip([k0 as u64, k1 as u64]),
        (hash, key) => {
            return Err(invalid!(
                "the hash is {hash:?} with key {key:?}, expected fingerprint, murmur, or sip with two integers"
            ));
        }
    };
    let count: i64 = call.attr("num_buckets");
    let buckets = u64::try_from(count).ok().and_then(NonZeroU64::new);
    let buckets = buckets.ok_or_else(|| invalid!("num_buckets must be positive, found {count}"))?;
    let strings = strings(call)?;
    Ok(call.memory().build(call.tensor(0)?.shape(), |out: &mut [i64]| {
        for (out, text) in out.iter_mut().zip(strings.iter()) {
            *out = hash.bucket(text, buckets) as i64;
        }
    })?)
}
