//! Reads variables from a checkpoint: an index, and the shards that it points into.

mod index;
mod shard;
mod slices;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use inferry_proto::Message;
use inferry_proto::tensorflow::{BundleEntryProto, BundleHeaderProto};
use inferry_tensor::{Memory, Tensor};

use self::slices::Slice;
use crate::error::{invalid, unsupported};
use crate::folder::confine;
use crate::{Result, file};

/// What the paths of the index and the shards start with, in a SavedModel's folder.
const PREFIX: &str = "variables/variables";

/// A checkpoint's index. Shards are opened only for the variables that are read.
pub(super) struct Checkpoint {
    folder: PathBuf,
    shard_count: i32,
    entries: HashMap<Vec<u8>, Vec<u8>>,
}

impl Checkpoint {
    /// Reads the index of the SavedModel in `folder`.
    pub(super) fn open(folder: &Path, memory: &Memory) -> Result<Checkpoint> {
        let name = format!("{PREFIX}.index");
        let bytes = file::read(&confine(folder, name.as_ref())?, memory)?;
        Checkpoint::parse(folder, &bytes).map_err(|error| error.within(folder.join(name).display()))
    }

    fn parse(folder: &Path, bytes: &[u8]) -> Result<Checkpoint> {
        let entries = index::parse(bytes)?;
        let header =
            entries.get(&b""[..]).and_then(|header| BundleHeaderProto::decode(&header[..]).ok());
        let header = header.ok_or_else(|| invalid!("the index has no header"))?;
        if header.endianness != 0 {
            return Err(unsupported!("the checkpoint is big-endian"));
        }
        Ok(Checkpoint { folder: folder.into(), shard_count: header.num_shards, entries })
    }

    /// A variable, or the part of it that `shape_and_slice` names in RestoreV2's notation.
    pub(super) fn read(
        &self,
        key: &[u8],
        shape_and_slice: &str,
        memory: &Memory,
    ) -> Result<Tensor> {
        self.read_part(key, shape_and_slice, memory).map_err(|error| {
            error.within(format_args!("variable {:?}", String::from_utf8_lossy(key)))
        })
    }

    fn read_part(&self, key: &[u8], shape_and_slice: &str, memory: &Memory) -> Result<Tensor> {
        let entry = self.entry(key)?;
        let shape = shard::shape(&entry)?;
        let wanted = Slice::parse(shape_and_slice, &shape)?;
        let mut parts = Vec::new();
        if entry.slices.is_empty() {
            parts.push((Slice::whole(&shape), self.load(&entry, memory)?));
        }
        for proto in &entry.slices {
            let slice = Slice::from_proto(proto, &shape)?;
            if slice == wanted || slice.overlaps(&wanted) {
                parts.push((slice, self.load(&self.entry(&slices::key(key, proto))?, memory)?));
            }
        }
        wanted.assemble(super::tensor::dtype(entry.dtype)?, &parts, memory)
    }

    fn entry(&self, key: &[u8]) -> Result<BundleEntryProto> {
        let bytes = self.entries.get(key).ok_or_else(|| invalid!("it is not in the checkpoint"))?;
        BundleEntryProto::decode(&bytes[..])
            .map_err(|error| invalid!("its entry is corrupt ({error})"))
    }

    fn load(&self, entry: &BundleEntryProto, memory: &Memory) -> Result<Tensor> {
        let shard = format!("{PREFIX}.data-{:05}-of-{:05}", entry.shard_id, self.shard_count);
        shard::read(&confine(&self.folder, shard.as_ref())?, entry, memory)
    }
}

/// A CRC-32C as checkpoints store it, changed so that data which holds CRCs still hashes well.
fn masked(crc: u32) -> u32 {
    crc.rotate_right(15).wrapping_add(0xa282_ead8)
}

/// Takes a varint off the front of `bytes`.
fn varint(bytes: &mut &[u8]) -> Option<usize> {
    prost::decode_length_delimiter(bytes).ok()
}
