//! One tensor's bytes in a checkpoint's shard.

use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use inferry_proto::tensorflow::BundleEntryProto;
use inferry_tensor::{DType, Memory, Shape, Strings, Tensor, ToSize, element_count};

use super::{masked, varint};
use crate::Result;
use crate::error::invalid;
use crate::file::{open_regular, unreadable};

pub(super) fn shape(entry: &BundleEntryProto) -> Result<Shape> {
    let sizes = entry.shape.iter().flat_map(|shape| &shape.dim).map(|dim| dim.size);
    sizes
        .map(|size| size.try_into().map_err(|_| invalid!("its shape has the negative size {size}")))
        .collect()
}

/// Reads the tensor that `entry` describes, and verifies its checksum.
pub(super) fn read(path: &Path, entry: &BundleEntryProto, memory: &Memory) -> Result<Tensor> {
    let (dtype, shape) = (crate::tensorflow::tensor::dtype(entry.dtype)?, shape(entry)?);
    let (offset, size, count) = (entry.offset as u64, entry.size as u64, element_count(&shape)?);
    let mut file = open_regular(path)?;
    let len = file.metadata().map_err(unreadable(path))?.len();
    if offset.checked_add(size).is_none_or(|end| end > len) {
        return Err(invalid!(
            "{} is truncated: it has {len} bytes, and {size} are needed at offset {offset}",
            path.display()
        ));
    }
    let mut stored = match dtype {
        DType::String => memory.uninit(DType::U8, [size.to_size()])?,
        _ if (count * dtype.size()) as u64 == size => memory.uninit(dtype, &shape)?,
        _ => return Err(invalid!("its {size} bytes do not fit {dtype}{shape:?}")),
    };
    let bytes = stored.as_bytes_mut();
    file.seek(SeekFrom::Start(offset))
        .and_then(|_| file.read_exact(bytes))
        .map_err(unreadable(path))?;
    let corrupt = || invalid!("{} is corrupt: the checksum does not match", path.display());
    let (crc, tensor) = if dtype == DType::String {
        let (crc, strings) = strings(bytes, count).ok_or_else(corrupt)?;
        (crc, Tensor::from(strings).reshape(shape)?)
    } else {
        (crc32c::crc32c(bytes), stored.finish())
    };
    if masked(crc) == entry.crc32c { Ok(tensor) } else { Err(corrupt()) }
}

/// The layout is all the lengths as varints, a checksum of them, and all the contents. The entry's
/// checksum takes the lengths as fixed-size integers.
fn strings(mut bytes: &[u8], count: usize) -> Option<(u32, Strings)> {
    let lengths: Vec<usize> = (0..count).map(|_| varint(&mut bytes)).collect::<Option<_>>()?;
    let crc = lengths.iter().fold(0, |crc, &len| match u32::try_from(len) {
        Ok(len) => crc32c::crc32c_append(crc, &len.to_le_bytes()),
        Err(_) => crc32c::crc32c_append(crc, &(len as u64).to_le_bytes()),
    });
    let mut contents = bytes.get(4..)?;
    let strings =
        lengths.into_iter().map(|len| contents.split_off(..len)).collect::<Option<_>>()?;
    Some((crc32c::crc32c_append(crc, bytes), strings))
}
