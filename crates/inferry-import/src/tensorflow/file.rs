//! Reads a model's files.

use std::path::{Component, Path};

use inferry_proto::tensorflow::{GRAPH_SCHEMA, GraphDef};
use inferry_proto::{Bytes, Message};
use inferry_tensor::Memory;

use crate::error::invalid;
pub(super) use crate::file::read;
use crate::file::unreadable;
use crate::text_format::Schema;
use crate::{Result, describe_foreign_file};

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
    let parsed = Schema::new(GRAPH_SCHEMA, "tensorflow.GraphDef").parse(bytes);
    parsed.map_err(|fault| match describe_foreign_file(bytes) {
        Some(cause) => invalid!("{cause}"),
        None => invalid!("the file is not a TensorFlow GraphDef in UTF-8 text: {fault}"),
    })
}
