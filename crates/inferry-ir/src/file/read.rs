//! Reads a file in one pass, each weight straight into its tensor.

use std::io::{self, Read};

use crc32c::Crc32cReader;
use inferry_proto::nd4j::TensorProto;
use inferry_proto::nd4j::tensor_proto::DataLocation;
use inferry_proto::{Message, ir};
use inferry_tensor::{DType, Memory, Tensor, element_count};

use super::header::Header;
use super::{ALIGNMENT, FileError, WEIGHT_KEY};
use crate::error::invalid;
use crate::wire::{read_dtype, read_shape, read_tensor};
use crate::{Program, WireError};

impl Program {
    /// Reads an `.inferry` file of `len` bytes, whose weights count against `memory`.
    pub fn read_from(mut file: impl Read, len: u64, memory: &Memory) -> Result<Program, FileError> {
        let mut start = Vec::new();
        file.by_ref().take(Header::LEN as u64).read_to_end(&mut start)?;
        let header = Header::parse(&start, len.max(start.len() as u64))?;

        let mut body = Crc32cReader::new(file.take(header.file_len - Header::LEN as u64));
        let contents = read_body(&mut body, &header, memory);
        // Damage can look like any other fault, so the checksum speaks first.
        io::copy(&mut body, &mut io::sink())?;
        if body.crc32c() != header.checksum {
            return Err(FileError::Damaged("its contents do not match its checksum"));
        }
        let (model, weights) = contents?;
        Ok(Program::from_proto_with(&model, &|proto| match proto.data_location() {
            DataLocation::External => find_weight(proto, &weights),
            DataLocation::Default => read_tensor(proto, memory),
        })?)
    }
}

fn read_body(
    body: &mut impl Read,
    header: &Header,
    memory: &Memory,
) -> Result<(ir::Model, Vec<Tensor>), FileError> {
    let ir_len = usize::try_from(header.ir_len).unwrap_or(usize::MAX);
    // Once as bytes and once decoded.
    memory.check(ir_len, 2)?;
    let mut ir = vec![0; ir_len];
    body.read_exact(&mut ir)?;
    let model =
        ir::Model::decode(&*ir).map_err(|error| invalid!("the IR is malformed: {error}"))?;
    drop(ir);

    let first = Header::weights_start(header.ir_len);
    let mut position = Header::LEN as u64 + header.ir_len;
    let mut weights = Vec::new();
    for weight in &model.weights {
        let (dtype, shape) = (read_dtype(weight.data_type.into())?, read_shape(&weight.dims)?);
        let start = position.next_multiple_of(ALIGNMENT);
        let end = start.saturating_add((element_count(&shape)? * dtype.size()) as u64);
        if dtype == DType::String || weight.offset != start - first || end > header.file_len {
            return Err(invalid!("weight {} does not lie where it should", weights.len()).into());
        }
        body.read_exact(&mut [0; ALIGNMENT as usize][..(start - position) as usize])?;
        let mut tensor = memory.uninit(dtype, shape)?;
        body.read_exact(tensor.as_bytes_mut())?;
        weights.push(tensor.finish());
        position = end;
    }
    Ok((model, weights))
}

fn find_weight(proto: &TensorProto, weights: &[Tensor]) -> Result<Tensor, WireError> {
    let entry = proto.external_data.iter().find(|entry| entry.key == WEIGHT_KEY);
    let weight = entry.and_then(|entry| weights.get(entry.value.parse::<usize>().ok()?));
    Ok(weight.cloned().ok_or_else(|| invalid!("a tensor names no weight of the file"))?)
}
