//! What can be told of a model without importing it.

use std::collections::BTreeMap;

use inferry_ir::{Fact, Graph, Program};

/// A model as its file describes it, whether or not its ops are supported.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Overview {
    /// The metadata, and for each signature a graph that has only its inputs and outputs.
    pub interface: Program,
    /// How many nodes there are of each of the framework's ops.
    pub ops: BTreeMap<String, usize>,
    /// The size of the weights.
    pub weight_bytes: usize,
}

impl Overview {
    pub(crate) fn add_signature(
        &mut self,
        key: &str,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, Fact)>,
        outputs: impl IntoIterator<Item = (impl AsRef<str>, Fact)>,
    ) {
        let mut graph = Graph::default();
        inputs.into_iter().for_each(|(name, fact)| _ = graph.add_input(name.as_ref(), fact));
        for (name, declared) in outputs {
            let value = graph.add_value(name.as_ref());
            graph.outputs.push(inferry_ir::Output { name: name.as_ref().into(), value, declared });
        }
        self.interface.graphs.insert(key.into(), graph);
    }

    pub(crate) fn count(&mut self, op: &str) {
        *self.ops.entry(op.into()).or_default() += 1;
    }

    /// Counts a tensor of these sizes, whose elements take `element_bytes` each.
    pub(crate) fn add_weights(&mut self, sizes: &[i64], element_bytes: usize) {
        let sizes = sizes.iter().map(|&size| usize::try_from(size).unwrap_or(0));
        self.weight_bytes =
            self.weight_bytes.saturating_add(sizes.fold(element_bytes, usize::saturating_mul));
    }
}
