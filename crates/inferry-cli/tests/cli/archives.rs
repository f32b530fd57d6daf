//! The families of cases that are stored as archives, because each has hundreds of small files.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

/// The folder of a family: its own, or else one that `NAME.tar.gz` is unpacked into, once.
pub(crate) fn family(name: &str) -> Result<PathBuf> {
    unpacked("tests/cases", name)
}

/// [`family`] for one in another `folder` of this crate.
pub(crate) fn unpacked(folder: &str, name: &str) -> Result<PathBuf> {
    let loose = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).join(name);
    let Ok(archive) = fs::read(loose.with_extension("tar.gz")) else { return Ok(loose) };
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let home = scratch.join(format!("cases-{:08x}", crc32c::crc32c(&archive)));
    if !home.exists() {
        let draft = tempfile::tempdir_in(scratch)?;
        tar::Archive::new(flate2::read::GzDecoder::new(&archive[..])).unpack(&draft)?;
        // Another test may have been faster.
        fs::rename(&draft, &home)
            .or_else(|error| if home.exists() { Ok(()) } else { Err(error) })?;
    }
    Ok(home.join(name))
}

/// The name of each family.
pub(crate) fn families() -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases"))? {
        let (path, name) = entry.map(|entry| (entry.path(), entry.file_name()))?;
        let name = name.to_string_lossy();
        names.extend(
            name.strip_suffix(".tar.gz").or(path.is_dir().then_some(&name)).map(String::from),
        );
    }
    names.sort();
    Ok(names)
}
