//! Turns the needed steps of a flow into IR graphs.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use inferry_ir::{Attr, Fact, Graph, Node, Output, Program, ValueId};
use inferry_tensor::Memory;

use super::body::{origin, tensor_name};
use super::constants::Constants;
use super::flow::{Flow, FlowNode, Kind, Port, Region, Traced};
use super::live::Live;
use super::schema::Schemas;
use super::{FRAMEWORK, attribute};
use crate::error::unsupported;
use crate::rules::{Interpreter, SourceNode};
use crate::{ImportError, Importer, Result};

/// The program whose one graph has the name `key`. A SavedModel's other files are in `folder`.
pub(super) fn program(
    importer: &Importer,
    model: &Traced,
    key: &str,
    folder: Option<&Path>,
) -> Result<Program> {
    let (rules, memory) = (importer.rules(), importer.memory());
    let mut emitter = Emitter {
        flow: &model.flow,
        keeps_names: model.names.is_some(),
        live: &Live::of(model, rules, memory)?,
        memory,
        schemas: Schemas::new(rules),
        constants: Constants::new(&model.flow, memory, folder),
        interpreter: Interpreter::new(rules, FRAMEWORK, memory),
    };
    let mut serving = emitter.serving(model)?;
    let captures = std::mem::take(&mut serving.captures);
    let mut graph = serving.close(&captures);

    let mut init = Scope::default();
    emitter.steps(&mut init, &model.loading)?;
    for (position, &port) in captures.iter().enumerate() {
        let name = format!("{}#{position}", emitter.name(port));
        let value = emitter.value(&mut init, port)?;
        init.graph.add_output(&name, value);
        let input = graph.inputs[model.inputs.len() + position];
        graph[input].name = name.into();
    }
    let init = (!captures.is_empty()).then_some(init.graph);
    Ok(Program { graphs: [(key.into(), graph)].into(), init, ..Program::default() })
}

struct Emitter<'m> {
    flow: &'m Flow<'m>,
    /// Outputs are chosen later, so a needed node keeps even the results that nothing reads.
    keeps_names: bool,
    live: &'m Live,
    memory: &'m Memory,
    schemas: Schemas<'m>,
    constants: Constants<'m>,
    interpreter: Interpreter<'m>,
}

/// A graph under construction.
#[derive(Default)]
struct Scope {
    graph: Graph,
    values: HashMap<Port, ValueId>,
    /// The values from outside that it reads.
    captures: Vec<Port>,
}

impl Scope {
    fn define(&mut self, port: Port, name: &str) -> ValueId {
        let id = self.graph.add_value(name);
        self.values.insert(port, id);
        id
    }

    /// Ends the inputs with `captures`, which include its own.
    fn close(mut self, captures: &[Port]) -> Graph {
        for port in captures {
            let id = self.values.get(port).copied().unwrap_or_else(|| self.graph.add_value(""));
            self.graph.inputs.push(id);
        }
        Graph { captures: captures.len(), ..self.graph }
    }
}

impl<'m> Emitter<'m> {
    fn serving(&mut self, model: &Traced) -> Result<Scope> {
        let mut scope = Scope::default();
        for input in &model.inputs {
            let id = scope.graph.add_input(&input.name, input.declared.clone());
            scope.values.insert(input.port, id);
            if let Some(default) = input.default {
                scope.graph[id].default = self.constants.get(default)?.map(Into::into);
            }
        }
        self.steps(&mut scope, &model.serving)?;
        for output in &model.outputs {
            let value = self.value(&mut scope, output.port)?;
            let (name, declared) = (output.name.as_str().into(), output.declared.clone());
            scope.graph.outputs.push(Output { name, value, declared });
        }
        if let Some(names) = &model.names {
            self.keep_names(&mut scope, names);
        }
        Ok(scope)
    }

    /// Inlining leaves a call's result under the name of a node inside the function, and such a
    /// name may be that of another node of the main graph.
    fn keep_names(&self, scope: &mut Scope, names: &BTreeMap<String, Port>) {
        let Scope { graph, values, captures } = scope;
        let mut is_rightful = vec![false; graph.values.len()];
        graph.inputs.iter().for_each(|id| is_rightful[id.index()] = true);
        let mut aliases = Vec::new();
        for (name, &port) in names {
            let port = self.flow.source(port);
            match values.get(&port) {
                Some(&id) if *graph[id].name == **name && !captures.contains(&port) => {
                    is_rightful[id.index()] = true;
                }
                Some(&id) => aliases.push((name, id)),
                None => {}
            }
        }
        for id in graph.value_ids().filter(|id| !is_rightful[id.index()]) {
            graph[id].name = format!("{}#{}", graph[id].name, id.index()).into();
        }
        for (name, id) in aliases {
            let alias = graph.add_value(name);
            graph.nodes.push(Node::new("Identity", [id], [alias]));
        }
    }

    fn name(&self, port: Port) -> String {
        tensor_name(&self.flow[port].node.name, port.output)
    }

    /// Each graph has its own constants, so that rules can read them. The rest is captured.
    fn value(&mut self, scope: &mut Scope, port: Port) -> Result<ValueId> {
        let port = self.flow.source(port);
        if let Some(&id) = scope.values.get(&port) {
            return Ok(id);
        }
        let id = scope.define(port, &self.name(port));
        match self.constants.get(port)? {
            Some(tensor) => scope.graph[id].fact = Fact::constant(tensor),
            None => scope.captures.push(port),
        }
        Ok(id)
    }

    fn values(&mut self, scope: &mut Scope, ports: &[Port]) -> Result<Vec<Option<ValueId>>> {
        ports.iter().map(|&port| self.value(scope, port).map(Some)).collect()
    }

