//! A description of a model.

use std::collections::BTreeMap;

use inferry_ir::{Graph, Program};
use inferry_runtime::Port;

use crate::Model;

/// What [`ModelBuilder::inspect`](crate::ModelBuilder::inspect) finds.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// The file's format.
    pub format: &'static str,
    /// Each way to call the model.
    pub signatures: Vec<SignatureSummary>,
    /// How many nodes of each IR op the import gives.
    pub ops: BTreeMap<String, usize>,
    /// How many nodes of each op the chosen signature runs.
    pub optimized_ops: BTreeMap<String, usize>,
    /// The size of the constants.
    pub weight_bytes: usize,
    /// The ops that keep the model from loading.
    pub unsupported: Vec<String>,
}

/// One way to call a model.
#[derive(Clone, Debug)]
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
        let mut summary = Summary { format, ..Summary::default() };
        for (key, graph) in &program.graphs {
            let (inputs, outputs) = (Port::inputs_of(graph), Port::outputs_of(graph));
            summary.signatures.push(SignatureSummary { key: key.clone(), inputs, outputs });
            graph.for_each_node(&mut |node| {
                *summary.ops.entry(node.op.to_string()).or_default() += 1
            });
        }
        // Signatures share their weights, so a sum would count those several times.
        let largest = program.graphs.values().map(constant_bytes).max();
        summary.weight_bytes =
            largest.into_iter().chain(program.init.iter().map(constant_bytes)).sum();
        summary
    }

    pub(crate) fn refused(format: &'static str, unsupported: &[String]) -> Summary {
        Summary { format, unsupported: unsupported.into(), ..Summary::default() }
    }

    pub(crate) fn with_prepared(self, model: &Model) -> Summary {
        Summary { optimized_ops: model.executable.op_counts(), ..self }
    }
}

fn constant_bytes(graph: &Graph) -> usize {
    let own = graph.values.iter().filter_map(|info| info.fact.value().or(info.default.as_ref()));
    let nested = graph.nodes.iter().flat_map(|node| node.attrs.graphs()).map(constant_bytes);
    own.map(|value| value.size_in_bytes()).chain(nested).sum()
}
