//! Moves the nodes of each branch and loop into functions.
//!
//! Each Switch, Merge, Enter and Exit stays as an Identity, so names and control edges keep their
//! meaning. The names made here contain a space, which TensorFlow's cannot.

use std::collections::{BTreeSet, HashSet};

use inferry_ir::MAX_NESTING;
use inferry_proto::tensorflow::attr_value::Value;
use inferry_proto::tensorflow::{FunctionDef, NameAttrList, NodeDef, OpDef};

use super::flow::{Edge, Flow, Node, Role};
use super::guards::{Conditional, Guard, Guards};
use super::proto;
use crate::Result;
use crate::error::unsupported;

/// A node is written once for each function that needs it, which is nearly always one or two.
const MOST_COPIES: usize = 64;

/// The new and changed nodes of the main graph, and the functions that they call.
pub(super) fn main_graph(flow: &Flow, guards: &Guards) -> Result<(Vec<NodeDef>, Vec<FunctionDef>)> {
    let budget = flow.nodes.len().saturating_mul(MOST_COPIES);
    let mut emitter = Emitter { flow, guards, functions: Vec::new(), budget };
    let mut main =
        Body { pending: flow.roots.iter().map(|root| root.node).collect(), ..Body::default() };
    emitter.complete(&mut main)?;
    Ok((main.nodes, emitter.functions))
}

/// The main graph or a function, while it is written.
#[derive(Default)]
struct Body {
    /// What the nodes that belong here lie in. All belong in the main graph.
    guard: Option<Guard>,
    depth: usize,
    nodes: Vec<NodeDef>,
    pending: Vec<usize>,
    written: HashSet<usize>,
    /// The names of the If, Case and While nodes that are already here.
    raised: HashSet<String>,
    results: Vec<String>,
    control_results: Vec<String>,
    captures: BTreeSet<Edge>,
    /// Nodes outside that must run first.
    outer_controls: BTreeSet<usize>,
}

impl Body {
    fn nested(&self, guard: Guard) -> Result<Body> {
        if self.depth >= MAX_NESTING {
            return Err(unsupported!("branches and loops are nested more than {MAX_NESTING} deep"));
        }
        Ok(Body { guard: Some(guard), depth: self.depth + 1, ..Body::default() })
    }
}

struct Emitter<'a> {
    flow: &'a Flow<'a>,
    guards: &'a Guards<'a>,
    functions: Vec<FunctionDef>,
    budget: usize,
}

fn state_name(position: usize) -> String {
    format!("state {position}")
}

fn capture_name(edge: Edge) -> String {
    format!("capture {}.{}", edge.node, edge.port)
}

