//! Reads ONNX models, and reads and writes the `.pb` files that hold their inputs and outputs.

mod attribute;
mod graph;
mod map;
mod order;
mod outline;
mod overview;
mod packing;
mod sparse;
mod storage;
mod survey;
mod tensor;
mod types;
mod value;

use std::path::Path;

use inferry_ir::{ErrorKind, MAX_NESTING, Program};
use inferry_proto::Message;
use inferry_proto::onnx::{GraphProto, ModelProto, Version};
use inferry_tensor::Memory;

pub use value::{decode_name, decode_value, encode_value};

use self::graph::Reader;
use self::outline::Fault;
use self::storage::Storage;
use self::survey::Survey;
use crate::error::invalid;
use crate::{ImportError, Importer, Overview, Result, describe_foreign_file};

const FRAMEWORK: &str = "onnx";

impl Importer {
    /// Imports a `.onnx` file, with any external data from its folder.
    ///
    /// Weights are read straight into their tensors, and nothing stays open afterwards. A file that
    /// changes meanwhile is refused.
    pub fn import_onnx_file(&self, path: &Path) -> Result<Program> {
        let (storage, model) = Storage::open(path, self.memory())?;
        let program = self.import_onnx(&model, &[], &storage);
        storage.expect_unchanged().and(program)
    }

    /// Imports a model from memory. `external_data` has the bytes of each file that it names.
    pub fn import_onnx_bytes(
        &self,
        bytes: &[u8],
        external_data: &[(&str, &[u8])],
    ) -> Result<Program> {
        let model = ModelProto::decode(bytes).map_err(|error| undecodable(error.into(), bytes))?;
        self.import_onnx(&model, bytes, &Storage::in_memory(external_data))
    }

    /// Describes a `.onnx` file without reading its weights or mapping its ops.
    pub fn describe_onnx_file(&self, path: &Path) -> Result<Overview> {
        let (_, model) = Storage::open(path, self.memory())?;
        Ok(overview::overview(&model, graph_of(&model, &[])?))
    }

    fn import_onnx(&self, model: &ModelProto, bytes: &[u8], storage: &Storage) -> Result<Program> {
        let graph = graph_of(model, bytes)?;
        if model.ir_version() > Version::IrVersion as i64 {
            return Err(too_new(model.ir_version()));
        }
        let survey = Survey::new(self, model, graph)?;
        let graph = Reader::new(self, storage, &survey, model.ir_version()).main_graph(graph)?;
        Ok(Program { metadata: overview::metadata(model), ..graph.into() })
    }
}

/// The files in which the model at `path` keeps external data, as it names them: relative to its
/// folder, and not yet checked. Its weights are not read.
pub fn external_files(path: &Path, memory: &Memory) -> Result<Vec<String>> {
    let (_, model) = Storage::open(path, memory)?;
    Ok(storage::external_locations(&model).into_iter().collect())
}

/// `start` is the start of the file, which may show it to be something else.
fn graph_of<'m>(model: &'m ModelProto, start: &[u8]) -> Result<&'m GraphProto> {
    let lack = "the file has no graph: it is truncated, or not an ONNX model";
    model.graph.as_ref().ok_or_else(|| invalid!("{}", describe_foreign_file(start).unwrap_or(lack)))
}

fn undecodable(fault: Fault, start: &[u8]) -> ImportError {
    // prost gives the cause only as text.
    let cause = fault.to_string();
    if let Some(what) = describe_foreign_file(start) {
        invalid!("{what}")
    } else if let Fault::Memory(error) = fault {
        error.into()
    } else if cause.ends_with("recursion limit reached") {
        too_deep()
    } else if matches!(fault, Fault::Truncated) || cause.ends_with("buffer underflow") {
        invalid!("the file ends in the middle of a field: it is truncated, or not an ONNX model")
    } else {
        invalid!("the file is damaged, truncated or not an ONNX model ({cause})")
    }
}

fn too_deep() -> ImportError {
    let message = format!("subgraphs and functions are nested more than {MAX_NESTING} deep");
    ImportError::new(ErrorKind::LimitExceeded, message)
}

/// A later version may add fields that change the meaning, and decoding would skip them.
fn too_new(version: i64) -> ImportError {
    let newest = Version::IrVersion as i64;
    let message =
        format!("the file has ONNX IR version {version}; versions up to {newest} can be read");
    ImportError::new(ErrorKind::Unsupported, message)
}
