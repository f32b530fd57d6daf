//! Keeps the files that a model names inside its folder.

use std::path::{Component, Path, PathBuf};

use crate::Result;
use crate::error::invalid;
use crate::file::unreadable;

/// The real path of `location`, if that is inside `folder` once links are resolved.
pub(crate) fn confine(folder: &Path, location: &Path) -> Result<PathBuf> {
    let outside = || invalid!("{location:?} is outside the model's folder");
    let descends = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    if !location.components().all(descends) {
        return Err(outside());
    }
    // The dot makes an empty path the current folder.
    let folder = folder.join(".").canonicalize().map_err(unreadable(folder))?;
    let named = folder.join(location);
    let real = named.canonicalize().map_err(unreadable(&named))?;

    // A Hugging Face cache keeps REPO/snapshots/REVISION/NAME as a link to REPO/blobs/HASH.
    let is_cached_blob = folder.ancestors().skip(1).any(|ancestor| {
        ancestor.ends_with("snapshots") && real.parent() == Some(&ancestor.with_file_name("blobs"))
    });
    if real.starts_with(&folder) || is_cached_blob { Ok(real) } else { Err(outside()) }
}
