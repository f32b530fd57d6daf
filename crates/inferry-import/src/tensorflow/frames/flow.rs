//! The nodes that the roots reach, with their edges resolved and their loops recognised.

use std::collections::{HashMap, HashSet};

use inferry_proto::tensorflow::NodeDef;
use inferry_proto::tensorflow::attr_value::Value;

use crate::error::{invalid, unsupported};
use crate::tensorflow::{attribute, body};
use crate::{ImportError, Result};

/// An output of a node.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Edge {
    pub(super) node: usize,
    pub(super) port: usize,
}

/// A node's part in control flow.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Plain,
    /// Sends its input into one of this many branches.
    Switch(usize),
    /// Joins branches.
    Merge,
    /// Sends its input into this loop.
    Enter(usize),
    /// The Merge that holds the state at this position of its loop.
    State(usize),
    /// Sends state into the body or to an Exit.
    LoopSwitch,
    LoopCond,
    NextIteration,
    /// Gives the final state at this position of this loop.
    Exit(usize, usize),
}

pub(super) struct Node<'a> {
    pub(super) def: &'a NodeDef,
    pub(super) role: Role,
    pub(super) inputs: Vec<Edge>,
    pub(super) controls: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Loop {
    /// The Enter and the NextIteration of each value of the state.
    pub(super) state: Vec<(usize, usize)>,
    pub(super) condition: Option<usize>,
    pub(super) enters: Vec<usize>,
    pub(super) exits: Vec<usize>,
}

pub(super) struct Flow<'a> {
    pub(super) nodes: Vec<Node<'a>>,
    pub(super) loops: Vec<Loop>,
    pub(super) roots: Vec<Edge>,
    /// The nodes whose second output is read.
    pub(super) second_output_read: HashSet<usize>,
}

/// The op, without the prefix of its variant for references.
fn base_op(op: &str) -> &str {
    op.strip_prefix("Ref").unwrap_or(op)
}

pub(super) fn is_dataflow_control(op: &str) -> bool {
    matches!(base_op(op), "Switch" | "_SwitchN" | "Merge" | "Enter" | "Exit" | "NextIteration")
}

