//! NumPy's `.npz`: a zip archive with a `.npy` file for each array.

use std::fs::File;
use std::io::{BufReader, Read, Write};

use anyhow::{Context, Result, bail};
use flate2::bufread::DeflateDecoder;
use inferry::Tensor;
use inferry::tensor::{Memory, npy};
use rawzip::{
    CompressionMethod, FileReader, RECOMMENDED_BUFFER_SIZE, ZipArchive, ZipArchiveEntryWayfinder,
    ZipArchiveWriter,
};

pub(crate) struct Archive {
    zip: ZipArchive<FileReader>,
    entries: Vec<Entry>,
}

struct Entry {
    name: String,
    method: CompressionMethod,
    place: ZipArchiveEntryWayfinder,
}

impl Archive {
    pub(crate) fn open(file: File) -> Result<Archive> {
        let invalid = "it is truncated, or not an archive as numpy.savez writes them";
        let mut buffer = vec![0; RECOMMENDED_BUFFER_SIZE];
        let zip = ZipArchive::from_file(file, &mut buffer).context(invalid)?;
        let (mut directory, mut entries) = (zip.entries(&mut buffer), Vec::new());
        while let Some(entry) = directory.next_entry().context(invalid)? {
            let file = String::from_utf8_lossy(entry.file_path().as_bytes()).into_owned();
            let name = file.strip_suffix(".npy").unwrap_or(&file).to_owned();
            entries.push(Entry {
                name,
                method: entry.compression_method(),
                place: entry.wayfinder(),
            });
        }
        Ok(Archive { zip, entries })
    }

    /// The names of the arrays, in the archive's order.
    pub(crate) fn names(&self) -> Vec<&str> {
        self.entries.iter().map(|entry| entry.name.as_str()).collect()
    }

    /// The array at this position among the names.
    pub(crate) fn read(&self, position: usize, memory: &Memory) -> Result<Tensor> {
        let entry = &self.entries[position];
        let read = || -> Result<Tensor> { Ok(npy::read(&self.unpack(entry, memory)?, memory)?) };
        read().with_context(|| format!("array {:?}", entry.name))
    }

    fn unpack(&self, entry: &Entry, memory: &Memory) -> Result<Vec<u8>> {
        let size = entry.place.uncompressed_size_hint();
        memory.check(usize::try_from(size)?, 1)?;
        let packed = self.zip.get_entry(entry.place)?;
        let unpacked: Box<dyn Read> = match entry.method {
            CompressionMethod::STORE => Box::new(packed.reader()),
            CompressionMethod::DEFLATE => {
                Box::new(DeflateDecoder::new(BufReader::new(packed.reader())))
            }
            other => bail!("it is compressed with {other}; NumPy's own deflate would work"),
        };
        let mut bytes = Vec::new();
        // The further byte lets the reader find that an entry is longer than it claims.
        packed.verifying_reader(unpacked).take(size.saturating_add(1)).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

/// Writes an archive of one array, whose `.npy` file comes from `write`.
pub(crate) fn write(
    out: &mut dyn Write,
    name: &str,
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let (mut zip, file) = (ZipArchiveWriter::new(out), format!("{name}.npy"));
    let (mut entry, checksum) = zip.new_file(file.as_str()).start()?;
    let mut content = checksum.wrap(&mut entry);
    write(&mut content)?;
    let (_, descriptor) = content.finish()?;
    entry.finish(descriptor)?;
    zip.finish()?;
    Ok(())
}
