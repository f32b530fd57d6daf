//! The branches and loops that each node lies in.
//!
//! A node runs only if all its inputs arrive, so it has the guards of all of them. A Switch or an
//! Enter adds a guard to its outputs, and a Merge or an Exit removes one.

use inferry_ir::topological_order;
use std::collections::{BTreeMap, HashMap};

use inferry_ir::MAX_NESTING;

use super::flow::{Edge, Flow, Node, Role};
use crate::Result;
use crate::error::{invalid, unsupported};

/// What selects among branches: a predicate or an index, and the number of branches.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Selector {
    pub(super) value: Edge,
    pub(super) is_index: bool,
    pub(super) branches: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Guard {
    Branch(Selector),
    Loop(usize),
}

/// Guards, each with the branch that it must take; 0 for a loop.
type Scope = BTreeMap<Guard, usize>;

/// Merges that close the same branches, and so become one node.
pub(super) struct Conditional {
    pub(super) selector: Selector,
    pub(super) merges: Vec<usize>,
}

pub(super) struct Guards<'a> {
    flow: &'a Flow<'a>,
    /// For each node, and after them for each loop as a whole.
    scopes: Vec<Scope>,
    /// The selector of each Switch and Merge.
    selectors: HashMap<usize, Selector>,
    /// For each node, the value that it only passes on through Identity nodes.
    sources: Vec<Option<Edge>>,
    pub(super) conditionals: Vec<Conditional>,
    /// Each Merge's place in `conditionals`.
    pub(super) conditional_of: HashMap<usize, usize>,
}

impl<'a> Guards<'a> {
    pub(super) fn new(flow: &'a Flow<'a>) -> Result<Guards<'a>> {
        let count = flow.nodes.len();
        let mut guards = Guards {
            flow,
            scopes: vec![Scope::new(); count + flow.loops.len()],
            selectors: HashMap::new(),
            sources: vec![None; count],
            conditionals: Vec::new(),
            conditional_of: HashMap::new(),
        };
        for index in order(flow)? {
            guards.scopes[index] = match index.checked_sub(count) {
                Some(frame) => guards.loop_scope(frame)?,
                None => guards.node_scope(index)?,
            };
        }
        guards.group_merges();
        Ok(guards)
    }

    /// The branch of `guard` in which `node` lies, if any.
    pub(super) fn branch_of(&self, node: usize, guard: Guard) -> Option<usize> {
        self.scopes[node].get(&guard).copied()
    }

    /// The guards under which a value exists.
    pub(super) fn of_edge(&self, edge: Edge) -> Scope {
        let mut scope = self.scopes[edge.node].clone();
        scope.extend(match self.flow.nodes[edge.node].role {
            Role::Switch(_) => Some((Guard::Branch(self.selectors[&edge.node]), edge.port)),
            Role::Enter(frame) => Some((Guard::Loop(frame), 0)),
            _ => None,
        });
        scope
    }

    /// The guards that a control edge from `node` passes on. A Switch runs whichever branch it takes.
    fn of_control(&self, node: usize) -> Scope {
        match self.flow.nodes[node].role {
            Role::Switch(_) => self.scopes[node].clone(),
            _ => self.of_edge(Edge { node, port: 0 }),
        }
    }

    fn incoming(&self, node: usize) -> impl Iterator<Item = (usize, Scope)> {
        let Node { inputs, controls, .. } = &self.flow.nodes[node];
        let data = inputs.iter().map(|&edge| (edge.node, self.of_edge(edge)));
        data.chain(controls.iter().map(|&from| (from, self.of_control(from))))
    }

    /// All the guards of `scopes` but the one that `node` closes.
    fn union(
        &self,
        node: usize,
        scopes: impl Iterator<Item = Scope>,
        closed: Option<Guard>,
    ) -> Result<Scope> {
        let mut union = Scope::new();
        for (guard, branch) in scopes.flatten().filter(|(guard, _)| Some(*guard) != closed) {
            if *union.entry(guard).or_insert(branch) != branch {
                return Err(self.flow.unstructured(node, "needs two branches of one condition"));
            }
        }
        if union.len() > MAX_NESTING {
            let name = self.flow.name(node);
            return Err(unsupported!("node {name:?} is nested more than {MAX_NESTING} deep"));
        }
        Ok(union)
    }

    fn loop_scope(&self, frame: usize) -> Result<Scope> {
        let parts = loop_parts(self.flow, frame);
        let scopes = parts.iter().map(|&node| self.scopes[node].clone());
        self.union(parts[0], scopes, Some(Guard::Loop(frame)))
    }

    fn node_scope(&mut self, node: usize) -> Result<Scope> {
        let flow = self.flow;
        let Node { role, inputs, .. } = &flow.nodes[node];
        let source = |edge: Edge| self.sources[edge.node].unwrap_or(edge);
        let (mut closed, mut also) = (None, None);
        match *role {
            Role::Switch(branches) => {
                let is_index = flow.op(node) == "_SwitchN";
                let selector = Selector { value: source(inputs[1]), is_index, branches };
                self.selectors.insert(node, selector);
            }
            Role::Merge => {
                let selector = self.merged_selector(node)?;
                self.selectors.insert(node, selector);
                closed = Some(Guard::Branch(selector));
                also = Some(self.of_edge(selector.value));
            }
            Role::Exit(frame, _) => {
                closed = Some(Guard::Loop(frame));
                also = Some(self.scopes[flow.nodes.len() + frame].clone());
            }
            _ if flow.op(node) == "Identity" => {
                self.sources[node] = inputs.first().map(|&edge| source(edge));
            }
            _ => {}
        }
        let scopes = self.incoming(node).map(|(_, scope)| scope).chain(also);
        let scope = self.union(node, scopes, closed)?;
        if matches!(role, Role::Switch(_))
            && scope.contains_key(&Guard::Branch(self.selectors[&node]))
        {
            return Err(flow.unstructured(node, "branches on a condition that is already decided"));
        }
        Ok(scope)
    }

    /// The selector that has one of the Merge's inputs in each of its branches.
    fn merged_selector(&self, merge: usize) -> Result<Selector> {
        let inputs = &self.flow.nodes[merge].inputs;
        let scopes: Vec<_> = inputs.iter().map(|&edge| self.of_edge(edge)).collect();
        let covered = |guard: &Guard| {
            let Guard::Branch(selector) = guard else { return None };
            let mut taken: Vec<_> = scopes.iter().map(|scope| scope.get(guard).copied()).collect();
            taken.sort_unstable();
            taken.into_iter().eq((0..selector.branches).map(Some)).then_some(*selector)
        };
        scopes[0].keys().find_map(covered).ok_or_else(|| {
            self.flow.unstructured(merge, "does not join one value from each branch of a condition")
        })
    }

    /// Merges belong together if their branches share a node, which then runs only once.
    fn group_merges(&mut self) {
        let mut sets = DisjointSets::default();
        let nodes = 0..self.flow.nodes.len();
        for node in nodes.clone() {
            for (from, scope) in self.incoming(node) {
                for &guard in scope.keys().filter(|guard| self.scopes[from].contains_key(guard)) {
                    sets.join((from, guard), (node, guard));
                }
            }
            // An Exit stands for its whole loop.
            if let Role::Exit(frame, _) = self.flow.nodes[node].role {
                let first = self.flow.loops[frame].exits[0];
                self.scopes[node]
                    .keys()
                    .for_each(|&guard| sets.join((first, guard), (node, guard)));
            }
        }
        let mut groups = HashMap::new();
        for merge in nodes.filter(|&node| self.flow.nodes[node].role == Role::Merge) {
            let selector = self.selectors[&merge];
            let key = (sets.find((merge, Guard::Branch(selector))), &self.scopes[merge]);
            let group = *groups.entry(key).or_insert_with(|| {
                self.conditionals.push(Conditional { selector, merges: Vec::new() });
                self.conditionals.len() - 1
            });
            self.conditionals[group].merges.push(merge);
            self.conditional_of.insert(merge, group);
        }
    }
}