    fn steps(&mut self, scope: &mut Scope, steps: &[usize]) -> Result<()> {
        let Emitter { flow, live, .. } = *self;
        for &index in steps.iter().filter(|&&index| !live.outputs(index).is_empty()) {
            let step = &flow.steps[index];
            let needed: Vec<usize> = live.outputs(index).iter().copied().collect();
            let node = match &step.kind {
                Kind::Rule => {
                    self.by_rule(scope, index, &needed)?;
                    continue;
                }
                Kind::Ir { op, attrs, omitted } => {
                    let inputs = [vec![None; *omitted], self.values(scope, &step.inputs)?].concat();
                    Ok(Node { attrs: attrs.clone(), ..new_node(op, inputs) })
                }
                Kind::Branch(arms) => self.branch(scope, step, arms, &needed),
                Kind::Loop { state, cond, body } => {
                    self.repeat(scope, *state, [cond, body], &needed)
                }
                Kind::Input | Kind::Constant(_) | Kind::State | Kind::Fault(_) => continue,
            };
            let origin = Arc::new(origin(step.node));
            let node = node.map_err(|error| error.at(origin.clone()))?;
            let ports = needed.iter().map(|&output| Port { step: index, output });
            let outputs = ports.map(|port| Some(scope.define(port, &self.name(port)))).collect();
            scope.graph.nodes.push(Node { outputs, origin: Some(origin), ..node });
        }
        Ok(())
    }

    fn by_rule(&mut self, scope: &mut Scope, step: usize, needed: &[usize]) -> Result<()> {
        let FlowNode { node, ref inputs, .. } = self.flow.steps[step];
        let at_node = |error: ImportError| error.at(origin(node));
        let count = self.schemas.output_count(node).map_err(at_node)?.unwrap_or(0);
        let mut names = vec![None; needed.last().map_or(count, |last| count.max(last + 1))];
        let spare = if self.keeps_names { 0..count } else { 0..0 };
        for output in needed.iter().copied().chain(spare.clone()) {
            names[output] = Some(tensor_name(&node.name, output));
        }
        let signature = self.schemas.get(&node.op);
        let source = SourceNode {
            name: &node.name,
            op: &node.op,
            inputs: self.values(scope, inputs)?,
            attrs: attribute::all(node, signature.as_deref(), self.memory).map_err(at_node)?,
            outputs: names.iter().map(Option::as_deref).collect(),
            ..SourceNode::default()
        };
        let results = self.interpreter.add_node(&mut scope.graph, &source)?;
        for &output in needed {
            let dropped = || at_node(unsupported!("its output {output} is not supported"));
            scope.values.insert(Port { step, output }, results[output].ok_or_else(dropped)?);
        }
        scope
            .values
            .extend(spare.filter_map(|output| Some((Port { step, output }, results[output]?))));
        Ok(())
    }

    fn branch(
        &mut self,
        scope: &mut Scope,
        step: &FlowNode,
        arms: &[Region],
        needed: &[usize],
    ) -> Result<Node> {
        let arms: Vec<_> = arms.iter().map(|arm| (arm, needed)).collect();
        let (graphs, captures) = self.subgraphs(&arms, &[])?;
        let inputs = self.values(scope, &[&step.inputs[..], &captures].concat())?;
        if step.node.op.ends_with("Case") {
            return Ok(new_node("Case", inputs).with("branches", Attr::Graphs(graphs)));
        }
        let attrs =
            ["then_branch", "else_branch"].into_iter().zip(graphs.into_iter().map(Attr::Graph));
        Ok(Node { attrs: attrs.collect(), ..new_node("If", inputs) }.with("truthy", true))
    }

    fn repeat(
        &mut self,
        scope: &mut Scope,
        state: usize,
        [cond, body]: [&Region; 2],
        needed: &[usize],
    ) -> Result<Node> {
        let parameters: Vec<_> =
            needed.iter().map(|&output| Port { step: state, output }).collect();
        let (graphs, captures) = self.subgraphs(&[(cond, &[0]), (body, needed)], &parameters)?;
        let initial = needed.iter().map(|&position| self.flow.steps[state].inputs[position]);
        let inputs = self.values(scope, &initial.chain(captures).collect::<Vec<_>>())?;
        let attrs = ["cond", "body"].into_iter().zip(graphs.into_iter().map(Attr::Graph));
        Ok(Node { attrs: attrs.collect(), ..new_node("While", inputs) })
    }

    /// The graphs of one node, each with some of its region's results, and what they all capture.
    fn subgraphs(
        &mut self,
        regions: &[(&Region, &[usize])],
        parameters: &[Port],
    ) -> Result<(Vec<Graph>, Vec<Port>)> {
        let (mut scopes, mut captures) = (Vec::new(), Vec::new());
        for &(region, needed) in regions {
            let mut scope = Scope::default();
            for &port in parameters {
                let id = scope.define(port, &self.name(port));
                scope.graph.inputs.push(id);
            }
            self.steps(&mut scope, &region.steps)?;
            for &position in needed {
                let value = self.value(&mut scope, region.results[position])?;
                scope.graph.add_output(&position.to_string(), value);
            }
            captures.append(&mut scope.captures);
            scopes.push(scope);
        }
        captures.sort_unstable_by_key(|port| (port.step, port.output));
        captures.dedup();
        let close = |scope: Scope| {
            let mut graph = scope.close(&captures);
            // Nodes of different functions may share a name, which inputs must not.
            for (position, id) in graph.inputs.clone().into_iter().enumerate() {
                graph[id].name = format!("{}#{position}", graph[id].name).into();
            }
            graph
        };
        Ok((scopes.into_iter().map(close).collect(), captures))
    }
}

fn new_node(op: &str, inputs: Vec<Option<ValueId>>) -> Node {
    Node::new(op, inputs, Vec::<ValueId>::new())
}
