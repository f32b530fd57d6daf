//! Chooses one graph of a program, and the outputs to compute.

use std::collections::BTreeMap;

use inferry_ir::{ErrorKind, Fact, Graph, Node, Output};

use crate::{Error, Result};

/// The signature that serves when there are several and none is asked for.
const DEFAULT_SIGNATURE: &str = "serving_default";

pub(crate) fn signature(mut graphs: BTreeMap<String, Graph>, asked: Option<&str>) -> Result<Graph> {
    let keys: Vec<String> = graphs.keys().cloned().collect();
    let key = match (asked, &keys[..]) {
        (Some(key), _) => key,
        (None, [only]) => only,
        (None, _) => DEFAULT_SIGNATURE,
    };
    graphs.remove(key).ok_or_else(|| {
        Error::new(
            ErrorKind::BadInput,
            format!("the model has no signature {key:?}; choose one of {keys:?}"),
        )
    })
}

/// Makes `names` the outputs. Each is an output already, or a value inside the graph.
pub(crate) fn outputs(graph: &mut Graph, names: &[String]) -> Result<()> {
    let find = |name: &String| {
        let declared = graph.outputs.iter().find(|output| *output.name == **name).cloned();
        let inner = || {
            let constants = graph.value_ids().filter(|id| graph[*id].fact.value().is_some());
            let defined =
                graph.nodes.iter().flat_map(Node::writes).chain(graph.inputs.iter().copied());
            let value = defined.chain(constants).find(|id| *graph[*id].name == **name)?;
            Some(Output { name: name.as_str().into(), value, declared: Fact::default() })
        };
        declared.or_else(inner).ok_or_else(|| {
            let known: Vec<&str> = graph.outputs.iter().map(|output| &*output.name).collect();
            Error::new(
                ErrorKind::BadInput,
                format!("the model has no value {name:?}; its outputs are {known:?}"),
            )
        })
    };
    graph.outputs = names.iter().map(find).collect::<Result<_>>()?;
    Ok(())
}
