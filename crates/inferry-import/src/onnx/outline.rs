//! Decodes a model's file without its large weights, which are read later, straight into their tensors.
//!
//! The file is read and not mapped, because touching a mapping of a file that has been cut short
//! kills the process.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::mem;
use std::ops::Range;

use inferry_proto::onnx::{
    AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, SparseTensorProto,
    TensorProto,
};
use inferry_proto::{Bytes, DecodeError, Message};
use inferry_tensor::{Memory, TensorError};
use prost::encoding::{WireType, decode_key, decode_varint};

/// Smaller fields are not worth a call to the system of their own.
const LEAST_SKIPPED: u64 = 16 << 10;
/// Small fields are decoded when this many bytes of them have gathered.
const MOST_GATHERED: usize = 256 << 10;
/// The limit of prost, which is handed whatever lies deeper.
const MAX_DEPTH: usize = 100;
const LONGEST_VARINT: usize = 10;

/// Why a file could not be decoded.
#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("the file ends in the middle of a field")]
    Truncated,
    #[error("it has a protobuf group, which ONNX does not use")]
    Group,
    #[error(transparent)]
    Decode(#[from] DecodeError),
    #[error(transparent)]
    Memory(#[from] TensorError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Where the `raw_data` that was skipped lies in the file.
///
/// A tensor holds a placeholder instead. That is known by its address, which no file can forge.
#[derive(Default)]
pub(super) struct Skipped(HashMap<usize, (Bytes, Range<u64>)>);

impl Skipped {
    pub(super) fn place_of(&self, raw_data: &[u8]) -> Option<Range<u64>> {
        self.0.get(&raw_data.as_ptr().addr()).map(|(_, place)| place.clone())
    }

    fn placeholder(&mut self, place: Range<u64>) -> Bytes {
        let placeholder = Bytes::copy_from_slice(&place.start.to_le_bytes());
        self.0.insert(placeholder.as_ptr().addr(), (placeholder.clone(), place));
        placeholder
    }
}

/// The model in the `len` bytes of `file`.
pub(super) fn decode(
    file: &File,
    len: u64,
    memory: &Memory,
) -> Result<(ModelProto, Skipped), Fault> {
    let skipped = Skipped::default();
    let mut decoder = Decoder { file: BufReader::new(file), position: 0, memory, skipped };
    let mut model = ModelProto::default();
    decoder.merge(&mut model, len, 0)?;
    Ok((model, decoder.skipped))
}

struct Decoder<'a> {
    file: BufReader<&'a File>,
    position: u64,
    memory: &'a Memory,
    skipped: Skipped,
}

impl Decoder<'_> {
    /// Adds the fields up to the offset `end` to `message`. Protobuf lets a message be decoded a
    /// few fields at a time, so prost gets all but those that lead to a large weight.
    fn merge(&mut self, message: &mut dyn Holder, end: u64, depth: usize) -> Result<(), Fault> {
        let mut gathered = Vec::new();
        while self.position < end {
            let start = gathered.len();
            let (tag, wire_type) = decode_key(&mut self.varint(&mut gathered)?)?;
            let len = match wire_type {
                WireType::Varint => self.varint(&mut gathered).map(|_| 0)?,
                WireType::ThirtyTwoBit => 4,
                WireType::SixtyFourBit => 8,
                WireType::LengthDelimited => decode_varint(&mut self.varint(&mut gathered)?)?,
                WireType::StartGroup | WireType::EndGroup => return Err(Fault::Group),
            };
            let place = self.position..self.position.saturating_add(len);
            if place.end > end {
                return Err(Fault::Truncated);
            }
            if len >= LEAST_SKIPPED && depth < MAX_DEPTH {
                let heading = gathered.split_off(start);
                message.merge_fields(mem::replace(&mut gathered, heading).into())?;
                if let Some(part) = message.part(tag) {
                    gathered.clear();
                    self.merge_part(part, place, depth)?;
                    continue;
                }
            }
            self.append(len, &mut gathered)?;
            if gathered.len() >= MOST_GATHERED {
                message.merge_fields(mem::take(&mut gathered).into())?;
            }
        }
        Ok(message.merge_fields(gathered.into())?)
    }

    fn merge_part(&mut self, part: Part, place: Range<u64>, depth: usize) -> Result<(), Fault> {
        match part {
            Part::Message(inner) => self.merge(inner, place.end, depth + 1)?,
            Part::RawData(raw_data) => {
                self.file.seek_relative((place.end - place.start).cast_signed())?;
                self.position = place.end;
                *raw_data = self.skipped.placeholder(place);
            }
        }
        Ok(())
    }

    /// Appends the bytes of a varint to `gathered`, and gives them.
    fn varint<'g>(&mut self, gathered: &'g mut Vec<u8>) -> Result<&'g [u8], Fault> {
        let start = gathered.len();
        for byte in (&mut self.file).bytes().take(LONGEST_VARINT) {
            let byte = byte?;
            gathered.push(byte);
            self.position += 1;
            if byte < 0x80 || gathered.len() - start == LONGEST_VARINT {
                return Ok(&gathered[start..]);
            }
        }
        Err(Fault::Truncated)
    }

    fn append(&mut self, len: u64, gathered: &mut Vec<u8>) -> Result<(), Fault> {
        let size = usize::try_from(len).unwrap_or(usize::MAX);
        if len >= LEAST_SKIPPED {
            self.memory.check(size, 1)?;
        }
        gathered.try_reserve(size).map_err(io::Error::from)?;
        let found = (&mut self.file).take(len).read_to_end(gathered)?;
        self.position += len;
        if found == size { Ok(()) } else { Err(Fault::Truncated) }
    }
}

