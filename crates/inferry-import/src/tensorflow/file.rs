//! Reads a model's files.

use std::path::Path;

use inferry_proto::tensorflow::{GRAPH_SCHEMA, GraphDef};
use inferry_proto::{Bytes, Message};
use inferry_tensor::Memory;

use crate::error::invalid;
pub(super) use crate::file::read;
use crate::folder::confine;
use crate::text_format::Schema;
use crate::{Result, describe_foreign_file};

/// Reads one of a SavedModel's assets, which must lie inside the model's folder.
pub(super) fn read_asset(folder: &Path, name: &str, memory: &Memory) -> Result<Bytes> {
    read(&confine(folder, &Path::new("assets").join(name))?, memory)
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
