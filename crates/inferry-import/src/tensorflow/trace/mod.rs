//! Follows a model as TensorFlow would load and run it, and records a [`Flow`].

mod array;
mod budget;
mod control;
mod resource;
mod table;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::mem::take;

use inferry_ir::{Attrs, Fact};
use inferry_proto::tensorflow::attr_value::Value;
use inferry_proto::tensorflow::{FunctionDef, GraphDef, NodeDef};
use inferry_tensor::{Memory, Tensor};

use self::budget::{Budget, Functions};
use self::resource::Resources;
use super::attribute;
use super::body::{Body, Edge, origin, tensor_name};
use super::flow::{Constant, Flow, FlowNode, Kind, Port, Terminal, Traced};
use super::schema::{MAX_OUTPUTS, Schemas};
use crate::error::invalid;
use crate::{ImportError, Importer, Result};

/// What travels along an edge.
#[derive(Clone, Copy, PartialEq)]
enum Item {
    Value(Port),
    /// The handle of a variable or a table.
    Resource(usize),
}

/// The outputs of a node.
enum Results {
    /// Those of a step, of which there are so many.
    FlowNode(usize, usize),
    Items(Vec<Item>),
}

impl From<Port> for Results {
    fn from(port: Port) -> Results {
        Results::Items(vec![Item::Value(port)])
    }
}

/// The names of one call, or of one pass over the main graph.
#[derive(Default)]
struct Frame<'m> {
    /// A function's arguments, or the tensors that are fed.
    given: HashMap<(&'m str, usize), Item>,
    nodes: HashMap<&'m str, (&'m NodeDef, Results)>,
    /// The nodes that may have changed the TensorArray of which a value is the flow.
    writers: HashMap<Port, HashSet<&'m str>>,
}

pub(super) struct Tracer<'m> {
    pub(super) main: Body<'m>,
    functions: Functions<'m>,
    schemas: Schemas<'m>,
    memory: &'m Memory,
    flow: Flow<'m>,
    resources: Resources<'m>,
    feeds: HashMap<(&'m str, usize), Item>,
    inputs: Vec<Terminal>,
    /// The steps at load, once they are all known.
    loading: Vec<usize>,
    /// The steps of the region being traced.
    steps: Vec<usize>,
    /// Results of that region which must be computed though nothing reads them.
    effects: Vec<Port>,
    /// The functions being inlined, outermost first.
    calls: Vec<&'m str>,
    /// How many branches and loops lie around the region.
    depth: usize,
    budget: Budget<'m>,
}

impl<'m> Tracer<'m> {
    pub(super) fn new(importer: &'m Importer, graph: &'m GraphDef) -> Result<Self> {
        let library = graph.library.iter().flat_map(|library| &library.function);
        let named =
            |function: &'m FunctionDef| Some((&*function.signature.as_ref()?.name, function));
        Ok(Tracer {
            main: Body::new(&graph.node)?,
            functions: library.filter_map(named).collect(),
            schemas: Schemas::new(importer.rules()),
            memory: importer.memory(),
            flow: Flow::default(),
            resources: Resources::default(),
            feeds: HashMap::new(),
            inputs: Vec::new(),
            loading: Vec::new(),
            steps: Vec::new(),
            effects: Vec::new(),
            calls: Vec::new(),
            depth: 0,
            budget: Budget::default(),
        })
    }

    /// Makes a constant stand for a tensor of the main graph.
    pub(super) fn feed(&mut self, tensor: &'m str, constant: Constant<'m>) -> Result<()> {
        self.feed_step(tensor, Kind::Constant(constant)).map(drop)
    }

    /// Makes a tensor of the main graph an input of the model.
    pub(super) fn add_input(
        &mut self,
        name: String,
        tensor: &'m str,
        declared: Fact,
        default: Option<Constant<'m>>,
    ) -> Result<()> {
        let port = self.feed_step(tensor, Kind::Input)?;
        let node = self.flow[port].node;
        let default = default.or_else(|| self.default_of(node));
        let default = default.map(|constant| self.add(node, Kind::Constant(constant), &[]));
        self.inputs.push(Terminal { name, port, declared, default });
        Ok(())
    }

