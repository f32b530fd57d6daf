//! A graph that is ready to run.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use inferry_ir::{ErrorKind, Graph, Value, ValueType};
use inferry_ops::Context;

use crate::annotate::annotate;
use crate::boundary::{Inputs, Sizes};
use crate::executor::Executor;
use crate::optimize::{Assume, finish, improve, optimize, rows};
use crate::plan::Plan;
use crate::prune::prune;
use crate::{Engine, Port, Result, RunError, RunOptions};

/// A checked, optimised and planned graph. Any number of threads may run it at once.
///
/// Its usual plan takes it that input dimensions of one name agree and that none is 0, which is
/// what makes most shapes provable. Other inputs get a plan that assumes nothing. The two share
/// their weights.
pub struct Executable {
    engine: Engine,
    inputs: Inputs,
    outputs: Vec<Port>,
    graph: Graph,
    plan: Plan,
    fallback: Option<Fallback>,
    has_independent_rows: bool,
}

/// The graph for any input sizes. Most programs never need its plan.
struct Fallback {
    graph: Graph,
    plan: OnceLock<Result<Plan>>,
}

impl Executable {
    pub(crate) fn new(engine: Engine, mut graph: Graph) -> Result<Executable> {
        improve(&mut graph, &engine)?;
        let read = prune(&mut graph);
        let (inputs, mut outputs) = (Inputs::new(&graph, &read)?, Port::outputs_of(&graph));
        let (mut fallback, mut has_independent_rows) = (None, false);
        if engine.optimize {
            optimize(&mut graph, &inputs.ports, Assume::Nothing, &engine)?;
            if Assume::can_help(&inputs.ports) {
                let mut general = graph.clone();
                finish(&mut general, &engine);
                fallback = Some(Fallback { graph: general, plan: OnceLock::new() });
                optimize(&mut graph, &inputs.ports, Assume::RegularSizes, &engine)?;
                has_independent_rows = rows::are_independent(&graph, &engine.registry);
            }
            finish(&mut graph, &engine);
        }
        for (port, output) in outputs.iter_mut().zip(&graph.outputs) {
            if !matches!(port.value_type, ValueType::Tensor { shape: Some(_), .. })
                && graph[output.value].fact.dtype().is_some()
            {
                port.value_type = graph[output.value].fact.value_type().clone();
            }
        }
        let plan = Plan::new(&graph, &engine.registry)?;
        Ok(Executable { engine, inputs, outputs, graph, plan, fallback, has_independent_rows })
    }

    /// The inputs, in the model's order.
    pub fn inputs(&self) -> &[Port] {
        &self.inputs.ports
    }

    /// The outputs, in the order that a run gives them. Shapes that the model omits are inferred.
    pub fn outputs(&self) -> &[Port] {
        &self.outputs
    }

    /// The threads and memory that runs use.
    pub fn context(&self) -> &Context {
        &self.engine.context
    }

    /// The graph that usually runs, with what was inferred of its values.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// That graph in Graphviz's language, with types and shapes even if it is not optimised.
    pub fn to_dot(&self) -> String {
        let mut graph = self.graph.clone();
        if !self.engine.optimize {
            annotate(&mut graph, &self.engine.registry);
        }
        graph.to_dot()
    }

    /// How many nodes of each op that graph has.
    pub fn op_counts(&self) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        self.graph.for_each_node(&mut |node| *counts.entry(node.op.to_string()).or_default() += 1);
        counts
    }

    /// Whether it is proved that each row of the outputs depends only on that row of the inputs.
    pub fn has_independent_rows(&self) -> bool {
        self.has_independent_rows
    }

    /// Whether some op takes statistics over all the rows of a batch.
    pub fn mixes_rows(&self) -> bool {
        let mut found = false;
        self.graph.for_each_node(&mut |node| {
            found |= match &*node.op {
                "DynamicQuantizeLinear" => true,
                "BatchNormalization" => {
                    node.attrs.get("training_mode").is_some_and(|mode| *mode != false.into())
                }
                _ => false,
            };
        });
        found
    }

    /// Checks the inputs, which are given by name, and computes the outputs.
    pub fn run(
        &self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Value>)>,
        options: &RunOptions,
    ) -> Result<Vec<Value>> {
        let mut values = vec![None; self.inputs.ports.len()];
        for (name, value) in inputs {
            self.inputs.place(name.as_ref(), value.into(), &mut values)?;
        }
        self.run_placed(values, options)
    }

    fn run_placed(
        &self,
        mut values: Vec<Option<Value>>,
        options: &RunOptions,
    ) -> Result<Vec<Value>> {
        self.inputs.complete(&mut values)?;
        let sizes = self.inputs.sizes(&values);
        let plan = match (&sizes, &self.fallback) {
            (Sizes::Regular, _) | (_, None) => &self.plan,
            (_, Some(Fallback { graph, plan })) => plan
                .get_or_init(|| Plan::new(graph, &self.engine.registry))
                .as_ref()
                .map_err(Clone::clone)?,
        };
        let outputs = Executor { context: self.context(), options }.run(plan, values.into_iter());
        outputs.map_err(|error| match sizes {
            Sizes::Disagree(how) if error.kind() == ErrorKind::BadInput => RunError::new(
                ErrorKind::BadInput,
                format!("{how}, and the model cannot run them: {error}"),
            ),
            _ => error,
        })
    }
}
