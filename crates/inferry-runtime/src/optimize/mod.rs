//! The optimiser: sweeps of local rewrites over a graph.

mod accuracy;
mod chains;
mod editor;
mod fold;
mod fuse;
mod inline;
mod layout;
mod merge;
mod order;
mod pattern;
mod pointwise;
pub(crate) mod rows;
mod siblings;
mod simplify;
mod subgraphs;
mod tokens;

use inferry_ir::{Dim, Fact, Graph, ValueType};

use crate::prune::prune;
use crate::{Engine, Port, Result};
pub(crate) use accuracy::improve;
use editor::Editor;

/// What the optimiser may take for granted of the dimensions that a model's inputs leave open.
#[derive(Clone, Copy)]
pub(crate) enum Assume {
    Nothing,
    /// Those of one name agree, and none is 0.
    RegularSizes,
}

impl Assume {
    /// Whether any dimension is open.
    pub(crate) fn can_help(inputs: &[Port]) -> bool {
        inputs.iter().any(|port| match &port.value_type {
            ValueType::Tensor { shape: Some(dims), .. } => {
                dims.iter().any(|dim| dim.value().is_none())
            }
            _ => false,
        })
    }

    fn fact(self, declared: &ValueType) -> Fact {
        let ValueType::Tensor { dtype, shape: Some(dims) } = declared else {
            return declared.without_shapes().into();
        };
        let dims = dims.iter().map(|dim| match (dim.size(), self, dim.name()) {
            (Some(_), ..) => dim.clone(),
            (_, Assume::Nothing, _) => Dim::unknown(),
            (_, Assume::RegularSizes, Some(name)) => Dim::named_at_least(name, 1),
            (_, Assume::RegularSizes, None) => Dim::unknown_at_least(1),
        });
        Fact::tensor(*dtype, dims)
    }
}

/// Optimises a model's graph, whose inputs are declared as `inputs`.
pub(crate) fn optimize(
    graph: &mut Graph,
    inputs: &[Port],
    assume: Assume,
    engine: &Engine,
) -> Result<()> {
    for (id, port) in graph.inputs.clone().into_iter().zip(inputs) {
        graph[id].fact = assume.fact(&port.value_type);
    }
    sweep_all(graph, engine)
}

/// The passes over a whole graph, after which the sweeps would no longer recognise it.
pub(crate) fn finish(graph: &mut Graph, engine: &Engine) {
    tokens::skip_unread(graph, &engine.registry);
    siblings::group(graph);
    prune(graph);
    chains::group(graph, &engine.registry);
}

/// Fusion has a sweep of its own, because a value seems to have other readers until the shape
/// arithmetic on it is gone.
fn sweep_all(graph: &mut Graph, engine: &Engine) -> Result<()> {
    prune(graph);
    Editor::new(graph, engine).infer_and_rewrite(simplify::RULES)?;
    prune(graph);
    Editor::new(graph, engine).expand_and_rewrite(layout::through_split, layout::RULES)?;
    prune(graph);
    Editor::new(graph, engine).rewrite(fuse::RULES)?;
    Editor::new(graph, engine).rewrite(fuse::separable::RULES)?;
    Editor::new(graph, engine).substitute(fuse::pack_recurrent)?;
    Editor::new(graph, engine).substitute(fuse::transform_filters)?;
    prune(graph);
    Ok(())
}
