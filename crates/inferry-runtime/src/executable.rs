//! A graph that is ready to run.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use inferry_ir::{ErrorKind, Graph, Value, ValueType};
use inferry_ops::Context;
use inferry_tensor::{Exemption, Tensor};

use crate::annotate::annotate;
use crate::boundary::{Inputs, Sizes};
use crate::executor::Executor;
use crate::optimize::{Assume, Optimizer, rows};
use crate::padding::PaddingCheck;
use crate::plan::Plan;
use crate::prune::prune;
use crate::{Engine, Port, Result, RunOptions};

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
    padding_check: Option<PaddingCheck>,
    /// The memory that optimising has added.
    _growth: Exemption,
}

/// The graph for any input sizes. Most programs never need its plan.
struct Fallback {
    graph: Graph,
    plan: OnceLock<Result<Plan>>,
}

impl Executable {
    pub(crate) fn new(engine: Engine, mut graph: Graph) -> Result<Executable> {
        let read = prune(&mut graph);
        let (inputs, mut outputs) = (Inputs::new(&graph, &read)?, Port::outputs_of(&graph));
        let (mut fallback, mut has_independent_rows, mut padding_check) = (None, false, None);
        let optimizer = Optimizer::new(&engine, &graph);
        if engine.optimize {
            let (_span, imported) = (tracing::debug_span!("optimize").entered(), graph.nodes.len());
            optimizer.rewrite(&mut graph, &inputs.ports, Assume::Nothing)?;
            if Assume::can_help(&inputs.ports) {
                let mut general = graph.clone();
                optimizer.restructure(&mut general);
                fallback = Some(Fallback { graph: general, plan: OnceLock::new() });
                optimizer.rewrite(&mut graph, &inputs.ports, Assume::RegularSizes)?;
            }
            optimizer.bound_scores(&mut graph);
            if fallback.is_some() {
                has_independent_rows = rows::are_independent(&graph, &engine.registry);
                padding_check = PaddingCheck::new(&graph, &engine.registry);
            }
            optimizer.restructure(&mut graph);
            let (nodes, may_pad) = (graph.nodes.len(), padding_check.is_some());
            tracing::debug!(imported, nodes, has_independent_rows, may_pad, "optimised the graph");
        }
        let _growth = optimizer.finish();
        for (port, output) in outputs.iter_mut().zip(&graph.outputs) {
            if !matches!(
                port.value_type,
                ValueType::Tensor { shape: Some(_), .. } | ValueType::Sparse { .. }
            ) && graph[output.value].fact.dtype().is_some()
            {
                port.value_type = graph[output.value].fact.value_type().clone();
            }
        }
        let plan = Plan::new(&graph, &engine.registry)?;
        Ok(Executable {
            engine,
            inputs,
            outputs,
            graph,
            plan,
            fallback,
            has_independent_rows,
            padding_check,
            _growth,
        })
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

    pub(crate) fn engine(&self) -> &Engine {
        &self.engine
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
            found |= self.engine.registry.get(&node.op).is_ok_and(|op| op.is_mixing_rows(node));
        });
        found
    }

    /// Whether it is proved that each row of these inputs gives what it would give alone, without
    /// its padding. Each input is batch x position x ..., and is padded after the row's length.
    pub fn ignores_padding(&self, inputs: &[(impl AsRef<str>, Tensor)], lengths: &[usize]) -> bool {
        let inputs: Vec<_> = inputs.iter().map(|(name, tensor)| (name.as_ref(), tensor)).collect();
        self.check_padding(&inputs, lengths).is_some()
    }

    fn check_padding(&self, inputs: &[(&str, &Tensor)], lengths: &[usize]) -> Option<()> {
        let (check, padded) = (self.padding_check.as_ref()?, *inputs.first()?.1.shape().get(1)?);
        let fits =
            inputs.iter().all(|(_, tensor)| tensor.shape().starts_with(&[lengths.len(), padded]));
        (fits && lengths.iter().all(|length| (1..=padded).contains(length))).then_some(())?;
        let place = |part: &dyn Fn(&Tensor) -> Option<Tensor>| {
            let mut values = vec![None; self.inputs.ports.len()];
            for (name, tensor) in inputs {
                self.inputs.place(name, part(tensor)?.into(), &mut values).ok()?;
            }
            self.inputs.complete(&mut values).ok()?;
            matches!(self.inputs.sizes(&values), Sizes::Regular).then_some(values)
        };
        let alone = |row: usize| {
            place(&|tensor| {
                let shape = [&[1, lengths[row]], &tensor.shape()[2..]].concat();
                tensor.part(row * (tensor.len() / lengths.len()), shape).ok()
            })
        };
        check.holds(
            self.context(),
            (place(&|tensor| Some(tensor.clone()))?, padded),
            lengths,
            alone,
        )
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
        let _caller = self.context().pool.enter();
        let outputs = Executor { context: self.context(), options }.run(plan, values.into_iter());
        outputs.map_err(|error| match sizes {
            Sizes::Disagree(how) if error.kind() == ErrorKind::BadInput => {
                error.within(format_args!("{how}, and the model cannot run them"))
            }
            _ => error,
        })
    }
}
