//! A repository, held at one commit from the first time that a file is asked for.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::{fmt, fs};

use serde::Deserialize;

use super::Hub;
use super::cache::Cache;
use super::client::{Failure, Patience, Retry, header};
use super::download::Transfer;
use super::listing::{Entry, Listing, is_commit};
use crate::{Result, error};

const DEFAULT_BRANCH: &str = "main";

type Outcome<T> = std::result::Result<T, Failure>;

#[derive(Debug)]
pub struct Repository {
    hub: Hub,
    id: String,
    /// `None` for the default branch as the cache last saw it.
    revision: Option<String>,
    cache: Cache,
    snapshot: Mutex<Option<Snapshot>>,
}

#[derive(Clone, Debug)]
struct Snapshot {
    commit: String,
    /// `None` if another client filled the cache without one, and the Hub cannot be asked.
    listing: Option<Arc<Listing>>,
    /// Whether the endpoint is a mirror that serves files only, and so must be asked for each.
    is_unlisted: bool,
}

impl Repository {
    pub(super) fn new(hub: Hub, id: &str) -> Repository {
        let cache = Cache::new(&hub.cache, id, hub.symlinks);
        Repository { hub, id: id.into(), revision: None, cache, snapshot: Mutex::default() }
    }

    /// The same repository at a branch, a tag or a commit.
    pub(crate) fn at(&self, revision: &str) -> Result<Repository> {
        // It becomes a path in the cache. Git allows none of these in a name either.
        let is_part = |part: &str| {
            !part.is_empty()
                && !part.starts_with('.')
                && !part.contains(|c: char| c.is_control() || "\\:".contains(c))
        };
        if !revision.split('/').all(is_part) {
            return Err(error::bad_input(format!("{revision:?} is not a branch, tag or commit")));
        }
        let revision = Some(revision.into());
        Ok(Repository { revision, ..Repository::new(self.hub.clone(), &self.id) })
    }

    /// The repository as it is now, if this one is held at a cached commit that the Hub has left.
    pub(crate) fn newer(&self) -> Option<Repository> {
        let held = self.snapshot.lock().ok()?.clone()?;
        if self.revision.is_some() || self.hub.offline {
            return None;
        }
        let head = self.request_commit(DEFAULT_BRANCH, Patience::OneTry).ok()?;
        (head != held.commit).then(|| self.at(&head).ok())?
    }

    /// Makes this commit the one that later loads get when they name no revision.
    pub(crate) fn make_default(&self) {
        if let Ok(Snapshot { commit, .. }) = self.snapshot() {
            let _ = self.cache.save_commit_of(DEFAULT_BRANCH, &commit);
        }
    }

    /// Whether there is a file `name`; `None` if neither a listing nor the cache shows that.
    pub(crate) fn lists(&self, name: &str) -> Result<Option<bool>> {
        let Snapshot { commit, listing, is_unlisted } = self.snapshot()?;
        if is_unlisted && !self.cache.file(&commit, name).is_file() {
            let entry = self.request_entry(&commit, name);
            let failed = |why| error::io(format!("cannot look for {name} of {self}: {why}"));
            return Ok(Some(entry.map_err(failed)?.is_some()));
        }
        let is_cached = || self.cache.file(&commit, name).is_file().then_some(true);
        Ok(listing.map(|listing| listing.files.contains_key(name)).or_else(is_cached))
    }

    /// The cached copy of the file `name`, downloaded if need be; `None` if there is no such file.
    pub(crate) fn fetch(&self, name: &str) -> Result<Option<PathBuf>> {
        let fetched = self.fetch_from(self.snapshot()?, name);
        fetched.map_err(|why| error::io(format!("cannot download {name} of {self}: {why}")))
    }

    fn fetch_from(&self, snapshot: Snapshot, name: &str) -> Outcome<Option<PathBuf>> {
        let Snapshot { commit, listing, is_unlisted } = snapshot;
        let (path, note) = (self.cache.file(&commit, name), self.cache.absence_note(&commit, name));
        let entry = match listing {
            Some(listing) => listing.files.get(name).cloned(),
            None if path.is_file() => return Ok(Some(path)),
            None if note.is_file() => return Ok(None),
            None if self.hub.offline => return Err(not_cached()),
            None if is_unlisted => self.request_entry(&commit, name)?,
            None => {
                let snapshot = self.request_listing(&commit, Patience::Retries)?;
                *self.snapshot.lock().unwrap_or_else(PoisonError::into_inner) =
                    Some(snapshot.clone());
                return self.fetch_from(snapshot, name);
            }
        };
        let Some(entry) = &entry else { return Ok(None) };
        if entry.seems_to_match(&path) {
            return Ok(Some(path));
        }
        if self.hub.offline {
            let damaged = Failure::lasting("the cached copy is damaged, and HF_HUB_OFFLINE is set");
            return Err(if path.exists() { damaged } else { not_cached() });
        }
        let url = self.url_of(&commit, name);
        Transfer { hub: &self.hub, cache: &self.cache, url, name, entry }.run(&commit)?;
        // A false note would still mislead other clients.
        let _ = fs::remove_file(note);
        Ok(Some(path))
    }

