//! Brings one file into the cache, whole and unchanged or not at all.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{process, thread};

use ureq::http::StatusCode;

use super::cache::Cache;
use super::client::{Failure, Patience, Retry, header};
use super::listing::Entry;
use super::{Download, Hub};

/// How often a process that waits for another's download looks at it.
const LOCK_POLL: Duration = Duration::from_millis(100);

pub(super) struct Transfer<'a> {
    pub(super) hub: &'a Hub,
    pub(super) cache: &'a Cache,
    pub(super) url: String,
    pub(super) name: &'a str,
    pub(super) entry: &'a Entry,
}

impl Transfer<'_> {
    /// Makes the file part of the commit's snapshot, and downloads it unless its blob is there.
    pub(super) fn run(&self, commit: &str) -> Result<(), Failure> {
        let (hash, blob) = (self.entry.hash(), self.cache.blob(self.entry.hash()));
        let unwritable = cannot_write(&blob);
        let lock = self.cache.lock_file(hash).map_err(&unwritable)?;
        let part = self.wait_for_turn(&lock, &blob);
        if !self.entry.matches(&blob).unwrap_or(false) {
            self.download(&part)?;
            fs::rename(&part, &blob).map_err(&unwritable)?;
        }
        self.cache.link(hash, commit, self.name).map_err(&unwritable)
    }

    /// Takes the lock, and gives the file to download to, where an earlier try may have left a start.
    fn wait_for_turn(&self, lock: &File, blob: &Path) -> PathBuf {
        let part = blob.with_extension("incomplete");
        loop {
            match lock.try_lock() {
                Ok(()) => return part,
                Err(TryLockError::WouldBlock) => self.report(length(&part)),
                // On a file system with no locks, each process must write a file of its own.
                Err(TryLockError::Error(_)) => {
                    return blob.with_extension(format!("{}.incomplete", process::id()));
                }
            }
            thread::sleep(LOCK_POLL);
        }
    }

    fn download(&self, part: &Path) -> Result<(), Failure> {
        let (unwritable, mut furthest) = (cannot_write(part), length(part));
        let outcome = self.hub.client.retry(Patience::Retries, || {
            let file = File::options().append(true).create(true).open(part).map_err(&unwritable)?;
            if let Err(mut failure) = self.receive_rest(&file, part) {
                if length(part) > furthest && failure.retry == Retry::Soon {
                    (furthest, failure.retry) = (length(part), Retry::Now);
                }
                return Err(failure);
            }
            if self.entry.matches(part).map_err(&unwritable)? {
                return file.sync_all().map_err(&unwritable);
            }
            fs::remove_file(part).map_err(&unwritable)?;
            Err(Failure::passing("what arrived does not have the hash that the Hub lists"))
        });
        if outcome.is_err() && length(part) == 0 {
            let _ = fs::remove_file(part);
        }
        outcome
    }

    /// One try at bringing `file`, which is open at `part`, to its full length.
    fn receive_rest(&self, mut file: &File, part: &Path) -> Result<(), Failure> {
        let (client, size, unwritable) = (&self.hub.client, self.entry.size, cannot_write(part));
        let mut done = length(part);
        if done >= size {
            return Ok(());
        }
        self.report(done);
        let response = client.get(&self.url, done, client.download_timeout)?;
        let range = header(response.headers(), "content-range");
        let is_rest = response.status() == StatusCode::PARTIAL_CONTENT
            && range.is_some_and(|range| range.starts_with(&format!("bytes {done}-")));
        if !is_rest {
            File::create(part).map_err(&unwritable)?;
            done = 0;
        }
        let mut body = response.into_body().into_reader();
        let mut buffer = vec![0; 1 << 16];
        // Reading on to the end frees the connection for the next file. A body that is too long
        // is left at once, and fails the check.
        while done <= size {
            match body.read(&mut buffer).map_err(ureq::Error::from)? {
                0 if done == size => break,
                0 => {
                    return Err(Failure::passing(format_args!(
                        "it ended at byte {done} of {size}"
                    )));
                }
                count => {
                    file.write_all(&buffer[..count]).map_err(&unwritable)?;
                    done += count as u64;
                    self.report(done);
                }
            }
        }
        Ok(())
    }

    fn report(&self, done: u64) {
        let total = self.entry.size;
        (self.hub.on_download)(Download { file: self.name, done: done.min(total), total });
    }
}

fn length(path: &Path) -> u64 {
    path.metadata().map_or(0, |metadata| metadata.len())
}

fn cannot_write(path: &Path) -> impl Fn(io::Error) -> Failure {
    move |error| Failure::lasting(format_args!("cannot write {}: {error}", path.display()))
}
