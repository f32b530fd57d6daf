//! Safetensors files, from which each weight is read when it is first asked for.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;

use inferry_ir::ErrorKind;
use inferry_tensor::{DType, Memory, Tensor};
use safetensors::Dtype;
use safetensors::tensor::Metadata;
use serde::Deserialize;

use super::files::{self, Contents, Files, LARGEST_JSON};
use crate::error::{invalid, unsupported};
use crate::file::{Version, open_regular, unreadable};
use crate::{ImportError, Result, describe_foreign_file};

/// A file starts with the length of its header, in this many bytes.
const LENGTH_BYTES: u64 = 8;

/// Enough of a file to tell what it is.
const START_LEN: u64 = 256;

#[derive(Deserialize)]
struct Index {
    weight_map: BTreeMap<String, String>,
}

impl Index {
    fn parse(bytes: &[u8]) -> Result<Index> {
        serde_json::from_slice(bytes).map_err(|error| invalid!("the index of shards: {error}"))
    }
}

/// The files that an index of shards names.
pub(super) fn shard_names(index: &[u8]) -> Result<Vec<String>> {
    Ok(BTreeSet::from_iter(Index::parse(index)?.weight_map.into_values()).into_iter().collect())
}

pub(super) struct Weights<'f> {
    files: &'f dyn Files,
    memory: &'f Memory,
    /// The file of each weight.
    places: BTreeMap<String, String>,
    opened: HashMap<String, Shard<'f>>,
}

struct Shard<'f> {
    bytes: Bytes<'f>,
    header: Metadata,
    data_start: u64,
}

enum Bytes<'f> {
    Memory(&'f [u8]),
    File { file: File, path: PathBuf, version: Version },
}

impl<'f> Weights<'f> {
    /// Opens the `chosen` file or index, or else the usual one.
    pub(super) fn open(
        files: &'f dyn Files,
        chosen: Option<&str>,
        memory: &'f Memory,
    ) -> Result<Self> {
        let name = files::choose_weights(files, chosen)?;
        let mut weights =
            Weights { files, memory, places: BTreeMap::new(), opened: HashMap::new() };
        weights.places = if files::is_index(&name) {
            Index::parse(&files::read(files, &name, memory)?)?.weight_map
        } else {
            let names = weights.shard(&name)?.header.offset_keys();
            names.into_iter().map(|weight| (weight, name.clone())).collect()
        };
        Ok(weights)
    }

    pub(super) fn memory(&self) -> &'f Memory {
        self.memory
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.places.contains_key(name)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.places.keys().map(String::as_str)
    }

    /// A weight that there [is](Self::has), in the floats that it is stored in.
    pub(super) fn read(&mut self, name: &str, shape: &[usize]) -> Result<Tensor> {
        let (file, memory) = (self.places[name].clone(), self.memory);
        let shard = self.shard(&file)?;
        let info = shard.header.info(name);
        let info =
            info.ok_or_else(|| invalid!("the index puts {name} in {file}, which lacks it"))?;
        let dtype = match info.dtype {
            Dtype::F32 => DType::F32,
            Dtype::F16 => DType::F16,
            Dtype::BF16 => DType::BF16,
            other => {
                return Err(unsupported!(
                    "{name} holds {other}; weights in F32, F16 and BF16 can be read"
                ));
            }
        };
        if info.shape != shape {
            return Err(invalid!(
                "{name} has shape {:?}, but config.json calls for {shape:?}",
                info.shape
            ));
        }
        // The copy also aligns the values, which a file need not do.
        let mut tensor = memory.uninit(dtype, shape)?;
        shard
            .bytes
            .read_at(shard.data_start + info.data_offsets.0 as u64, tensor.as_bytes_mut())?;
        Ok(tensor.finish())
    }

    /// Fails if a file has changed since it was opened, so that what was read may mix two models.
    pub(super) fn expect_unchanged(&self) -> Result<()> {
        self.opened.values().try_for_each(|shard| match &shard.bytes {
            Bytes::Memory(_) => Ok(()),
            Bytes::File { path, version, .. } => version.expect(Version::of_path(path)?, path),
        })
    }

    fn shard(&mut self, name: &str) -> Result<&Shard<'f>> {
        if !self.opened.contains_key(name) {
            let shard = Shard::open(self.files.get(name)?).map_err(|error| error.within(name))?;
            self.opened.insert(name.into(), shard);
        }
        Ok(&self.opened[name])
    }
}

impl<'f> Shard<'f> {
    fn open(contents: Contents<'f>) -> Result<Shard<'f>> {
        let (len, bytes) = match contents {
            Contents::Bytes(bytes) => (bytes.len() as u64, Bytes::Memory(bytes)),
            Contents::Path(path) => {
                let file = open_regular(&path)?;
                let version = Version::of_file(&file, &path)?;
                (version.len, Bytes::File { file, path, version })
            }
        };
        let mut start = vec![0; len.min(START_LEN) as usize];
        bytes.read_at(0, &mut start)?;
        let Some((header_len, [b'{', ..])) = start.split_first_chunk() else {
            let cause = describe_foreign_file(&start);
            return Err(invalid!(
                "{}",
                cause.unwrap_or("it does not start with a safetensors header")
            ));
        };
        let header_len = u64::from_le_bytes(*header_len);
        if header_len > LARGEST_JSON {
            let message =
                format!("its header claims {header_len} bytes; the limit is {LARGEST_JSON}");
            return Err(ImportError::new(ErrorKind::LimitExceeded, message));
        }
        let data_start = LENGTH_BYTES + header_len;
        let data_len = len.checked_sub(data_start);
        let data_len =
            data_len.ok_or_else(|| invalid!("it is truncated: it ends within its header"))?;
        let mut header = vec![0; header_len as usize];
        bytes.read_at(LENGTH_BYTES, &mut header)?;
        // Parsing checks that the tensors have their shapes' sizes, and follow one another.
        let header: Metadata = serde_json::from_slice(&header)
            .map_err(|error| invalid!("its header is damaged: {error}"))?;
        if header.data_len() as u64 != data_len {
            let claimed = header.data_len();
            return Err(invalid!(
                "it is truncated or damaged: its header lists {claimed} bytes of weights, and {data_len} follow"
            ));
        }
        Ok(Shard { bytes, header, data_start })
    }
}

impl Bytes<'_> {
    /// Fills `buffer` with bytes that are known to exist.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        match self {
            Bytes::Memory(bytes) => {
                buffer.copy_from_slice(&bytes[offset as usize..][..buffer.len()])
            }
            Bytes::File { file, path, .. } => {
                let mut file: &File = file;
                let read = file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(buffer));
                read.map_err(unreadable(path))?;
            }
        }
        Ok(())
    }
}
