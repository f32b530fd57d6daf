//! Reads TensorFlow's GraphDefs and SavedModels.
//!
//! Import has two stages. Tracing follows the model as TensorFlow would load and run it, inlining
//! calls and resolving variables and tables, and leaves a pure data flow. Emitting turns the part
//! of that flow which the outputs need into IR, so nothing else is read or has to be supported.

mod attribute;
mod body;
mod checkpoint;
mod constants;
mod emit;
mod file;
mod flow;
mod frames;
mod graph_def;
mod live;
mod saved_model;
mod schema;
mod tensor;
mod trace;

use std::path::Path;

use inferry_ir::Program;
use inferry_proto::tensorflow::GraphDef;

use crate::{Importer, Overview, Result};

const FRAMEWORK: &str = "tensorflow";

/// The part of a TensorFlow model to import.
#[derive(Clone, Copy, Debug, Default)]
pub struct Selection<'a> {
    /// A SavedModel's signature. The default is its only one, or else `serving_default`.
    pub signature: Option<&'a str>,
    /// The signature's keys, or tensors named as `node` or `node:2`. The default is the signature's
    /// outputs; in a GraphDef, the nodes that nothing reads.
    pub outputs: &'a [String],
    /// Whether outputs will be chosen again after the import. Each tensor of the main graph that
    /// is computed then keeps its name, and no other value has such a name.
    pub keep_names: bool,
}

impl Importer {
    /// Imports a GraphDef file, which is text if its name ends in `.pbtxt`.
    pub fn import_graph_def_file(&self, path: &Path, selection: Selection) -> Result<Program> {
        graph_def::import(self, self.read_graph_def(path)?, selection)
    }

    /// Describes a GraphDef file without mapping its ops.
    pub fn describe_graph_def_file(&self, path: &Path) -> Result<Overview> {
        Ok(graph_def::overview(self, &self.read_graph_def(path)?))
    }

    fn read_graph_def(&self, path: &Path) -> Result<GraphDef> {
        let bytes = file::read(path, self.memory())?;
        let is_text = path.extension().is_some_and(|found| found.eq_ignore_ascii_case("pbtxt"));
        if is_text { file::parse(&bytes) } else { file::decode(bytes, "GraphDef") }
    }

    /// Imports a GraphDef in protobuf's text format.
    pub fn import_graph_def_text(&self, text: &str, selection: Selection) -> Result<Program> {
        graph_def::import(self, file::parse(text.as_bytes())?, selection)
    }

    /// Imports one signature of the SavedModel in `folder`.
    pub fn import_saved_model(&self, folder: &Path, selection: Selection) -> Result<Program> {
        saved_model::import(self, folder, selection)
    }

    /// Describes the SavedModel in `folder` without reading its variables or mapping its ops.
    pub fn describe_saved_model(&self, folder: &Path) -> Result<Overview> {
        saved_model::overview(self, folder)
    }

    /// The keys of the signatures of the SavedModel in `folder`.
    pub fn saved_model_signatures(&self, folder: &Path) -> Result<Vec<String>> {
        saved_model::signatures(self, folder)
    }
}
