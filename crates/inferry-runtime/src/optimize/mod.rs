//! The optimiser: sweeps of local rewrites over a graph.

mod chains;
mod editor;
mod fold;
mod fuse;
mod inline;
mod layout;
mod merge;
pub(crate) mod pattern;
pub(crate) mod rows;
mod scores;
mod siblings;
mod simplify;
pub(crate) mod subgraphs;
mod tied;
mod tokens;

use inferry_ir::{Dim, Fact, Graph, ValueType};
use inferry_ops::{Context, Registry};
use inferry_tensor::Exemption;

use crate::prune::prune;
use crate::{Engine, Port, Result};
use editor::Editor;
use fold::Growth;
pub(crate) use fuse::{ATTENTION_BAND, ATTENTION_PERMS};
pub(crate) use scores::score_bound;
pub(crate) use tokens::picked_positions;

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

/// What the passes over one model share.
pub(crate) struct Optimizer<'a> {
    registry: &'a Registry,
    context: &'a Context,
    growth: Growth<'a>,
}

impl<'a> Optimizer<'a> {
    pub(crate) fn new(
        Engine { registry, context, .. }: &'a Engine,
        graph: &Graph,
    ) -> Optimizer<'a> {
        Optimizer { registry, context, growth: Growth::new(&context.memory, graph.weight_bytes()) }
    }

    /// Optimises a model's graph, whose inputs are declared as `inputs`.
    pub(crate) fn rewrite(&self, graph: &mut Graph, inputs: &[Port], assume: Assume) -> Result<()> {
        for (id, port) in graph.inputs.clone().into_iter().zip(inputs) {
            graph[id].fact = assume.fact(&port.value_type);
        }
        self.sweep_all(graph)
    }

    /// The passes over a whole graph, after which the sweeps would no longer recognise it.
    pub(crate) fn restructure(&self, graph: &mut Graph) {
        tokens::skip_unread(graph, self.registry);
        tied::share(graph, self.registry, self.context);
        siblings::group(graph);
        prune(graph);
        chains::group(graph, self.registry);
    }

    /// The memory that the passes have added. Keep it as long as the graphs.
    pub(crate) fn finish(self) -> Exemption {
        self.growth.finish()
    }

    /// Fusion has a sweep of its own, because a value seems to have other readers until the shape
    /// arithmetic on it is gone.
    fn sweep_all(&self, graph: &mut Graph) -> Result<()> {
        prune(graph);
        tied::pack_in_place(graph, self.registry, self.context)?;
        simplify::sweep(graph, self)?;
        prune(graph);
        Editor::new(graph, self).expand_and_rewrite(layout::through_split, layout::RULES)?;
        prune(graph);
        Editor::new(graph, self).rewrite(fuse::RULES)?;
        Editor::new(graph, self).rewrite(fuse::separable::RULES)?;
        Editor::new(graph, self).substitute(fuse::pack_recurrent)?;
        Editor::new(graph, self).substitute(fuse::transform_filters)?;
        prune(graph);
        Ok(())
    }
}
