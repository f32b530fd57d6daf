//! Where tensors' bytes are: in the model's file, or in files beside it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use inferry_proto::Bytes;
use inferry_proto::onnx::StringStringEntryProto;
use memmap2::Mmap;

use crate::Result;
use crate::error::{invalid, unsupported};
use crate::file::{open_regular, unreadable};
use crate::folder::confine;

/// Smaller tensors are not worth a call to the system.
const LEAST_READ: usize = 16 << 10;

/// The files of one model. The default has none.
#[derive(Default)]
pub(super) struct Storage(Option<ModelFile>);

struct ModelFile {
    path: PathBuf,
    file: File,
    map: Mapping,
}

#[derive(Clone)]
struct Mapping(Arc<Mmap>);

impl AsRef<[u8]> for Mapping {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Mapping {
    fn offset_of(&self, part: &[u8]) -> Option<usize> {
        part.as_ptr().addr().checked_sub(self.0.as_ptr().addr()).filter(|&at| at < self.0.len())
    }

    /// The system may map megabytes around each byte that was touched, and counts them as resident.
    fn release_pages(&self) {
        #[cfg(unix)]
        #[allow(unsafe_code)]
        // SAFETY: the mapping is shared and read-only, so a page comes back with the same bytes.
        let _ = unsafe { self.0.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) };
    }
}

/// A run of bytes that is known to exist, and has not been read yet.
pub(super) enum Extent<'a> {
    Memory(&'a [u8]),
    File { file: File, offset: u64, path: PathBuf },
}

impl Storage {
    /// Opens and maps a model. The mapping lasts as long as the bytes or any slice of them.
    pub(super) fn open(path: &Path) -> Result<(Storage, Bytes)> {
        let file = open_regular(path)?;
        // SAFETY: the mapping is read-only and ends with the import. As for any program that maps
        // its input, the file must not be changed or cut while it is being imported.
        #[allow(unsafe_code)]
        let map = unsafe { Mmap::map(&file) }.map_err(unreadable(path))?;
        let map = Mapping(map.into());
        let bytes = Bytes::from_owner(map.clone());
        Ok((Storage(Some(ModelFile { path: path.into(), file, map })), bytes))
    }

    /// The place to fetch a tensor's `raw_data` from. Mapped pages would count as a second copy of
    /// the weights once touched, so a large slice of the mapping is read from the file instead.
    pub(super) fn inline<'a>(&self, raw: &'a [u8]) -> Result<Extent<'a>> {
        let model = self.0.as_ref().filter(|_| raw.len() >= LEAST_READ);
        let Some((model, offset)) =
            model.and_then(|model| Some((model, model.map.offset_of(raw)?)))
        else {
            return Ok(Extent::Memory(raw));
        };
        model.map.release_pages();
        Ok(Extent::File {
            file: model.file.try_clone().map_err(unreadable(&model.path))?,
            offset: offset as u64,
            path: model.path.clone(),
        })
    }

    /// The place of the `size` bytes that a tensor's `external_data` points to.
    pub(super) fn external(
        &self,
        entries: &[StringStringEntryProto],
        size: usize,
    ) -> Result<Extent<'_>> {
        let entry = |key| entries.iter().rfind(|entry| entry.key == key).map(|entry| &*entry.value);
        let number = |key| {
            let parse = |text: &str| {
                text.parse::<u64>().map_err(|_| invalid!("its external data's {key} is {text:?}"))
            };
            entry(key).map(parse).transpose()
        };
        let location =
            entry("location").ok_or_else(|| invalid!("its external data has no location"))?;
        let model = self.0.as_ref().ok_or_else(|| {
            unsupported!("its data is in {location:?}, so the model must be loaded from a path")
        })?;
        let path = confine(&model.path.with_file_name(""), location.as_ref())?;
        let (offset, size) = (number("offset")?.unwrap_or(0), size as u64);
        if let Some(length) = number("length")?.filter(|length| *length != size) {
            return Err(invalid!(
                "its shape needs {size} bytes, but {location:?} gives it {length}"
            ));
        }
        let file = open_regular(&path)?;
        let available = file.metadata().map_err(unreadable(&path))?.len();
        if offset.saturating_add(size) > available {
            return Err(invalid!(
                "{location:?} is truncated: it has {available} bytes, and {size} are needed from offset {offset}"
            ));
        }
        Ok(Extent::File { file, offset, path })
    }
}

impl Extent<'_> {
    /// Fills `buffer`, which must have the extent's size.
    pub(super) fn read_into(self, buffer: &mut [u8]) -> Result<()> {
        match self {
            Extent::Memory(bytes) => buffer.copy_from_slice(bytes),
            Extent::File { mut file, offset, path } => {
                let read = file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(buffer));
                read.map_err(unreadable(&path))?;
            }
        }
        Ok(())
    }
}