impl<'a> Flow<'a> {
    pub(super) fn new<'r>(
        defs: &'a [NodeDef],
        roots: impl IntoIterator<Item = &'r str>,
    ) -> Result<Flow<'a>> {
        let mut by_name: HashMap<&str, (&NodeDef, Option<usize>)> =
            defs.iter().map(|def| (&*def.name, (def, None))).collect();
        let mut reach = |name: &str, nodes: &mut Vec<Node<'a>>| {
            let body::Edge { source, index: port, .. } = body::Edge::parse(name);
            let (def, index) = by_name.get_mut(source)?;
            let node = *index.get_or_insert_with(|| {
                nodes.push(Node { def, role: Role::Plain, inputs: vec![], controls: vec![] });
                nodes.len() - 1
            });
            Some(Edge { node, port })
        };
        let mut nodes = Vec::new();
        // Whoever asked for a root that does not exist reports it.
        let roots: Vec<_> = roots.into_iter().filter_map(|name| reach(name, &mut nodes)).collect();
        let mut next = 0;
        while let Some(&Node { def, .. }) = nodes.get(next) {
            for name in &def.input {
                let edge = reach(name, &mut nodes).ok_or_else(|| {
                    invalid!("node {:?} reads {name:?}, which no node defines", def.name)
                })?;
                if name.starts_with('^') {
                    nodes[next].controls.push(edge.node);
                } else {
                    nodes[next].inputs.push(edge);
                }
            }
            next += 1;
        }
        let edges = nodes.iter().flat_map(|node| &node.inputs).chain(&roots);
        let second_output_read = edges.filter(|e| e.port == 1).map(|edge| edge.node).collect();
        let mut flow = Flow { nodes, loops: Vec::new(), roots, second_output_read };
        flow.assign_roles()?;
        Ok(flow)
    }

    pub(super) fn name(&self, node: usize) -> &'a str {
        &self.nodes[node].def.name
    }

    pub(super) fn op(&self, node: usize) -> &'a str {
        base_op(&self.nodes[node].def.op)
    }

    /// The refusal of a use that no If, Case or While can express.
    pub(super) fn unstructured(&self, node: usize, fault: &str) -> ImportError {
        let NodeDef { name, op, .. } = self.nodes[node].def;
        unsupported!(
            "node {name:?} (tensorflow {op}) {fault}; only control flow in the form that tf.cond, \
             tf.switch_case and tf.while_loop give it is supported"
        )
    }

    /// Each pass relies on the roles from the passes before it.
    fn assign_roles(&mut self) -> Result<()> {
        let mut frames = HashMap::new();
        for node in 0..self.nodes.len() {
            self.nodes[node].role = self.local_role(node, &mut frames)?;
        }
        self.loops.resize_with(frames.len(), Loop::default);
        for node in 0..self.nodes.len() {
            match self.nodes[node].role {
                Role::Enter(frame) => self.loops[frame].enters.push(node),
                Role::Merge => self.recognize_state(node)?,
                _ => {}
            }
        }
        for node in 0..self.nodes.len() {
            if self.op(node) == "Exit" {
                self.recognize_exit(node)?;
            }
        }
        (0..self.nodes.len()).try_for_each(|node| self.check_inputs(node))
    }

    fn local_role(&self, node: usize, frames: &mut HashMap<&'a [u8], usize>) -> Result<Role> {
        let Node { def, inputs, .. } = &self.nodes[node];
        Ok(
            match (
                self.op(node),
                &inputs[..],
                attribute::get(def, "num_outs"),
                attribute::get(def, "frame_name"),
            ) {
                ("Switch", [_, by], ..) if self.op(by.node) == "LoopCond" => Role::LoopSwitch,
                ("Switch", [_, _], ..) => Role::Switch(2),
                ("_SwitchN", [_, _], Some(&Value::I(count @ 1..)), _) => {
                    Role::Switch(count as usize)
                }
                ("Merge", [_, ..], ..) => Role::Merge,
                ("Enter", [_], _, Some(Value::S(frame))) => {
                    let count = frames.len();
                    Role::Enter(*frames.entry(frame).or_insert(count))
                }
                ("LoopCond", [_], ..) => Role::LoopCond,
                ("NextIteration", [_], ..) => Role::NextIteration,
                ("Exit", [_], ..) => Role::Plain,
                (op, ..) if is_dataflow_control(op) || op == "LoopCond" => {
                    return Err(invalid!(
                        "node {:?} lacks the arguments that {op} takes",
                        def.name
                    ));
                }
                _ => Role::Plain,
            },
        )
    }

    fn recognize_state(&mut self, merge: usize) -> Result<()> {
        let inputs = &self.nodes[merge].inputs;
        let is_next = |edge: &Edge| self.nodes[edge.node].role == Role::NextIteration;
        let Some(next) = inputs.iter().position(is_next) else { return Ok(()) };
        let enter = (inputs.len() == 2).then(|| inputs[1 - next].node);
        let Some((enter, Role::Enter(frame))) = enter.map(|node| (node, self.nodes[node].role))
        else {
            return Err(self.unstructured(merge, "joins a NextIteration with other than one Enter"));
        };
        let state = &mut self.loops[frame].state;
        state.push((enter, inputs[next].node));
        self.nodes[merge].role = Role::State(state.len() - 1);
        // Without its back edge the graph has no cycles.
        self.nodes[merge].inputs = vec![Edge { node: enter, port: 0 }];
        Ok(())
    }

    fn recognize_exit(&mut self, exit: usize) -> Result<()> {
        let find = || {
            let from = self.nodes[exit].inputs[0];
            let switch = Some(&self.nodes[from.node])
                .filter(|switch| switch.role == Role::LoopSwitch && from.port == 0)?;
            let merge = &self.nodes[switch.inputs[0].node];
            let Role::State(position) = merge.role else { return None };
            let Role::Enter(frame) = self.nodes[merge.inputs[0].node].role else { return None };
            Some((frame, position, switch.inputs[1].node))
        };
        let (frame, position, condition) =
            find().ok_or_else(|| self.unstructured(exit, "does not read a loop's final state"))?;
        if *self.loops[frame].condition.get_or_insert(condition) != condition {
            return Err(self.unstructured(exit, "leaves its loop on a second condition"));
        }
        self.loops[frame].exits.push(exit);
        self.nodes[exit].role = Role::Exit(frame, position);
        Ok(())
    }

    /// Refuses reads of values that exist on only some of a loop's turns.
    fn check_inputs(&self, node: usize) -> Result<()> {
        let Node { role, inputs, .. } = &self.nodes[node];
        let readable = |edge: &Edge| match self.nodes[edge.node].role {
            Role::Enter(_) => {
                let constant = attribute::get(self.nodes[edge.node].def, "is_constant");
                matches!(role, Role::State(_)) != matches!(constant, Some(Value::B(true)))
            }
            Role::LoopSwitch => edge.port == usize::from(!matches!(role, Role::Exit(..))),
            Role::Switch(count) => edge.port < count,
            Role::State(_) => edge.port == 0,
            Role::NextIteration => false,
            _ => true,
        };
        match inputs.iter().find(|edge| !readable(edge)) {
            Some(Edge { node: from, port }) => {
                let fault = format!("cannot read output {port} of {:?}", self.name(*from));
                Err(self.unstructured(node, &fault))
            }
            None => Ok(()),
        }
    }
}
