//! Reads a model's files.

use std::path::{Component, Path};
use std::{fs, io};

use inferry_ir::ErrorKind;
use inferry_proto::tensorflow::{GRAPH_SCHEMA, GraphDef};
use inferry_proto::{Bytes, Message};
use inferry_tensor::Memory;
use prost_reflect::{DescriptorPool, DynamicMessage};

use crate::error::invalid;
use crate::{ImportError, Result, describe_foreign_file};

/// The text parser recurses without a limit of its own. This is the binary decoder's.
const MAX_TEXT_DEPTH: usize = 100;

pub(super) fn read(path: &Path, memory: &Memory) -> Result<Bytes> {
    // Opening a pipe would block.
    let metadata = fs::metadata(path).map_err(unreadable(path))?;
    if !metadata.is_file() {
        return Err(invalid!("{} is not a regular file", path.display()));
    }
    memory.check(usize::try_from(metadata.len()).unwrap_or(usize::MAX), 1)?;
    Ok(fs::read(path).map_err(unreadable(path))?.into())
}

/// Reads one of a SavedModel's assets, which must lie inside the model's folder.
pub(super) fn read_asset(folder: &Path, name: &str, memory: &Memory) -> Result<Bytes> {
    let outside = || invalid!("the asset {name:?} lies outside the model's folder");
    if !Path::new(name).components().all(|part| matches!(part, Component::Normal(_))) {
        return Err(outside());
    }
    let path = folder.join("assets").join(name);
    let real = path.canonicalize().map_err(unreadable(&path))?;
    if !real.starts_with(folder.canonicalize().map_err(unreadable(folder))?) {
        return Err(outside());
    }
    read(&real, memory)
}

fn unreadable(path: &Path) -> impl Fn(io::Error) -> ImportError {
    move |error| ImportError::new(ErrorKind::Io, format!("cannot read {}: {error}", path.display()))
}

/// Decodes the message that `what` names.
pub(super) fn decode<M: Message + Default>(bytes: Bytes, what: &str) -> Result<M> {
    let foreign = || describe_foreign_file(&bytes).map(|cause| invalid!("{cause}"));
    if let Some(error) = bytes.is_empty().then(foreign).flatten() {
        return Err(error);
    }
    M::decode(bytes.clone()).map_err(|error| {
        foreign().unwrap_or_else(|| {
            invalid!("the file is damaged, truncated or not a binary TensorFlow {what} ({error})")
        })
    })
}

/// Parses a GraphDef in the text format.
pub(super) fn parse(bytes: &[u8]) -> Result<GraphDef> {
    let malformed = |cause: &dyn std::fmt::Display| match describe_foreign_file(bytes) {
        Some(cause) => invalid!("{cause}"),
        None => invalid!("the file is not a TensorFlow GraphDef in UTF-8 text: {cause}"),
    };
    let text = str::from_utf8(bytes).map_err(|error| malformed(&error))?;
    let text = text.trim_start_matches('\u{feff}');
    if depth(text) > MAX_TEXT_DEPTH {
        return Err(invalid!("the file's messages are nested more than {MAX_TEXT_DEPTH} deep"));
    }
    let pool = DescriptorPool::decode(GRAPH_SCHEMA).expect("the generated schema decodes");
    let schema = pool.get_message_by_name("tensorflow.GraphDef").expect("the schema has GraphDef");
    let message = DynamicMessage::parse_text_format(schema, text).map_err(|e| malformed(&e))?;
    message.transcode_to().map_err(|error| malformed(&error))
}

/// How deeply brackets nest outside strings and comments.
fn depth(text: &str) -> usize {
    let (mut depth, mut deepest) = (0_usize, 0);
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'{' | b'<' | b'[' => depth += 1,
            b'}' | b'>' | b']' => depth = depth.saturating_sub(1),
            b'#' => _ = bytes.find(|&next| next == b'\n'),
            b'"' | b'\'' => {
                while let Some(next) = bytes.next().filter(|&next| next != byte) {
                    if next == b'\\' {
                        bytes.next();
                    }
                }
            }
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}