/// The nodes that a loop as a whole depends on. There is at least one Enter.
fn loop_parts(flow: &Flow, frame: usize) -> Vec<usize> {
    let found = &flow.loops[frame];
    let next = found.state.iter().map(|&(_, next)| next);
    found.enters.iter().copied().chain(next).chain(found.condition).collect()
}

/// The nodes, and the loops numbered after them, each after all that it depends on.
fn order(flow: &Flow) -> Result<Vec<usize>> {
    let count = flow.nodes.len();
    let of_node = |node: &Node| {
        let whole = if let Role::Exit(frame, _) = node.role { Some(count + frame) } else { None };
        let data = node.inputs.iter().map(|edge| edge.node);
        Vec::from_iter(data.chain(node.controls.iter().copied()).chain(whole))
    };
    let dependencies = |index: usize| {
        flow.nodes.get(index).map_or_else(|| loop_parts(flow, index - count), of_node)
    };
    topological_order(0..count + flow.loops.len(), dependencies).map_err(|cycle| {
        // A loop depends only on nodes, so the lower end of the edge is one.
        let node = flow.name(cycle.reader.min(cycle.dependency));
        invalid!("node {node:?} depends on a cycle that is no loop")
    })
}

/// A node, as a member of the branches of one guard.
type Member = (usize, Guard);

#[derive(Default)]
struct DisjointSets {
    parents: HashMap<Member, Member>,
}

impl DisjointSets {
    fn find(&mut self, mut member: Member) -> Member {
        while let Some(&parent) = self.parents.get(&member) {
            let Some(&grandparent) = self.parents.get(&parent) else { return parent };
            self.parents.insert(member, grandparent);
            member = grandparent;
        }
        member
    }

    fn join(&mut self, a: Member, b: Member) {
        let (a, b) = (self.find(a), self.find(b));
        if a != b {
            self.parents.insert(b, a);
        }
    }
}