    /// The default of a `PlaceholderWithDefault`, if that is a `Const`.
    pub(super) fn default_of(&self, node: &NodeDef) -> Option<Constant<'m>> {
        let input = node.input.first().filter(|_| node.op == "PlaceholderWithDefault")?;
        let source = self.main.get(Edge::parse(input).source).filter(|source| source.op == "Const");
        literal(source?).ok()
    }

    fn feed_step(&mut self, tensor: &'m str, kind: Kind<'m>) -> Result<Port> {
        let Edge { source, index, .. } = Edge::parse(tensor);
        let node = self.main.get(source);
        let node = node.ok_or_else(|| invalid!("the graph has no node {source:?}"))?;
        let port = self.add(node, kind, &[]);
        self.feeds.insert((source, index), Item::Value(port));
        Ok(port)
    }

    /// Runs nodes of the main graph at load, for what they leave in variables and tables.
    pub(super) fn load(&mut self, targets: impl IntoIterator<Item = &'m str>) -> Result<()> {
        self.run_main(&targets.into_iter().map(Edge::control).collect::<Vec<_>>())?;
        self.effects.clear();
        self.loading.append(&mut self.steps);
        Ok(())
    }

    /// Traces one run, which computes these tensors under these names.
    pub(super) fn serve(
        mut self,
        outputs: Vec<(String, &'m str, Fact)>,
        keep_names: bool,
    ) -> Result<Traced<'m>> {
        let loaded = self.resources.begin_serving();
        let roots: Vec<_> = outputs.iter().map(|(_, tensor, _)| Edge::parse(tensor)).collect();
        let frame = self.run_main(&roots)?;
        let effects = take(&mut self.effects);
        let mut terminals = Vec::new();
        for ((name, _, declared), edge) in outputs.into_iter().zip(roots) {
            let port = self.item(&frame, edge).and_then(|item| self.value(item));
            let port = port.map_err(|error| error.within(format_args!("output {name:?}")))?;
            let port = self.after(self.flow[port].node, port, &effects);
            terminals.push(Terminal { name, port, declared, default: None });
        }
        let overwritten = self.resources.overwritten(&loaded);
        let names = keep_names.then(|| frame.tensors());
        let Tracer { flow, loading, steps: serving, inputs, .. } = self;
        Ok(Traced { flow, loading, serving, inputs, outputs: terminals, names, overwritten })
    }

    fn run_main(&mut self, roots: &[Edge<'m>]) -> Result<Frame<'m>> {
        let frame = Frame { given: self.feeds.clone(), ..Frame::default() };
        let order = self.main.order(roots, |edge| frame.given(edge).is_some())?;
        self.run(&order, frame)
    }

    fn run(&mut self, order: &[&'m NodeDef], mut frame: Frame<'m>) -> Result<Frame<'m>> {
        for &node in order {
            let data = node.input.iter().map(|text| Edge::parse(text)).filter(|e| !e.is_control);
            let inputs: Result<Vec<_>> = data.map(|edge| self.item(&frame, edge)).collect();
            let results = inputs.and_then(|inputs| {
                frame.check_flow(node, &inputs)?;
                self.node(node, inputs)
            });
            let results = results.map_err(|error| error.at(origin(node)))?;
            frame.nodes.insert(&node.name, (node, results));
        }
        Ok(frame)
    }

    fn item(&mut self, frame: &Frame<'m>, edge: Edge) -> Result<Item> {
        if let Some(item) = frame.given(edge) {
            return Ok(item);
        }
        let absent = || invalid!("node {:?} has no output {}", edge.source, edge.index);
        let (node, results) = frame.nodes.get(edge.source).ok_or_else(absent)?;
        let output = match (edge.output, self.functions.get(&*node.op)) {
            (None, _) => edge.index,
            (Some(name), None) => self.schemas.position(node, name, edge.index)?,
            (Some(name), Some(function)) => {
                let mut results = function.signature.iter().flat_map(|own| &own.output_arg);
                results.position(|result| result.name == name).ok_or_else(absent)?
            }
        };
        match *results {
            Results::FlowNode(step, count) => {
                (output < count).then_some(Item::Value(Port { step, output }))
            }
            Results::Items(ref items) => items.get(output).copied(),
        }
        .ok_or_else(absent)
    }

    fn node(&mut self, node: &'m NodeDef, inputs: Vec<Item>) -> Result<Results> {
        if let Some(results) = self.resource_op(node, &inputs)? {
            return Ok(results);
        }
        Ok(match (node.op.as_str(), &inputs[..]) {
            (name, _) if self.functions.contains_key(name) => {
                Results::Items(self.call(name, &inputs)?)
            }
            ("PartitionedCall" | "StatefulPartitionedCall", _) => {
                Results::Items(self.call(attribute::functions(node, "f")?[0], &inputs)?)
            }
            ("If" | "StatelessIf" | "Case" | "StatelessCase", &[chooser, ref arguments @ ..]) => {
                Results::Items(self.branch(node, chooser, arguments)?)
            }
            ("While" | "StatelessWhile", _) => Results::Items(self.repeat(node, inputs)?),
            ("Const", []) => self.add(node, Kind::Constant(literal(node)?), &[]).into(),
            ("Placeholder" | "PlaceholderV2", []) => {
                self.fault(node, invalid!("it is needed, but is no input of the signature")).into()
            }
            ("NoOp" | "PrintV2" | "TensorArrayCloseV3", _) => Results::Items(Vec::new()),
            ("IdentityN", _) => Results::Items(inputs),
            ("Print", &[first, ..])
            | (
                "Identity"
                | "RefIdentity"
                | "Snapshot"
                | "StopGradient"
                | "PreventGradient"
                | "GuaranteeConst"
                | "DebugGradientIdentity"
                | "PlaceholderWithDefault",
                &[first],
            ) => Results::Items(vec![self.snapshot(first)]),
            ("Assert", [_, ..]) => {
                let attrs = self.attrs(node, &["summarize"])?;
                let inputs = self.values(&inputs)?;
                let token = self.add(node, Kind::Ir { op: "Assert", attrs, omitted: 0 }, &inputs);
                self.effects.push(token);
                Results::Items(Vec::new())
            }
            _ => self.by_rule(node, &inputs)?,
        })
    }

    fn by_rule(&mut self, node: &'m NodeDef, inputs: &[Item]) -> Result<Results> {
        let inputs = self.values(inputs)?;
        let count = self.schemas.output_count(node)?;
        let port = self.add(node, Kind::Rule, &inputs);
        // An op without results, or of which nothing is known, may be there for its effect.
        if matches!(count, None | Some(0)) || node.op.starts_with("CheckNumerics") {
            self.effects.push(port);
        }
        Ok(Results::FlowNode(port.step, count.unwrap_or(MAX_OUTPUTS)))
    }

    /// The node's attributes of these names, with their defaults.
    fn attrs(&mut self, node: &'m NodeDef, names: &[&str]) -> Result<Attrs> {
        let signature = self.schemas.get(&node.op);
        let stated = attribute::all(node, signature.as_deref(), self.memory)?;
        let find = |&name: &&str| {
            let value = stated.get(name).or_else(|| signature.as_ref()?.default_of(name));
            let value = value.ok_or_else(|| invalid!("its attribute {name:?} is missing"))?;
            Ok((name.to_owned(), value.clone()))
        };
        names.iter().map(find).collect()
    }

    fn values(&mut self, items: &[Item]) -> Result<Vec<Port>> {
        items.iter().map(|&item| self.value(item)).collect()
    }

    /// Adds a step, and returns its first result.
    fn add(&mut self, node: &'m NodeDef, kind: Kind<'m>, inputs: &[Port]) -> Port {
        let is_fixed = matches!(kind, Kind::Constant(_) | Kind::Rule | Kind::Ir { .. });
        let varies = !is_fixed || inputs.iter().any(|&port| self.flow[port].varies);
        let step = self.flow.steps.len();
        self.flow.steps.push(FlowNode { node, kind, inputs: inputs.to_vec(), varies });
        self.steps.push(step);
        Port { step, output: 0 }
    }

    fn constant(&mut self, node: &'m NodeDef, tensor: Tensor) -> Port {
        self.add(node, Kind::Constant(Constant::Literal(tensor)), &[])
    }

    fn fault(&mut self, node: &'m NodeDef, error: ImportError) -> Port {
        self.add(node, Kind::Fault(error), &[])
    }

    /// `value`, once the `effects` have happened.
    fn after(&mut self, node: &'m NodeDef, value: Port, effects: &[Port]) -> Port {
        if effects.is_empty() {
            return value;
        }
        self.add(node, Kind::ir("After"), &[&[value], effects].concat())
    }
}

impl Frame<'_> {
    /// Every result that is a tensor, by name.
    fn tensors(&self) -> BTreeMap<String, Port> {
        let computed = self.nodes.iter().flat_map(|(name, (_, results))| {
            let items = match *results {
                // An op without a signature is given the most outputs that a node may have.
                Results::FlowNode(step, MAX_OUTPUTS) => vec![Item::Value(Port { step, output: 0 })],
                Results::FlowNode(step, count) => {
                    (0..count).map(|output| Item::Value(Port { step, output })).collect()
                }
                Results::Items(ref items) => items.clone(),
            };
            items.into_iter().enumerate().map(|(output, item)| ((*name, output), item))
        });
        let all = computed.chain(self.given.iter().map(|(edge, item)| (*edge, *item)));
        let tensors = all.filter_map(|((name, output), item)| match item {
            Item::Value(port) => Some((tensor_name(name, output), port)),
            Item::Resource(_) => None,
        });
        tensors.collect()
    }

    fn given(&self, edge: Edge) -> Option<Item> {
        self.given.get(&(edge.source, edge.index)).filter(|_| edge.output.is_none()).copied()
    }
}

fn literal(node: &NodeDef) -> Result<Constant<'_>> {
    match attribute::get(node, "value") {
        Some(Value::Tensor(proto)) => Ok(Constant::Proto(proto)),
        _ => Err(invalid!("its attribute \"value\" is not a tensor")),
    }
}
