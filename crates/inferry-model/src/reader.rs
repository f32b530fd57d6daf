//! Reads a model of any format into a program.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

#[cfg(feature = "tensorflow")]
use inferry_import::tensorflow::Selection;
#[cfg(any(feature = "checkpoint", feature = "onnx", feature = "tensorflow"))]
use inferry_import::{Importer, describe_foreign_file, rules::Rules};
use inferry_ir::{ErrorKind, FILE_MAGIC, FileError, Program};
use inferry_tensor::Memory;

use crate::format::Format;
use crate::stopwatch::Stopwatch;
use crate::{Error, ModelBuilder, Result, Summary, dims, error};

/// What a program is read for. TensorFlow's importer leaves out what is not needed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// One signature.
    Run,
    /// Every signature, unless one was chosen.
    Describe,
    /// Likewise, with what it takes to choose the outputs later.
    Store,
}

pub(crate) struct Reader<'a> {
    pub(crate) settings: &'a ModelBuilder,
    pub(crate) memory: &'a Memory,
}

impl Reader<'_> {
    pub(crate) fn file(&self, path: &Path, format: Format, purpose: Purpose) -> Result<Program> {
        self.read(format, || self.import_file(path, format, purpose))
    }

    pub(crate) fn bytes(&self, bytes: &[u8], external_data: &[(&str, &[u8])]) -> Result<Program> {
        let format = if bytes.starts_with(FILE_MAGIC) { Format::Inferry } else { Format::Onnx };
        self.read(format, || match format {
            Format::Inferry if external_data.is_empty() => {
                Ok(Program::read_from(bytes, bytes.len() as u64, self.memory)?)
            }
            Format::Inferry => Err(error::bad_input("an Inferry file has no external data")),
            #[cfg(feature = "onnx")]
            _ => Ok(self.importer()?.import_onnx_bytes(bytes, external_data)?),
            #[cfg(not(feature = "onnx"))]
            _ => Err(Error::new(
                ErrorKind::Unsupported,
                "this is not an Inferry file, and this build does not read ONNX",
            )),
        })
    }

    #[cfg(feature = "checkpoint")]
    pub(crate) fn checkpoint(
        &self,
        files: &dyn crate::checkpoint::Files,
        weights: Option<&str>,
    ) -> Result<Program> {
        let signature = self.settings.signature.as_deref();
        self.read(Format::Checkpoint, || {
            Ok(self.importer()?.import_files(files, weights, signature)?)
        })
    }

    /// What a framework's file says of a model that cannot be imported.
    #[cfg(any(feature = "onnx", feature = "tensorflow"))]
    pub(crate) fn overview(&self, path: &Path, format: Format) -> Option<Summary> {
        let importer = self.importer().ok()?;
        let overview = match format {
            #[cfg(feature = "onnx")]
            Format::Onnx => importer.describe_onnx_file(path),
            #[cfg(feature = "tensorflow")]
            Format::GraphDef => importer.describe_graph_def_file(path),
            #[cfg(feature = "tensorflow")]
            Format::SavedModel => {
                importer.describe_saved_model(&crate::format::saved_model_folder(path))
            }
            _ => return None,
        };
        let inferry_import::Overview { mut interface, ops, weight_bytes, .. } = overview.ok()?;
        dims::fix(&mut interface, &self.settings.dims).ok()?;
        Some(Summary { ops, weight_bytes, ..Summary::of(format.name(), &interface) })
    }

    #[cfg(not(any(feature = "onnx", feature = "tensorflow")))]
    pub(crate) fn overview(&self, _: &Path, _: Format) -> Option<Summary> {
        None
    }

    fn read(&self, format: Format, import: impl FnOnce() -> Result<Program>) -> Result<Program> {
        let start = Stopwatch::start();
        let mut program = import()?;
        tracing::info!(format = format.name(), time = ?start.elapsed(), "read the model");
        dims::fix(&mut program, &self.settings.dims)?;
        Ok(program)
    }

    #[cfg_attr(not(feature = "tensorflow"), expect(unused_variables))]
    fn import_file(&self, path: &Path, format: Format, purpose: Purpose) -> Result<Program> {
        match format {
            Format::Inferry => self.own_file(path),
            #[cfg(feature = "onnx")]
            Format::Onnx => Ok(self.importer()?.import_onnx_file(path)?),
            #[cfg(feature = "tensorflow")]
            Format::GraphDef => {
                Ok(self.importer()?.import_graph_def_file(path, self.selection(purpose))?)
            }
            #[cfg(feature = "tensorflow")]
            Format::SavedModel => self.saved_model(path, purpose),
            #[cfg(feature = "checkpoint")]
            Format::Checkpoint => {
                Ok(self.importer()?.import_checkpoint(path, self.settings.signature.as_deref())?)
            }
            #[cfg(not(all(feature = "onnx", feature = "tensorflow")))]
            _ => Err(Error::new(
                ErrorKind::Unsupported,
                format!("this build leaves out the feature that reads {}", format.name()),
            )),
        }
    }

    fn own_file(&self, path: &Path) -> Result<Program> {
        let file = File::open(path).map_err(error::cannot("read", path))?;
        let len = file.metadata().map_err(error::cannot("read", path))?.len();
        match Program::read_from(BufReader::new(file), len, self.memory) {
            Err(FileError::Io(error)) => Err(error::cannot("read", path)(error)),
            #[cfg(any(feature = "checkpoint", feature = "onnx", feature = "tensorflow"))]
            Err(FileError::Foreign) => match describe_foreign_file(&crate::format::start_of(path)?)
            {
                Some(cause) => Err(Error::new(ErrorKind::InvalidModel, cause)),
                None => Err(FileError::Foreign.into()),
            },
            read => Ok(read?),
        }
    }

    #[cfg(any(feature = "checkpoint", feature = "onnx", feature = "tensorflow"))]
    fn importer(&self) -> Result<Importer> {
        let mut rules = self.settings.rules.clone().unwrap_or_else(Rules::builtin);
        self.settings.ops.signatures().iter().for_each(|op| rules.add_op(op.clone()));
        for [framework, domain, op, target] in &self.settings.mapped_ops {
            rules.map_op(framework, domain, op, target);
        }
        Ok(Importer::new(self.memory.clone()).with_rules(rules)?)
    }

    #[cfg(feature = "tensorflow")]
    fn selection(&self, purpose: Purpose) -> Selection<'_> {
        let ModelBuilder { signature, outputs, .. } = self.settings;
        Selection {
            signature: signature.as_deref(),
            outputs,
            keep_names: purpose == Purpose::Store,
        }
    }

    #[cfg(feature = "tensorflow")]
    fn saved_model(&self, path: &Path, purpose: Purpose) -> Result<Program> {
        let folder = crate::format::saved_model_folder(path);
        let (importer, selection) = (self.importer()?, self.selection(purpose));
        if purpose == Purpose::Run || selection.signature.is_some() || !selection.outputs.is_empty()
        {
            return Ok(importer.import_saved_model(&folder, selection)?);
        }
        let mut program = Program::default();
        for key in importer.saved_model_signatures(&folder)? {
            let selection = Selection { signature: Some(&key), ..selection };
            let imported = importer.import_saved_model(&folder, selection);
            program.merge(imported.map_err(|error| error::of_signature(error, &key))?);
        }
        Ok(program)
    }
}
