//! Turns a model of any format into an `.inferry` file.

use std::io::{self, BufWriter};
use std::path::Path;

use atomic_write_file::AtomicWriteFile;
use inferry_ir::{ErrorKind, Program};

use crate::format::{EXTENSION, Format};
use crate::reader::{Purpose, Reader};
use crate::{Error, ModelBuilder, Result, select};

impl ModelBuilder {
    /// Writes a model as one `.inferry` file, which loads without the importers.
    ///
    /// The file holds the graph as imported, with every signature. If [`signature`](Self::signature)
    /// or [`outputs`](Self::outputs) is set, it holds that one signature with those outputs.
    /// It appears whole or not at all, and a model that would not load is refused.
    pub fn convert(&self, model: impl AsRef<Path>, file: impl AsRef<Path>) -> Result<()> {
        let (model, file, memory) = (model.as_ref(), file.as_ref(), self.memory());
        // Otherwise, swapped arguments could replace the source model.
        if !file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(EXTENSION)) {
            let message =
                format!("the name to write, {}, must end in .{EXTENSION}", file.display());
            return Err(Error::new(ErrorKind::BadInput, message));
        }
        let reader = Reader { settings: self, memory: &memory };
        let mut program = reader.file(model, Format::of(model)?, Purpose::Store)?;
        if self.signature.is_some() || !self.outputs.is_empty() {
            let (key, mut graph) = select::signature(program.graphs, self.signature.as_deref())?;
            select::outputs(&mut graph, &self.outputs)?;
            program.graphs = [(key, graph)].into();
        }
        for key in program.graphs.keys() {
            let trial = self.clone().signature(key).optimize(false).threads(1);
            let loaded = trial.prepare(program.clone(), memory.clone());
            let has_others = program.graphs.len() > 1;
            loaded.map_err(|error| if has_others { error.of_signature(key) } else { error })?;
        }
        replace(file, &program).map_err(Error::io("write", file))
    }
}

fn replace(path: &Path, program: &Program) -> io::Result<()> {
    let mut file = AtomicWriteFile::open(path)?;
    program.write_to(BufWriter::new(&mut file))?;
    file.commit()
}
