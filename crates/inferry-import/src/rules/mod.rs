//! The rule tables and their interpreter, which are the same for every framework.
//!
//! A reader hands the [`Interpreter`] one [`SourceNode`] at a time. The one declaration that matches
//! the node says which IR nodes stand for it. `docs/rules.md` describes the tables' format.

mod apply;
mod attention;
mod builtin;
mod check;
mod condition;
mod convert;
mod descriptors;
mod expansion;
mod explain;
mod framework;
mod functions;
mod interpreter;
pub(crate) mod near;
mod operand;
mod plan;
mod quantized_concat;
mod skeleton;
mod source;
mod spatial;
mod step;
mod table;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

pub use inferry_ir::{OpSet, Signature};
/// The messages that a table is made of.
pub use inferry_proto::nd4j as proto;
pub use inferry_proto::nd4j::{MapperDeclaration, MappingDefinitionSet, MappingRule};

pub use check::Fault;
pub use descriptors::Descriptors;
pub use expansion::{Expander, Expansion};
pub use framework::Framework;
use functions::Function;
pub use functions::{Call, RuleFunction};
pub use interpreter::Interpreter;
pub(crate) use skeleton::Sample;
pub use source::SourceNode;
#[cfg(feature = "checkpoint")]
pub(crate) use table::ARCHITECTURE;
pub use table::{Entry, RuleTable};

/// What stands in the place of a framework's name where architectures are listed or explained.
pub const CHECKPOINT: &str = "checkpoint";

/// Rule tables, with the ops, functions and expanders that they may name.
#[derive(Clone)]
pub struct Rules {
    ops: Cow<'static, OpSet>,
    frameworks: BTreeMap<&'static str, Arc<Framework>>,
    /// Later tables override earlier ones.
    tables: Vec<Arc<RuleTable>>,
    /// How many of the first tables are compiled in, and so have been checked.
    builtin_tables: usize,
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
        for (framework, table) in builtin::BUILTIN.iter() {
            rules.frameworks.insert(framework.name(), framework.clone());
            rules.tables.push(table.clone());
        }
        #[cfg(feature = "checkpoint")]
        rules.tables.push(builtin::ARCHITECTURES.clone());
        rules.builtin_tables = rules.tables.len();
        rules
    }

    fn without_tables(ops: Cow<'static, OpSet>) -> Rules {
        Rules {
            ops,
            frameworks: BTreeMap::new(),
            tables: Vec::new(),
            builtin_tables: 0,
            functions: functions::builtin()
                .map(|(name, function)| (name.into(), function))
                .collect(),
            expanders: attention::EXPANDERS
                .into_iter()
                .chain([quantized_concat::EXPANDER])
                .map(|(name, expander)| (name.into(), expander))
                .collect(),
        }
    }

    /// Adds a table. Where one of its declarations matches a node, earlier tables are not consulted.
    pub fn add_table(&mut self, table: RuleTable) {
        self.tables.push(Arc::new(table));
    }

    /// Maps a framework's op straight onto the IR op `target`: inputs and outputs by position, and
    /// attributes by name. `domain` is empty for the framework's own ops.
    pub fn map_op(&mut self, framework: &str, domain: &str, op: &str, target: &str) {
        let declaration = MapperDeclaration {
            framework_name: framework.into(),
            domain: domain.into(),
            input_framework_op_name: op.into(),
            op_name: target.into(),
            ..MapperDeclaration::default()
        };
        let message =
            MappingDefinitionSet { mappings: vec![declaration], ..MappingDefinitionSet::default() };
        self.add_table(RuleTable::new(&format!("the mapping of {op}"), message));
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

    /// Every table, ending with the one that overrides the others.
    pub fn tables(&self) -> impl DoubleEndedIterator<Item = &RuleTable> {
        self.tables.iter().map(Arc::as_ref)
    }

    /// The signatures of the framework of this name.
    pub fn framework(&self, name: &str) -> Option<&Framework> {
        self.frameworks.get(name).map(Arc::as_ref)
    }

    /// Whether some declaration is for this version of an op, whatever its conditions.
    pub fn covers(&self, framework: &str, domain: &str, op: &str, version: i64) -> bool {
        let history = self.history((framework, domain, op));
        let mut entries = self.tables().flat_map(|table| table.get((framework, domain, op)));
        entries.any(|entry| history.is_covered(version, entry.declaration()))
    }

    fn history(&self, (framework, domain, op): (&str, &str, &str)) -> &framework::History {
        let known = self.framework(framework).and_then(|known| known.history(domain, op));
        known.unwrap_or(framework::History::NONE)
    }
}

impl fmt::Debug for Rules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rules").field("tables", &self.tables.len()).finish_non_exhaustive()
    }
}
