//! Gives named dimensions the sizes that a caller has fixed.

use std::collections::{BTreeMap, BTreeSet};

use inferry_ir::{Dim, Fact, Program, ValueType};

use crate::Result;
use crate::error::bad_input;

/// Puts `sizes` in the place of their names in what the inputs and outputs declare.
pub(crate) fn fix(program: &mut Program, sizes: &BTreeMap<String, usize>) -> Result<()> {
    let mut names = BTreeSet::new();
    for graph in program.graphs.values_mut() {
        for id in graph.parameters().to_vec() {
            let dims = graph[id].fact.shape().unwrap_or_default();
            names.extend(dims.iter().filter_map(Dim::name).map(String::from));
            fix_fact(&mut graph[id].fact, sizes);
        }
        graph.outputs.iter_mut().for_each(|output| fix_fact(&mut output.declared, sizes));
    }
    match sizes.keys().find(|name| !names.contains(*name)) {
        Some(name) => Err(bad_input(format!(
            "no input has a dimension {name:?}; the named ones are {names:?}"
        ))),
        None => Ok(()),
    }
}

fn fix_fact(fact: &mut Fact, sizes: &BTreeMap<String, usize>) {
    if let ValueType::Tensor { dtype, shape: Some(dims) } = fact.value_type()
        && fact.value().is_none()
    {
        let fixed = |dim: &Dim| {
            dim.name().and_then(|name| sizes.get(name)).map_or(dim.clone(), |&size| Dim::of(size))
        };
        *fact = Fact::tensor(*dtype, dims.iter().map(fixed));
    }
}
