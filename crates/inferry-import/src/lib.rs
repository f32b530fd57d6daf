//! Imports models into Inferry's IR through rule tables.
//!
//! A framework's reader owns only a model's structure: constants, functions and subgraphs. What
//! each op means is written in the tables that [`rules`] interprets, and so is the graph of a
//! checkpoint. This crate knows nothing of kernels, tokenizers or the Hub, and runs nothing.
//!
//! ```
//! use inferry_import::ir::Program;
//! use inferry_import::{Importer, Memory};
//!
//! let program = Importer::new(Memory::default()).import_onnx_file("tests/data/relu.onnx".as_ref())?;
//! assert_eq!(&*program.graphs[Program::MAIN].nodes[0].op, "Relu");
//! # Ok::<(), inferry_import::ImportError>(())
//! ```

#[cfg(feature = "checkpoint")]
pub mod checkpoint;
mod error;
mod file;
#[cfg(any(feature = "checkpoint", feature = "onnx", feature = "tensorflow"))]
mod folder;
mod foreign;
#[cfg(feature = "onnx")]
pub mod onnx;
#[cfg(any(feature = "onnx", feature = "tensorflow"))]
mod overview;
pub mod rules;
#[cfg(feature = "tensorflow")]
pub mod tensorflow;
mod text_format;

pub use error::{ImportError, MissingOp};
pub use foreign::describe_foreign_file;
pub use inferry_ir as ir;
pub use inferry_tensor::Memory;
#[cfg(any(feature = "onnx", feature = "tensorflow"))]
pub use overview::Overview;
use rules::Rules;

type Result<T> = std::result::Result<T, ImportError>;

/// Turns model files into [`Program`](inferry_ir::Program)s.
#[derive(Clone)]
pub struct Importer {
    memory: Memory,
    rules: Rules,
}

impl Importer {
    /// An importer with the built-in rules, whose weights count against `memory`.
    pub fn new(memory: Memory) -> Importer {
        Importer { memory, rules: Rules::builtin() }
    }

    /// This importer with other rules. It refuses a table with an entry that can serve no model,
    /// such as one that misspells an op.
    pub fn with_rules(self, rules: Rules) -> Result<Importer> {
        rules.refuse_broken_entries()?;
        Ok(Importer { rules, ..self })
    }

    /// The rules that it maps ops by.
    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// The budget that weights count against.
    pub fn memory(&self) -> &Memory {
        &self.memory
    }
}
