//! Chooses one graph of a program, and the outputs to compute.

use std::collections::BTreeMap;

use inferry_ir::{Fact, Graph, Node, Output};

use crate::Result;
use crate::error::bad_input;

/// The signature that serves when there are several and none is asked for.
const DEFAULT_SIGNATURE: &str = "serving_default";

/// The key and the graph of the signature that is asked for, or else of the default one.
pub(crate) fn signature(
    mut graphs: BTreeMap<String, Graph>,
    asked: Option<&str>,
) -> Result<(String, Graph)> {
    let keys: Vec<String> = graphs.keys().cloned().collect();
    let key = match (asked, &keys[..]) {
        (Some(key), _) => key,
        (None, [only]) => only,
        (None, _) => DEFAULT_SIGNATURE,
    };
    graphs.remove_entry(key).ok_or_else(|| {
        bad_input(format!("the model has no signature {key:?}; choose one of {keys:?}"))
    })
}

/// Whether [`signature`] has a choice when none is asked for.
pub(crate) fn has_default(graphs: &BTreeMap<String, Graph>) -> bool {
    graphs.len() == 1 || graphs.contains_key(DEFAULT_SIGNATURE)
}

/// Makes `names` the outputs, if there are any. Each is an output already, or a value in the graph.
pub(crate) fn outputs(graph: &mut Graph, names: &[String]) -> Result<()> {
    let output_named = |name: &String| {
        // TensorFlow spells a node's first result both as `node` and as `node:0`.
        let mut spellings = [name.as_str()].into_iter().chain(name.strip_suffix(":0"));
        let found = spellings.find_map(|spelling| find(graph, spelling).transpose());
        let output = found.unwrap_or_else(|| {
            let known: Vec<&str> = graph.outputs.iter().map(|output| &*output.name).collect();
            Err(bad_input(format!("the model has no value {name:?}; its outputs are {known:?}")))
        })?;
        Ok(Output { name: name.as_str().into(), ..output })
    };
    if !names.is_empty() {
        graph.outputs = names.iter().map(output_named).collect::<Result<_>>()?;
    }
    Ok(())
}

fn find(graph: &Graph, name: &str) -> Result<Option<Output>> {
    if let Some(declared) = graph.outputs.iter().find(|output| *output.name == *name) {
        return Ok(Some(declared.clone()));
    }
    let constants = graph.value_ids().filter(|id| graph[*id].fact.value().is_some());
    let defined = graph.nodes.iter().flat_map(Node::writes).chain(graph.inputs.iter().copied());
    let mut namesakes = defined.chain(constants).filter(|id| *graph[*id].name == *name);
    let Some(value) = namesakes.next() else { return Ok(None) };
    if namesakes.any(|other| other != value) {
        return Err(bad_input(format!("several values of the model have the name {name:?}")));
    }
    Ok(Some(Output { name: name.into(), value, declared: Fact::default() }))
}
