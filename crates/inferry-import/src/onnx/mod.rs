//! Reads ONNX models, and reads and writes the `.pb` files that hold their inputs and outputs.

mod attribute;
mod external;
mod graph;
mod map;
mod order;
mod packing;
mod sparse;
mod storage;
mod survey;
mod tensor;
mod types;
mod value;

use std::path::Path;

use inferry_ir::{ErrorKind, MAX_NESTING, Program};
use inferry_proto::onnx::ModelProto;
use inferry_proto::{DecodeError, Message};

pub use external::external_files;
pub use value::{decode_name, decode_value, encode_value};

use self::graph::Reader;
use self::storage::Storage;
use self::survey::Survey;
use crate::error::invalid;
use crate::{ImportError, Importer, Result, describe_foreign_file};

const FRAMEWORK: &str = "onnx";

impl Importer {
    /// Imports a `.onnx` file, with any external data from its folder.
    ///
    /// Weights are read straight into their tensors, and nothing stays mapped or open afterwards.
    pub fn import_onnx_file(&self, path: &Path) -> Result<Program> {
        let (storage, bytes) = Storage::open(path)?;
        self.import_onnx(ModelProto::decode(bytes.clone()), &bytes, &storage)
    }

    /// Imports a model from memory. It cannot have external data, for lack of a folder.
    pub fn import_onnx_bytes(&self, bytes: &[u8]) -> Result<Program> {
        self.import_onnx(ModelProto::decode(bytes), bytes, &Storage::default())
    }

    fn import_onnx(
        &self,
        decoded: std::result::Result<ModelProto, DecodeError>,
        bytes: &[u8],
        storage: &Storage,
    ) -> Result<Program> {
        let foreign = || describe_foreign_file(bytes).map(|what| invalid!("{what}"));
        let model = decoded.map_err(|error| foreign().unwrap_or_else(|| undecodable(&error)))?;
        let Some(graph) = &model.graph else {
            return Err(foreign().unwrap_or_else(|| {
                invalid!("the file has no graph: it is truncated, or not an ONNX model")
            }));
        };
        let survey = Survey::new(self, &model, graph)?;
        Ok(Reader::new(self, storage, &survey, model.ir_version).main_graph(graph)?.into())
    }
}

fn undecodable(error: &DecodeError) -> ImportError {
    // prost gives the cause only as text.
    let cause = error.to_string();
    if cause.ends_with("recursion limit reached") {
        too_deep()
    } else if cause.ends_with("buffer underflow") {
        invalid!("the file ends in the middle of a field: it is truncated, or not an ONNX model")
    } else {
        invalid!("the file is damaged, truncated or not an ONNX model ({cause})")
    }
}

fn too_deep() -> ImportError {
    let message = format!("subgraphs and functions are nested more than {MAX_NESTING} deep");
    ImportError::new(ErrorKind::LimitExceeded, message)
}
