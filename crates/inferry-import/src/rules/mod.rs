//! The rule tables and their interpreter, which are the same for every framework.
//!
//! A reader hands the [`Interpreter`] one [`SourceNode`] at a time. The one declaration that matches
//! the node says which IR nodes stand for it. `docs/rules.md` describes the tables' format.

mod apply;
mod attention;
mod check;
mod condition;
mod convert;
mod expansion;
mod framework;
mod functions;
mod interpreter;
mod operand;
mod plan;
mod source;
mod spatial;
mod step;
mod table;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use inferry_ir::{OpSet, Signature};
use inferry_proto::nd4j::{MapperDeclaration, MappingDefinitionSet};

pub use check::Fault;
pub use expansion::{Expander, Expansion};
pub use framework::Framework;
use functions::Function;
pub use functions::{Call, RuleFunction};
pub use interpreter::Interpreter;
pub use source::SourceNode;
use table::Table;

/// Rule tables, with the ops, functions and expanders that they may name.
#[derive(Clone)]
pub struct Rules {
    ops: Cow<'static, OpSet>,
    frameworks: BTreeMap<&'static str, Arc<Framework>>,
    /// Later tables override earlier ones.
    tables: Vec<Arc<Table>>,
    functions: BTreeMap<String, Function>,
    expanders: BTreeMap<String, Expander>,
}

impl Rules {
    /// The built-in functions and no tables, for mapping onto `ops`.
    pub fn new(ops: OpSet) -> Rules {
        Rules::without_tables(Cow::Owned(ops))
    }

    /// The IR's ops, and the tables of every framework in this build.
    pub fn builtin() -> Rules {
        let mut rules = Rules::without_tables(Cow::Borrowed(OpSet::builtin()));
        for (framework, table) in table::BUILTIN.iter() {
            rules.frameworks.insert(framework.name(), framework.clone());
            rules.tables.push(table.clone());
        }
        rules
    }

    fn without_tables(ops: Cow<'static, OpSet>) -> Rules {
        Rules {
            ops,
            frameworks: BTreeMap::new(),
            tables: Vec::new(),
            functions: functions::builtin()
                .map(|(name, function)| (name.into(), function))
                .collect(),
            expanders: attention::EXPANDERS.map(|(name, expander)| (name.into(), expander)).into(),
        }
    }

    /// Adds a table. Where one of its declarations matches a node, earlier tables are not consulted.
    pub fn add_table(&mut self, table: MappingDefinitionSet) {
        self.tables.push(Arc::new(table.into()));
    }

    /// Adds the signatures of a framework's ops.
    pub fn add_framework(&mut self, framework: Framework) {
        self.frameworks.insert(framework.name(), Arc::new(framework));
    }

    /// Adds an op that declarations may map onto.
    pub fn add_op(&mut self, signature: Signature) {
        self.ops.to_mut().insert(signature);
    }

    /// Adds a function that rules may name.
    pub fn add_function(&mut self, name: &str, function: RuleFunction) {
        self.functions.insert(name.into(), Function::Computed(function));
    }

    /// Adds an expander that declarations may name.
    pub fn add_expander(&mut self, name: &str, expander: Expander) {
        self.expanders.insert(name.into(), expander);
    }

    /// Every declaration, table by table.
    pub fn declarations(&self) -> impl Iterator<Item = &MapperDeclaration> {
        self.tables.iter().flat_map(|table| table.declarations())
    }

    /// The signatures of the framework of this name.
    pub fn framework(&self, name: &str) -> Option<&Framework> {
        self.frameworks.get(name).map(Arc::as_ref)
    }

    /// Whether some declaration is for this version of an op, whatever its conditions.
    pub fn covers(&self, framework: &str, domain: &str, op: &str, version: i64) -> bool {
        let history = self.history(framework, domain, op);
        let mut declarations =
            self.tables.iter().flat_map(|table| table.get(framework, domain, op));
        declarations.any(|declaration| history.is_covered(version, declaration))
    }

    fn history(&self, framework: &str, domain: &str, op: &str) -> &framework::History {
        let known = self.framework(framework).and_then(|known| known.history(domain, op));
        known.unwrap_or(framework::History::NONE)
    }
}
