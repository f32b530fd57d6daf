//! A description of a model.

use std::collections::BTreeMap;

use inferry_ir::{ErrorKind, Graph, Metadata, Program};
use inferry_runtime::Port;

use crate::{Error, Model, Result};

/// What [`ModelBuilder::inspect`](crate::ModelBuilder::inspect) finds.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// The file's format.
    pub format: &'static str,
    /// What the file says about the model.
    pub metadata: Metadata,
    /// Each way to call the model.
    pub signatures: Vec<SignatureSummary>,
    /// How many nodes of each IR op the import gives; of the framework's ops if it fails.
    pub ops: BTreeMap<String, usize>,
    /// How many nodes of each op the chosen signature runs.
    pub optimized_ops: BTreeMap<String, usize>,
    /// The size of the constants, and of data in attributes, such as trees.
    pub weight_bytes: usize,
    /// What keeps the model from loading: ops, or the form of one.
    pub unsupported: Vec<String>,
}

/// One way to call a model.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SignatureSummary {
    /// The name to choose it by.
    pub key: String,
    /// Its inputs.
    pub inputs: Vec<Port>,
    /// Its outputs.
    pub outputs: Vec<Port>,
}

impl Summary {
    pub(crate) fn of(format: &'static str, program: &Program) -> Summary {
        let mut summary =
            Summary { format, metadata: program.metadata.clone(), ..Summary::default() };
        for (key, graph) in &program.graphs {
            let (inputs, outputs) = (Port::inputs_of(graph), Port::outputs_of(graph));
            summary.signatures.push(SignatureSummary { key: key.clone(), inputs, outputs });
            graph.for_each_node(&mut |node| {
                *summary.ops.entry(node.op.to_string()).or_default() += 1
            });
        }
        // Signatures share their weights, so a sum would count those several times.
        let largest = program.graphs.values().map(Graph::weight_bytes).max();
        summary.weight_bytes =
            largest.into_iter().chain(program.init.iter().map(Graph::weight_bytes)).sum();
        summary
    }

    /// Lists what `error` says is not supported. Any other fault is an error.
    pub(crate) fn refused(self, error: Error) -> Result<Summary> {
        let unsupported = match (error.kind(), error.missing_ops()) {
            (ErrorKind::Unsupported, []) => vec![error.to_string()],
            (ErrorKind::Unsupported, ops) => ops.into(),
            _ => return Err(error),
        };
        Ok(Summary { unsupported, ..self })
    }

    pub(crate) fn with_prepared(self, model: &Model) -> Summary {
        Summary { optimized_ops: model.executable.op_counts(), ..self }
    }
}
