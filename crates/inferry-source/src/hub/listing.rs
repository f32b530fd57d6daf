//! What a commit holds. Its listing says that a file is absent, and what a file must contain.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha1::Sha1;
use sha2::{Digest, Sha256};
use ureq::http::HeaderMap;

use super::client::{Client, Failure, Patience, header, join};

const FORMAT_VERSION: u32 = 1;

/// A page has a thousand entries, and the Hub allows a repository 100,000 files.
const MOST_PAGES: usize = 1000;

/// The files of one commit, in the form of huggingface_hub's `trees/COMMIT.json`.
#[derive(Debug, Deserialize, Serialize)]
pub(super) struct Listing {
    format_version: u32,
    pub(super) files: BTreeMap<String, Entry>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(super) struct Entry {
    pub(super) size: u64,
    /// Git's hash of the file, or for a large one of the pointer that stands for it.
    blob_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    lfs_sha256: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lfs_size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    xet_hash: Option<String>,
}

/// A file or a folder, as the Hub's API describes it.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum TreeItem {
    File {
        path: String,
        size: u64,
        oid: String,
        lfs: Option<LargeFile>,
        #[serde(rename = "xetHash")]
        xet_hash: Option<String>,
    },
    Directory,
}

#[derive(Deserialize)]
struct LargeFile {
    oid: String,
    size: u64,
}

impl Listing {
    pub(super) fn request(
        client: &Client,
        id: &str,
        commit: &str,
        patience: Patience,
    ) -> Result<Listing, Failure> {
        let mut listing = Listing { format_version: FORMAT_VERSION, files: BTreeMap::new() };
        let segments = ["api", "models"].into_iter().chain(id.split('/')).chain(["tree", commit]);
        let mut url = client.url(segments) + "?recursive=true";
        for _ in 0..MOST_PAGES {
            let (items, headers): (Vec<TreeItem>, _) = client.json(&url, patience)?;
            listing.files.extend(items.into_iter().filter_map(TreeItem::into_entry));
            match header(&headers, "link").and_then(next_page) {
                Some(next) => url = join(&url, next),
                None if listing.is_usable() => return Ok(listing),
                None => {
                    return Err(Failure::lasting(
                        "the Hub does not list its files with their hashes; if it is gated, \
                         ask for access on its page, and set HF_TOKEN",
                    ));
                }
            }
        }
        Err(Failure::lasting("the list of its files does not end"))
    }

    /// Hashes become the names of files in the cache, so they must be nothing else.
    pub(super) fn is_usable(&self) -> bool {
        let has_hash =
            |entry: &Entry| is_hash(entry.hash(), if entry.is_large() { 64 } else { 40 });
        self.format_version == FORMAT_VERSION
            && !self.files.is_empty()
            && self.files.values().all(has_hash)
    }
}

impl TreeItem {
    fn into_entry(self) -> Option<(String, Entry)> {
        let TreeItem::File { path, size, oid, lfs, xet_hash } = self else { return None };
        let (lfs_sha256, lfs_size) = lfs.map(|lfs| (lfs.oid, lfs.size)).unzip();
        let size = lfs_size.unwrap_or(size);
        Some((path, Entry { size, blob_id: oid, lfs_sha256, lfs_size, xet_hash }))
    }
}

impl Entry {
    /// From the headers of the file itself, for a mirror that lists nothing.
    pub(super) fn from_headers(headers: &HeaderMap) -> Option<Entry> {
        let either = |linked, own| header(headers, linked).or(header(headers, own));
        let hash = either("x-linked-etag", "etag")?.trim_start_matches("W/").trim_matches('"');
        let size = either("x-linked-size", "content-length")?.parse().ok()?;
        let lfs_sha256 = is_hash(hash, 64).then(|| hash.to_owned());
        let entry =
            Entry { size, blob_id: hash.into(), lfs_sha256, lfs_size: None, xet_hash: None };
        (entry.is_large() || is_hash(hash, 40)).then_some(entry)
    }

    /// The hash of the content, which is also its name among the cache's blobs.
    pub(super) fn hash(&self) -> &str {
        self.lfs_sha256.as_ref().unwrap_or(&self.blob_id)
    }

    fn is_large(&self) -> bool {
        self.lfs_sha256.is_some()
    }

    /// Whether the file at `path` has this length and hash.
    pub(super) fn matches(&self, path: &Path) -> io::Result<bool> {
        if path.metadata()?.len() != self.size {
            return Ok(false);
        }
        let hash = if self.is_large() {
            hash_file(Sha256::new(), path)?
        } else {
            hash_file(Sha1::new_with_prefix(format!("blob {}\0", self.size)), path)?
        };
        Ok(hash == self.hash())
    }

    /// The check of a cached file, which a client that checks less may have put there. Hashing
    /// the weights would take longer than loading them, so of a large file only the length counts.
    pub(super) fn seems_to_match(&self, path: &Path) -> bool {
        if self.is_large() {
            path.metadata().is_ok_and(|metadata| metadata.len() == self.size)
        } else {
            self.matches(path).unwrap_or(false)
        }
    }
}

pub(super) fn is_commit(text: &str) -> bool {
    is_hash(text, 40)
}

fn is_hash(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
}

fn hash_file(mut hasher: impl Digest, path: &Path) -> io::Result<String> {
    let mut file = BufReader::with_capacity(1 << 16, File::open(path)?);
    while !file.fill_buf()?.is_empty() {
        hasher.update(file.buffer());
        file.consume(file.buffer().len());
    }
    Ok(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
}

/// The target in `Link: <URL>; rel="next"`.
fn next_page(links: &str) -> Option<&str> {
    let mut links = links.split('<').filter_map(|link| link.split_once('>'));
    Some(links.find(|(_, parameters)| parameters.replace('"', "").contains("rel=next"))?.0)
}