/// A message that can hold weights.
trait Holder {
    fn merge_fields(&mut self, fields: Bytes) -> Result<(), DecodeError>;

    /// Where the next field with this tag goes, if that can hold weights.
    fn part(&mut self, tag: u32) -> Option<Part<'_>>;

    /// Calls `visit` with every tensor in it, at any depth.
    fn each_tensor(&self, visit: &mut dyn FnMut(&TensorProto));

    fn as_part(&mut self) -> Part<'_>
    where
        Self: Sized,
    {
        Part::Message(self)
    }
}

enum Part<'a> {
    Message(&'a mut dyn Holder),
    RawData(&'a mut Bytes),
}

/// A field of messages, whether optional or repeated.
trait Field<M> {
    fn slot(&mut self) -> &mut M;
}

impl<M: Default> Field<M> for Option<M> {
    fn slot(&mut self) -> &mut M {
        self.get_or_insert_default()
    }
}

impl<M: Default> Field<M> for Vec<M> {
    fn slot(&mut self) -> &mut M {
        self.push(M::default());
        self.last_mut().expect("it was just added")
    }
}

macro_rules! holders {
    ($($message:ty { $($tag:literal => $field:ident),* })*) => {$(
        impl Holder for $message {
            fn merge_fields(&mut self, fields: Bytes) -> Result<(), DecodeError> {
                self.merge(fields)
            }

            fn part(&mut self, tag: u32) -> Option<Part<'_>> {
                match tag {
                    $($tag => Some(self.$field.slot().as_part()),)*
                    _ => None,
                }
            }

            fn each_tensor(&self, visit: &mut dyn FnMut(&TensorProto)) {
                $(self.$field.iter().for_each(|inner| inner.each_tensor(visit));)*
            }
        }
    )*};
}

holders! {
    ModelProto { 7 => graph, 25 => functions }
    FunctionProto { 7 => node, 11 => attribute_proto }
    GraphProto { 1 => node, 5 => initializer, 15 => sparse_initializer }
    NodeProto { 5 => attribute }
    AttributeProto {
        5 => t, 6 => g, 10 => tensors, 11 => graphs, 22 => sparse_tensor, 23 => sparse_tensors
    }
    SparseTensorProto { 1 => values, 2 => indices }
}

impl Holder for TensorProto {
    fn merge_fields(&mut self, fields: Bytes) -> Result<(), DecodeError> {
        self.merge(fields)
    }

    fn part(&mut self, tag: u32) -> Option<Part<'_>> {
        const RAW_DATA: u32 = 9;
        (tag == RAW_DATA).then(|| Part::RawData(self.raw_data.get_or_insert_default()))
    }

    fn each_tensor(&self, visit: &mut dyn FnMut(&TensorProto)) {
        visit(self);
    }
}

/// Calls `visit` with every tensor of a model's graphs and functions.
pub(super) fn each_tensor(model: &ModelProto, mut visit: impl FnMut(&TensorProto)) {
    model.each_tensor(&mut visit);
}
