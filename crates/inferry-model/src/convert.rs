//! Turns a model of any format into an `.inferry` file.

use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;
use inferry_ir::{ErrorKind, FILE_MAGIC, Program};

use crate::format::{EXTENSION, Format, start_of};
use crate::reader::{Purpose, Reader};
use crate::{Error, ModelBuilder, Result, error, select};

impl ModelBuilder {
    /// Writes a model as one `.inferry` file, which loads without the importers.
    ///
    /// The file holds the graph as imported, with every signature. If [`signature`](Self::signature)
    /// or [`outputs`](Self::outputs) is set, it holds that one signature with those outputs. If
    /// [`weights`](Self::weights) is set, it holds the rounded weights.
    ///
    /// It appears whole or not at all, and a model that would not load is refused. It replaces
    /// only another `.inferry` file, and never the model itself.
    pub fn convert(&self, model: impl AsRef<Path>, file: impl AsRef<Path>) -> Result<()> {
        let (model, file) = (model.as_ref(), file.as_ref());
        let target = self.target(model, file)?;
        replace(&target, &self.converted(model)?).map_err(error::cannot("write", file))
    }

    /// What [`convert`](Self::convert) would write, for [`Program::write_to`] to send elsewhere.
    pub fn converted(&self, model: impl AsRef<Path>) -> Result<Program> {
        let (model, memory) = (model.as_ref(), self.budget());
        let reader = Reader { settings: self, memory: &memory };
        let mut program = reader.file(model, Format::of(model)?, Purpose::Store)?;
        if self.signature.is_some() || !self.outputs.is_empty() {
            let (key, mut graph) = select::signature(program.graphs, self.signature.as_deref())?;
            select::outputs(&mut graph, &self.outputs)?;
            program.graphs = [(key, graph)].into();
        }
        let engine = self.engine(memory.clone())?;
        program.graphs.values_mut().try_for_each(|graph| engine.quantize(graph, self.weights))?;
        for key in program.graphs.keys() {
            let trial = self.clone().signature(key).optimize(false).threads(1);
            let loaded = trial.prepare(program.clone(), Format::Inferry, memory.clone());
            let has_others = program.graphs.len() > 1;
            loaded.map_err(
                |error| if has_others { error::of_signature(error, key) } else { error },
            )?;
        }
        Ok(program)
    }

    /// Where `file` leads, if nothing would be lost by writing there.
    fn target(&self, model: &Path, file: &Path) -> Result<PathBuf> {
        let refuse = |why: &str| {
            Err(Error::new(ErrorKind::BadInput, format!("cannot write {}: {why}", file.display())))
        };
        if !file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(EXTENSION)) {
            return refuse(&format!("its name must end in .{EXTENSION}"));
        }
        let Ok(target) = file.canonicalize() else { return Ok(file.into()) };
        let start = start_of(&target)?;
        if !start.is_empty() && !start.starts_with(FILE_MAGIC) {
            return refuse("it would replace a file that is not an Inferry model");
        }
        if self.files(model)?.iter().any(|own| own.canonicalize().is_ok_and(|own| own == target)) {
            return refuse("it would replace the model that is being converted");
        }
        Ok(target)
    }
}

fn replace(path: &Path, program: &Program) -> io::Result<()> {
    let mut file = AtomicWriteFile::open(path)?;
    program.write_to(BufWriter::new(&mut file))?;
    file.commit()
}
