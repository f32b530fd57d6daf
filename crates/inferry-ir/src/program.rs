//! A whole imported model.

use std::collections::BTreeMap;

use crate::{Graph, Metadata, ValueId};

/// Everything that an importer makes of a model.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Program {
    /// A graph for each of the model's signatures, by key.
    pub graphs: BTreeMap<String, Graph>,
    /// Runs once at load, with no inputs. The other graphs capture its outputs by name.
    pub init: Option<Graph>,
    /// What the source file says about the model.
    pub metadata: Metadata,
}

impl Program {
    /// The key of the graph in a format that has no signatures.
    pub const MAIN: &str = "main";

    /// Adds the graphs of `other`, with its init graph and metadata. They replace any of the same keys.
    pub fn merge(&mut self, mut other: Program) {
        if let Some(theirs) = other.init {
            let init = self.init.get_or_insert_default();
            let base = init.values.len();
            // The two may give one name to different values.
            let rename = |name: &str| format!("{base}/{name}").into();
            let shift = |id: &mut ValueId| *id = ValueId::from_index(base + id.index());
            init.values.extend(theirs.values);
            for mut node in theirs.nodes {
                node.inputs.iter_mut().chain(&mut node.outputs).flatten().for_each(shift);
                init.nodes.push(node);
            }
            for mut output in theirs.outputs {
                shift(&mut output.value);
                output.name = rename(&output.name);
                init.outputs.push(output);
            }
            for graph in other.graphs.values_mut() {
                for position in graph.parameters().len()..graph.inputs.len() {
                    let id = graph.inputs[position];
                    graph[id].name = rename(&graph[id].name);
                }
            }
        }
        self.graphs.append(&mut other.graphs);
        self.metadata = other.metadata;
    }
}

impl From<Graph> for Program {
    fn from(graph: Graph) -> Program {
        Program { graphs: BTreeMap::from([(Program::MAIN.into(), graph)]), ..Program::default() }
    }
}