    fn snapshot(&self) -> Result<Snapshot> {
        let mut held = self.snapshot.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(snapshot) = &*held {
            return Ok(snapshot.clone());
        }
        let resolved = self.resolve();
        let resolved =
            resolved.map_err(|why| error::io(format!("cannot download {self}: {why}")))?;
        Ok(held.insert(resolved).clone())
    }

    fn resolve(&self) -> Outcome<Snapshot> {
        let revision = self.revision.as_deref().unwrap_or(DEFAULT_BRANCH);
        let cached = if is_commit(revision) {
            Some(revision.into())
        } else {
            self.cache.commit_of(revision)
        };
        let commit = match cached.clone() {
            Some(commit) if self.revision.is_none() || self.hub.offline || commit == revision => {
                commit
            }
            Some(commit) => match self.request_commit(revision, Patience::Retries) {
                // Without a network, a tag or a branch is where it was last seen.
                Err(failure) if failure.retry != Retry::Never => commit,
                answer => answer?,
            },
            None if self.hub.offline => return Err(not_cached()),
            None => self.request_commit(revision, Patience::Retries)?,
        };
        let cached_as = |listing| Snapshot { commit: commit.clone(), listing, is_unlisted: false };
        let snapshot = match self.cache.listing(&commit) {
            Some(listing) => cached_as(Some(listing.into())),
            None if self.hub.offline => cached_as(None),
            None if self.cache.file(&commit, "").is_dir() => {
                match self.request_listing(&commit, Patience::OneTry) {
                    // The Hub is there, so it is worth the wait.
                    Err(Failure { retry: Retry::After(_), .. }) => {
                        self.request_listing(&commit, Patience::Retries)?
                    }
                    answer => answer.unwrap_or_else(|_| cached_as(None)),
                }
            }
            None => self.request_listing(&commit, Patience::Retries)?,
        };
        if cached.as_ref() != Some(&commit) {
            // A cache that cannot be written may still hold all that the load needs.
            let _ = self.cache.save_commit_of(revision, &commit);
        }
        Ok(snapshot)
    }

    fn ask_api_for_commit(&self, revision: &str, patience: Patience) -> Outcome<String> {
        #[derive(Deserialize)]
        struct Revision {
            sha: String,
        }
        let model = ["api", "models"].into_iter().chain(self.id.split('/'));
        let url = self.hub.client.url(model.chain(["revision", revision]));
        self.hub.client.json(&url, patience).map(|(Revision { sha }, _)| sha)
    }

    fn request_commit(&self, revision: &str, patience: Patience) -> Outcome<String> {
        let commit = match self.ask_api_for_commit(revision, patience) {
            // A mirror without the API names the commit with any file, even one that it lacks.
            Err(failure) if failure.is_absent => {
                let (headers, _) =
                    self.hub.client.head(&self.url_of(revision, "config.json"), patience)?;
                header(&headers, "x-repo-commit").ok_or(failure)?.to_owned()
            }
            answer => answer?,
        };
        if is_commit(&commit) {
            Ok(commit)
        } else {
            Err(Failure::lasting("the Hub names no commit"))
        }
    }

    fn request_listing(&self, commit: &str, patience: Patience) -> Outcome<Snapshot> {
        let lacks_api =
            || self.ask_api_for_commit(commit, patience).is_err_and(|why| why.is_absent);
        let listing = match Listing::request(&self.hub.client, &self.id, commit, patience) {
            Err(failure) if failure.is_absent && lacks_api() => None,
            answer => Some(Arc::new(answer?)),
        };
        let _ = listing.as_ref().map(|listing| self.cache.save_listing(commit, listing));
        Ok(Snapshot { commit: commit.into(), is_unlisted: listing.is_none(), listing })
    }

    /// Asks for one file's size and hash. That it is absent is noted in the cache, for loads offline.
    fn request_entry(&self, commit: &str, name: &str) -> Outcome<Option<Entry>> {
        let note = self.cache.absence_note(commit, name);
        if note.is_file() {
            return Ok(None);
        }
        let (headers, exists) =
            self.hub.client.head(&self.url_of(commit, name), Patience::Retries)?;
        if !exists {
            let _ = note
                .parent()
                .map(|folder| fs::create_dir_all(folder).and_then(|()| fs::write(&note, "")));
            return Ok(None);
        }
        let entry = Entry::from_headers(&headers);
        entry
            .map(Some)
            .ok_or_else(|| Failure::lasting("the mirror does not give its size and hash"))
    }

    fn url_of(&self, revision: &str, name: &str) -> String {
        self.hub.client.url(self.id.split('/').chain(["resolve", revision]).chain(name.split('/')))
    }

    pub(crate) fn commit(&self) -> Result<String> {
        Ok(self.snapshot()?.commit)
    }
}

fn not_cached() -> Failure {
    Failure::lasting("it is not cached, and HF_HUB_OFFLINE is set")
}

impl fmt::Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.revision {
            Some(revision) => write!(f, "{} at {revision}", self.id),
            None => f.write_str(&self.id),
        }
    }
}
