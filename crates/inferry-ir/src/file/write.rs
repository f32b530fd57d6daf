//! Writes a program as a file.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{self, Write};

use inferry_proto::nd4j::tensor_proto::DataLocation;
use inferry_proto::nd4j::{StringStringEntryProto, TensorProto};
use inferry_proto::{Message, ir};
use inferry_tensor::Tensor;

use super::header::Header;
use super::{ALIGNMENT, WEIGHT_KEY};
use crate::Program;
use crate::wire::{write_shape, write_tensor};

/// A smaller tensor stays in the IR, where it costs less than its entry and its padding would.
const SMALLEST_WEIGHT: usize = 256;

impl Program {
    /// Writes the `.inferry` file of this program. Equal programs give the same bytes on every
    /// machine, and a tensor that occurs several times is stored once.
    pub fn write_to(&self, mut out: impl Write) -> io::Result<()> {
        let weights = RefCell::new(Weights::default());
        let model = self.to_proto_with(&|tensor| weights.borrow_mut().store(tensor));
        let Weights { tensors, entries, .. } = weights.into_inner();
        let ir = ir::Model { weights: entries, ..model }.encode_to_vec();

        let mut parts: Vec<&[u8]> = vec![&ir];
        let mut file_len = (Header::LEN + ir.len()) as u64;
        for bytes in tensors.iter().flat_map(Tensor::as_bytes) {
            let gap = file_len.next_multiple_of(ALIGNMENT) - file_len;
            parts.extend([&[0; ALIGNMENT as usize][..gap as usize], bytes]);
            file_len += gap + bytes.len() as u64;
        }
        let checksum = parts.iter().fold(0, |sum, part| crc32c::crc32c_append(sum, part));
        out.write_all(&Header { checksum, ir_len: ir.len() as u64, file_len }.to_bytes())?;
        parts.into_iter().try_for_each(|part| out.write_all(part))?;
        out.flush()
    }
}

/// The distinct tensors that will follow the IR.
#[derive(Default)]
struct Weights {
    tensors: Vec<Tensor>,
    entries: Vec<ir::Weight>,
    /// The positions of the tensors whose bytes have each checksum.
    by_checksum: HashMap<u32, Vec<usize>>,
    next_offset: u64,
}

impl Weights {
    fn store(&mut self, tensor: &Tensor) -> TensorProto {
        let Some(bytes) = tensor.as_bytes().ok().filter(|bytes| bytes.len() >= SMALLEST_WEIGHT)
        else {
            return write_tensor(tensor);
        };
        let (data_type, dims) = (tensor.dtype().code(), write_shape(tensor));
        let candidates = self.by_checksum.entry(crc32c::crc32c(bytes)).or_default();
        let twin = candidates.iter().copied().find(|&position| {
            let other = &self.tensors[position];
            (other.dtype(), other.shape()) == (tensor.dtype(), tensor.shape())
                && other.as_bytes().is_ok_and(|other| other == bytes)
        });
        let position = twin.unwrap_or(self.tensors.len());
        if twin.is_none() {
            candidates.push(position);
            self.tensors.push(tensor.clone());
            self.entries.push(ir::Weight { data_type, dims, offset: self.next_offset });
            self.next_offset += (bytes.len() as u64).next_multiple_of(ALIGNMENT);
        }
        let entry = StringStringEntryProto { key: WEIGHT_KEY.into(), value: position.to_string() };
        TensorProto {
            data_location: DataLocation::External.into(),
            external_data: vec![entry],
            ..TensorProto::default()
        }
    }
}
