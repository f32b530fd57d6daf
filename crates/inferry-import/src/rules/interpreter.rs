//! Finds the declaration for a node, and applies it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use inferry_ir::{Graph, Origin, ValueId};
use inferry_tensor::Memory;

use super::plan::Plan;
use super::source::Arguments;
use super::{Entry, Expansion, Rules, Sample, SourceNode, apply, condition};
use crate::error::unsupported;
use crate::{MissingOp, Result};

/// Turns the nodes of one framework into IR nodes.
pub struct Interpreter<'r> {
    rules: &'r Rules,
    memory: &'r Memory,
    framework: Arc<str>,
    /// By domain, op and version: each declaration is resolved once, however many nodes use it.
    candidates: HashMap<(String, String, i64), Candidates<'r>>,
}

struct Candidates<'r> {
    op: Arc<str>,
    /// The plans of each table, starting with the table that overrides the others.
    tables: Vec<Vec<Plan<'r>>>,
}

impl<'r> Interpreter<'r> {
    /// An interpreter of the declarations whose `frameworkName` is `framework`.
    pub fn new(rules: &'r Rules, framework: &str, memory: &'r Memory) -> Interpreter<'r> {
        Interpreter { rules, memory, framework: framework.into(), candidates: HashMap::new() }
    }

    /// Adds to `graph` the nodes that stand for `node`, and returns a value for each of its outputs.
    /// A wanted output is `None` if the declaration drops it; the reader must refuse to use that one.
    pub fn add_node(
        &mut self,
        graph: &mut Graph,
        node: &SourceNode,
    ) -> Result<Vec<Option<ValueId>>> {
        let framework = self.framework.clone();
        let origin = |op| Origin { framework, op, name: node.name.into() };
        let key = (node.domain.to_owned(), node.op.to_owned(), node.version);
        if !self.candidates.contains_key(&key) {
            let resolved = self.resolve(graph, node);
            let resolved = resolved.map_err(|error| error.at(origin.clone()(node.op.into())))?;
            self.candidates.insert(key.clone(), resolved);
        }
        let candidates = &self.candidates[&key];
        let origin = Arc::new(origin(candidates.op.clone()));
        let chosen = candidates.choose(node);
        chosen
            .and_then(|(plan, arguments)| self.expand(plan, &arguments, graph, origin.clone()))
            .map_err(|error| error.at(origin))
    }

    fn resolve(&self, graph: &Graph, node: &SourceNode) -> Result<Candidates<'r>> {
        let &SourceNode { domain, op, version, .. } = node;
        let key = (&*self.framework, domain, op);
        let history = self.rules.history(key);
        let signature = history.signature(version)?;
        let plan = |entry: Entry<'r>| {
            let plan = Plan::new(self.rules, entry.declaration(), signature.clone());
            plan.map_err(|fault| unsupported!("its table entry is faulty: {entry}: {fault}"))
        };
        let mut tables = Vec::new();
        for table in self.rules.tables().rev() {
            let entries = table.get(key).filter(|e| history.is_covered(version, e.declaration()));
            tables.push(entries.map(plan).collect::<Result<Vec<_>>>()?);
        }
        if tables.iter().all(Vec::is_empty) {
            let sample = Sample {
                op: MissingOp { domain: domain.into(), op: op.into(), version },
                inputs: node.inputs.iter().map(|id| id.map_or("", |id| &*graph[id].name)).collect(),
                outputs: node.outputs.iter().map(|name| name.unwrap_or_default()).collect(),
                attrs: node.attrs.iter().map(|(name, value)| (name, value.kind())).collect(),
            };
            return Err(self.rules.missing(&self.framework, vec![sample]));
        }
        Ok(Candidates { op: op.into(), tables })
    }

    fn expand(
        &self,
        plan: &Plan,
        arguments: &Arguments,
        graph: &mut Graph,
        origin: Arc<Origin>,
    ) -> Result<Vec<Option<ValueId>>> {
        let mut expansion = Expansion {
            arguments,
            graph,
            memory: self.memory,
            ops: &self.rules.ops,
            origin,
            outputs: vec![None; arguments.node.outputs.len()],
            read: BTreeSet::new(),
        };
        match plan.expander {
            Some(expander) => expander(&mut expansion)?,
            None => apply::run_steps(plan, &mut expansion)?,
        }

        let is_unused =
            |name: &str| !plan.names.used.contains(name) && !expansion.read.contains(name);
        let mut attrs = arguments.node.attrs.iter().map(|(name, _)| name);
        if let Some(name) = attrs.find(|name| !name.starts_with('_') && is_unused(name)) {
            return Err(unsupported!("its attribute {name:?} is not supported"));
        }
        let mut inputs = arguments.signature.inputs.iter().map(|param| param.name.as_str());
        if let Some(name) = inputs.find(|name| is_unused(name) && arguments.has(name)) {
            return Err(unsupported!("its input {name:?} is not supported"));
        }
        Ok(expansion.outputs)
    }
}

impl Candidates<'_> {
    /// The one plan whose conditions hold, in the first table that has any.
    fn choose<'a>(&'a self, node: &'a SourceNode) -> Result<(&'a Plan<'a>, Arguments<'a>)> {
        let mut obstacles = Vec::new();
        for plans in &self.tables {
            let mut chosen = None;
            for plan in plans {
                let arguments = Arguments::new(node, &plan.names.source)?;
                let mut conditions = plan.declaration.when.chunks(1);
                match conditions.find(|condition| !condition::hold(condition, &arguments)) {
                    Some(failed) => obstacles.push(condition::explain(&failed[0], &arguments)),
                    None if chosen.is_none() => chosen = Some((plan, arguments)),
                    None => return Err(unsupported!("two entries of one table match it")),
                }
            }
            if let Some(chosen) = chosen {
                return Ok(chosen);
            }
        }
        obstacles.dedup();
        Err(unsupported!("this form is not supported: {}", obstacles.join("; or ")))
    }
}
