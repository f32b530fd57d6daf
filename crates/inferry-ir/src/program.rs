//! A whole imported model.

use std::collections::BTreeMap;

use crate::Graph;

/// Everything that an importer makes of a model.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Program {
    /// A graph for each of the model's signatures, by key.
    pub graphs: BTreeMap<String, Graph>,
    /// Runs once at load, with no inputs. The other graphs capture its outputs by name.
    pub init: Option<Graph>,
}

impl Program {
    /// The key of the graph in a format that has no signatures.
    pub const MAIN: &str = "main";
}

impl From<Graph> for Program {
    fn from(graph: Graph) -> Program {
        Program { graphs: BTreeMap::from([(Program::MAIN.into(), graph)]), init: None }
    }
}
