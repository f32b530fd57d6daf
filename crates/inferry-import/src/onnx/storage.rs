//! Where tensors' bytes are: in the model's file, or in files beside it.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use inferry_proto::onnx::tensor_proto::DataLocation;
use inferry_proto::onnx::{ModelProto, StringStringEntryProto};
use inferry_tensor::Memory;

use super::outline::{self, Fault, Skipped};
use crate::Result;
use crate::error::{invalid, unsupported};
use crate::file::{Version, open_regular, unreadable};
use crate::folder::confine;

/// Enough of a file to tell what it is.
const START_LEN: u64 = 256;

/// The files of one model. The default has none.
#[derive(Default)]
pub(super) struct Storage<'d> {
    file: Option<ModelFile>,
    /// The external data of a model that is in memory, by file name.
    given: &'d [(&'d str, &'d [u8])],
}

struct ModelFile {
    path: PathBuf,
    file: File,
    version: Version,
    skipped: Skipped,
    /// Each file of external data, as it was when first opened.
    external: RefCell<HashMap<PathBuf, Version>>,
}

/// A run of bytes that is known to exist, and has not been read yet.
pub(super) enum Extent<'a> {
    Memory(&'a [u8]),
    File { file: File, offset: u64, path: PathBuf },
}

impl<'d> Storage<'d> {
    pub(super) fn in_memory(given: &'d [(&'d str, &'d [u8])]) -> Self {
        Storage { file: None, given }
    }

    /// Opens and decodes a model. Its large weights stay in the file until they are asked for.
    pub(super) fn open(path: &Path, memory: &Memory) -> Result<(Self, ModelProto)> {
        let mut file = open_regular(path)?;
        let version = Version::of_file(&file, path)?;
        let mut start = Vec::new();
        let read = (&file).take(START_LEN).read_to_end(&mut start);
        read.and_then(|_| file.rewind()).map_err(unreadable(path))?;
        let decoded = outline::decode(&file, version.len, memory);
        version.expect(Version::of_file(&file, path)?, path)?;
        let (model, skipped) = match decoded {
            Err(Fault::Io(error)) => return Err(unreadable(path)(error)),
            decoded => decoded.map_err(|fault| super::undecodable(fault, &start))?,
        };
        super::graph_of(&model, &start)?;
        let external = RefCell::default();
        Ok((
            Storage {
                file: Some(ModelFile { path: path.into(), file, version, skipped, external }),
                given: &[],
            },
            model,
        ))
    }

    /// Fails if a file has changed since it was opened, so that what was read may mix two models.
    pub(super) fn expect_unchanged(&self) -> Result<()> {
        let Some(ModelFile { path, file, version, external, .. }) = &self.file else {
            return Ok(());
        };
        version.expect(Version::of_file(file, path)?, path)?;
        let external = external.borrow();
        // A file that was renamed over is still whole, but the data beside it may be its successor's.
        let model = (!external.is_empty()).then_some((path, version));
        let mut files = external.iter().chain(model);
        files.try_for_each(|(path, version)| version.expect(Version::of_path(path)?, path))
    }

    /// The place and the size of a tensor's `raw_data`.
    pub(super) fn inline<'a>(&self, raw: &'a [u8]) -> Result<(Extent<'a>, usize)> {
        let skipped =
            self.file.as_ref().and_then(|model| Some((model, model.skipped.place_of(raw)?)));
        let Some((ModelFile { path, file, .. }, place)) = skipped else {
            return Ok((Extent::Memory(raw), raw.len()));
        };
        let file = file.try_clone().map_err(unreadable(path))?;
        let size = usize::try_from(place.end - place.start).unwrap_or(usize::MAX);
        Ok((Extent::File { file, offset: place.start, path: path.clone() }, size))
    }

    /// The place of the `size` bytes that a tensor's `external_data` points to.
    pub(super) fn external(
        &self,
        entries: &[StringStringEntryProto],
        size: usize,
    ) -> Result<Extent<'_>> {
        let entry = |key| entry(entries, key);
        let number = |key| {
            let parse = |text: &str| {
                text.parse::<u64>().map_err(|_| invalid!("its external data's {key} is {text:?}"))
            };
            entry(key).map(parse).transpose()
        };
        let location =
            entry("location").ok_or_else(|| invalid!("its external data has no location"))?;
        let (offset, size) = (number("offset")?.unwrap_or(0), size as u64);
        if let Some(length) = number("length")?.filter(|length| *length != size) {
            return Err(invalid!(
                "its shape needs {size} bytes, but {location:?} gives it {length}"
            ));
        }
        let expect_within = |available: u64| match offset.saturating_add(size) > available {
            true => Err(invalid!(
                "{location:?} is truncated: it has {available} bytes, and {size} are needed from offset {offset}"
            )),
            false => Ok(()),
        };
        let Some(model) = &self.file else {
            let plain =
                |name| Path::new(name).components().filter(|part| *part != Component::CurDir);
            let (_, bytes) = self.given.iter().find(|(name, _)| plain(*name).eq(plain(location))).ok_or_else(|| {
                unsupported!("its data is in {location:?}: give those bytes too, or load the model from a path")
            })?;
            expect_within(bytes.len() as u64)?;
            return Ok(Extent::Memory(&bytes[offset as usize..][..size as usize]));
        };
        let path = confine(&model.path.with_file_name(""), location.as_ref())?;
        let file = open_regular(&path)?;
        let version = Version::of_file(&file, &path)?;
        // By the name that the model uses, so that a link which is turned elsewhere counts too.
        let named = model.path.with_file_name(location);
        model.external.borrow_mut().entry(named).or_insert(version).expect(version, &path)?;
        expect_within(version.len)?;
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

/// The `location`s of a model's external data.
pub(super) fn external_locations(model: &ModelProto) -> BTreeSet<String> {
    let mut locations = BTreeSet::new();
    outline::each_tensor(model, |tensor| {
        if tensor.data_location() == DataLocation::External {
            locations.extend(entry(&tensor.external_data, "location").map(String::from));
        }
    });
    locations
}

fn entry<'a>(entries: &'a [StringStringEntryProto], key: &str) -> Option<&'a str> {
    entries.iter().rfind(|entry| entry.key() == key).map(|entry| entry.value())
}
