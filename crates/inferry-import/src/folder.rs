//! Keeps the files that a model names inside its folder, and away from the hidden ones there.

use std::path::{Component, Path, PathBuf};

use crate::Result;
use crate::error::invalid;
use crate::file::unreadable;

/// The real path of `location`, if that is inside `folder` and not hidden once links are resolved.
///
/// A model that was saved into a home or a project would otherwise reach `.ssh` or `.env`.
pub(crate) fn confine(folder: &Path, location: &Path) -> Result<PathBuf> {
    let outside = || invalid!("{location:?} is outside the model's folder");
    let descends = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    if !location.components().all(descends) {
        return Err(outside());
    }
    let hidden = || invalid!("{location:?} is or leads to a hidden file, which no model may read");
    if is_hidden(location) {
        return Err(hidden());
    }
    // The dot makes an empty path the current folder.
    let folder = folder.join(".").canonicalize().map_err(unreadable(folder))?;
    let named = folder.join(location);
    let real = named.canonicalize().map_err(unreadable(&named))?;

    // A Hugging Face cache keeps REPO/snapshots/REVISION/NAME as a link to REPO/blobs/HASH.
    let is_cached_blob = folder.ancestors().skip(1).any(|ancestor| {
        // That may in turn be a link into blobs/XX beside REPO, which all repositories share.
        let is_shared = ancestor.parent().is_some_and(|repository| {
            let store = repository.with_file_name("blobs");
            real.ancestors().nth(2) == Some(&store)
                && store.join(".huggingface-shared-blobs").is_file()
        });
        ancestor.ends_with("snapshots")
            && (is_shared || real.parent() == Some(&ancestor.with_file_name("blobs")))
    });
    let inner = match real.strip_prefix(&folder) {
        Ok(inner) => inner,
        Err(_) if is_cached_blob => real.file_name().unwrap_or_default().as_ref(),
        Err(_) => return Err(outside()),
    };
    if is_hidden(inner) { Err(hidden()) } else { Ok(real) }
}

/// Whether the file, or a folder on the way to it, has a name that starts with a dot.
fn is_hidden(path: &Path) -> bool {
    path.components().any(
        |part| matches!(part, Component::Normal(name) if name.as_encoded_bytes().starts_with(b".")),
    )
}
