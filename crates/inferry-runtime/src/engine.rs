//! What graphs are prepared with.

use std::borrow::Cow;

use inferry_ir::{ErrorKind, Fact, Graph, Value};
use inferry_ops::{Context, Registry};
use inferry_tensor::Exemption;

use crate::optimize::{Assume, Optimizer};
use crate::{Error, Executable, Port, Result, RunOptions};

/// The ops, threads and memory that graphs are prepared and run with.
#[derive(Clone)]
pub struct Engine {
    /// The ops that graphs may use.
    pub registry: Cow<'static, Registry>,
    /// The threads and the memory.
    pub context: Context,
    /// Whether to fold constants, simplify and fuse. Dead code is removed either way.
    pub optimize: bool,
}

impl Default for Engine {
    /// The built-in ops on the caller's thread, with optimisation.
    fn default() -> Engine {
        Engine {
            registry: Cow::Borrowed(Registry::builtin()),
            context: Context::default(),
            optimize: true,
        }
    }
}

impl Engine {
    /// Checks, optimises and plans a graph that captures nothing.
    pub fn prepare(&self, graph: Graph) -> Result<Executable> {
        Executable::new(self.clone(), graph)
    }

    /// Folds and packs a graph's weights ahead of [`prepare`](Self::prepare), so that the executables
    /// made from its clones share them. Keep the result for as long as those.
    pub fn share_weights(&self, graph: &mut Graph) -> Result<Exemption> {
        let (optimizer, ports) = (Optimizer::new(self, graph), Port::inputs_of(graph));
        if self.optimize {
            let declared =
                Vec::from_iter(graph.inputs.iter().map(|&id| (id, graph[id].fact.clone())));
            optimizer.rewrite(graph, &ports, Assume::Nothing)?;
            declared.into_iter().for_each(|(id, fact)| graph[id].fact = fact);
        }
        Ok(optimizer.finish())
    }

    /// Runs a program's init graph, and makes constants of the results that `graph` captures.
    pub fn initialize(&self, graph: &mut Graph, mut init: Graph) -> Result<()> {
        let captured = graph.inputs.split_off(graph.parameters().len());
        graph.captures = 0;
        let outputs = captured.iter().map(|&id| {
            let name = &graph[id].name;
            init.outputs.iter().find(|output| output.name == *name).cloned().ok_or_else(|| {
                Error::new(
                    ErrorKind::InvalidModel,
                    format!("the init graph does not compute {name:?}"),
                )
            })
        });
        init.outputs = outputs.collect::<Result<_>>()?;
        let once = Engine { optimize: false, ..self.clone() }.prepare(init)?;
        let values = once.run(Vec::<(&str, Value)>::new(), &RunOptions::default())?;
        captured
            .into_iter()
            .zip(values)
            .for_each(|(id, value)| graph[id].fact = Fact::constant(value));
        Ok(())
    }
}