impl Emitter<'_> {
    fn is_inside(&self, body: &Body, node: usize) -> bool {
        body.guard.is_none_or(|guard| self.guards.branch_of(node, guard).is_some())
    }

    /// The name under which `body` reads a value.
    fn read(&self, body: &mut Body, mut edge: Edge) -> String {
        if matches!(self.flow.nodes[edge.node].role, Role::Switch(_) | Role::LoopSwitch) {
            edge.port = 0;
        }
        if self.is_inside(body, edge.node) {
            body.pending.push(edge.node);
            format!("{}:{}", self.flow.name(edge.node), edge.port)
        } else {
            body.captures.insert(edge);
            capture_name(edge)
        }
    }

    /// The name of a node that must run, unless it runs before all of `body` does.
    fn require(&self, body: &mut Body, node: usize) -> Option<String> {
        if self.is_inside(body, node) {
            body.pending.push(node);
            Some(self.flow.name(node).into())
        } else {
            body.outer_controls.insert(node);
            None
        }
    }

    fn inputs(&self, body: &mut Body, data: &[Edge], controls: &[usize]) -> Vec<String> {
        let mut inputs: Vec<_> = data.iter().map(|&edge| self.read(body, edge)).collect();
        let controls = controls.iter().filter_map(|&node| self.require(body, node));
        inputs.extend(controls.map(|name| format!("^{name}")));
        inputs
    }

    /// Writes every node that `body` needs. It recurses only into nested branches and loops.
    fn complete(&mut self, body: &mut Body) -> Result<()> {
        while let Some(node) = body.pending.pop() {
            if body.written.insert(node) {
                self.budget = self.budget.checked_sub(1).ok_or_else(|| {
                    unsupported!("the graph's branches share too many nodes to be separated")
                })?;
                let def = self.rewrite(body, node)?;
                body.nodes.push(def);
            }
        }
        Ok(())
    }

    fn rewrite(&mut self, body: &mut Body, node: usize) -> Result<NodeDef> {
        let Node { def, role, inputs, controls } = &self.flow.nodes[node];
        let input = match *role {
            Role::Plain => {
                return Ok(NodeDef {
                    input: self.inputs(body, inputs, controls),
                    ..(*def).clone()
                });
            }
            Role::Merge => return self.merge(body, node),
            Role::Exit(frame, position) => {
                vec![format!("{}:{position}", self.repeat(body, frame)?)]
            }
            Role::State(position) => {
                [vec![state_name(position)], self.inputs(body, &[], controls)].concat()
            }
            // The predicate may be the one that waits for an assertion.
            Role::Switch(_) => {
                self.inputs(body, &inputs[..1], &[&controls[..], &[inputs[1].node]].concat())
            }
            _ => self.inputs(body, &inputs[..1], controls),
        };
        // Identity reads a variable, where IdentityN passes the reference on.
        let op = if def.op.starts_with("Ref") { "IdentityN" } else { "Identity" };
        Ok(proto::node(&def.name, op, input, []))
    }

    /// The results that a Merge needs: its value and, if it is read, its `value_index`.
    fn width(&self, merge: usize) -> usize {
        1 + usize::from(self.flow.second_output_read.contains(&merge))
    }

    fn merge(&mut self, body: &mut Body, merge: usize) -> Result<NodeDef> {
        let conditional = &self.guards.conditionals[self.guards.conditional_of[&merge]];
        let name = format!("{} conditional", self.flow.name(conditional.merges[0]));
        if body.raised.insert(name.clone()) {
            let node = self.conditional(body, &name, conditional)?;
            body.nodes.push(node);
        }
        let earlier = conditional.merges.iter().take_while(|&&other| other != merge);
        let first: usize = earlier.map(|&other| self.width(other)).sum();
        let inputs = (first..first + self.width(merge)).map(|port| format!("{name}:{port}"));
        Ok(proto::node(self.flow.name(merge), "IdentityN", inputs.collect(), []))
    }

    fn conditional(&mut self, body: &mut Body, name: &str, found: &Conditional) -> Result<NodeDef> {
        let Conditional { selector, merges } = found;
        let mut branches = Vec::new();
        for branch in 0..selector.branches {
            branches.push(self.branch(body, merges, Guard::Branch(*selector), branch)?);
        }
        let (captures, controls) = needs(&branches);
        let define = |branch| self.define(name, branch, 0, &captures);
        let functions: Vec<_> = branches.into_iter().map(define).collect();
        let inputs = self.inputs(body, &[&[selector.value], &captures[..]].concat(), &controls);
        Ok(if selector.is_index {
            proto::node(name, "Case", inputs, [("branches", proto::functions(functions))])
        } else {
            let functions = functions.into_iter().map(Value::Func);
            proto::node(
                name,
                "If",
                inputs,
                ["else_branch", "then_branch"].into_iter().zip(functions),
            )
        })
    }

    fn branch(
        &mut self,
        outer: &Body,
        merges: &[usize],
        guard: Guard,
        branch: usize,
    ) -> Result<Body> {
        let mut body = outer.nested(guard)?;
        for &merge in merges {
            let Node { inputs, controls, .. } = &self.flow.nodes[merge];
            for (index, &edge) in (0..).zip(inputs) {
                if self.guards.of_edge(edge).get(&guard) != Some(&branch) {
                    continue;
                }
                let value = self.read(&mut body, edge);
                body.results.push(value);
                if self.width(merge) > 1 {
                    let name = format!("{} index", self.flow.name(merge));
                    body.nodes.push(proto::int32_constant(&name, index));
                    body.results.push(format!("{name}:0"));
                }
            }
            // A Merge does not need the control inputs of a branch that is not taken.
            for &node in controls {
                if self.guards.branch_of(node, guard).is_none_or(|other| other == branch) {
                    let name = self.require(&mut body, node);
                    body.control_results.extend(name);
                }
            }
        }
        self.complete(&mut body)?;
        Ok(body)
    }

    /// The name of the While node for a loop. What it captures is state that never changes.
    fn repeat(&mut self, outer: &mut Body, frame: usize) -> Result<String> {
        let flow = self.flow;
        let found = &flow.loops[frame];
        let name = format!("{} loop", flow.name(found.exits[0]));
        if !outer.raised.insert(name.clone()) {
            return Ok(name);
        }
        let first = |node| Edge { node, port: 0 };
        let guard = Guard::Loop(frame);
        let (mut cond, mut body) = (outer.nested(guard)?, outer.nested(guard)?);
        cond.results = self.inputs(&mut cond, found.condition.map(first).as_slice(), &[]);
        for &node in found.exits.iter().flat_map(|&exit| &flow.nodes[exit].controls) {
            let name = self.require(&mut cond, node);
            cond.control_results.extend(name);
        }
        let next: Vec<_> = found.state.iter().map(|&(_, next)| first(next)).collect();
        body.results = self.inputs(&mut body, &next, &[]);
        self.complete(&mut cond)?;
        self.complete(&mut body)?;

        let (captures, controls) = needs([&cond, &body]);
        body.results.extend(captures.iter().copied().map(capture_name));
        let [cond, body] = [cond, body].map(|one| self.define(&name, one, next.len(), &captures));
        let initial = found.state.iter().map(|&(enter, _)| first(enter));
        let inputs = self.inputs(outer, &Vec::from_iter(initial.chain(captures)), &controls);
        let attrs = [("cond", Value::Func(cond)), ("body", Value::Func(body))];
        outer.nodes.push(proto::node(&name, "While", inputs, attrs));
        Ok(name)
    }

    /// Adds `body` to the library, as a function of so many values of state and then of `captures`.
    fn define(&mut self, owner: &str, body: Body, state: usize, captures: &[Edge]) -> NameAttrList {
        let name = format!("{owner} {}", self.functions.len());
        let arguments =
            (0..state).map(state_name).chain(captures.iter().copied().map(capture_name));
        let result = |position| proto::argument(format!("result {position}"));
        let output_arg: Vec<_> = (0..body.results.len()).map(result).collect();
        let control_output = BTreeSet::from_iter(body.control_results);
        self.functions.push(FunctionDef {
            node_def: body.nodes,
            ret: output_arg.iter().map(|arg| arg.name.clone()).zip(body.results).collect(),
            control_ret: control_output.iter().map(|name| (name.clone(), name.clone())).collect(),
            signature: Some(OpDef {
                name: name.clone(),
                input_arg: arguments.map(proto::argument).collect(),
                output_arg,
                control_output: control_output.into_iter().collect(),
                ..OpDef::default()
            }),
            ..FunctionDef::default()
        });
        proto::function(name)
    }
}

/// The outer values that any of `bodies` reads, and the outer nodes that any waits for.
fn needs<'a>(bodies: impl IntoIterator<Item = &'a Body>) -> (Vec<Edge>, Vec<usize>) {
    let (mut captures, mut controls) = (BTreeSet::<Edge>::new(), BTreeSet::<usize>::new());
    for body in bodies {
        captures.extend(&body.captures);
        controls.extend(&body.outer_controls);
    }
    (captures.into_iter().collect(), controls.into_iter().collect())
}
