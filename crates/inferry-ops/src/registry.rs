//! The ops that a graph may use.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, LazyLock};

use inferry_ir::{ErrorKind, Node, OpSet, Signature};

use crate::error::unsupported;
use crate::op_def::Prepare;
use crate::{Attributes, BoundOp, Call, Facts, Op, OpDef, Outputs, Result, Site};

const FAMILIES: &[fn(&mut Registry)] = &[
    // Each family's module registers its own ops.
    crate::container::register,
    crate::control::register,
    crate::elementwise::register,
    crate::normalize::register,
    crate::reduce::register,
    crate::attention::register,
    crate::detection::register,
    crate::fill::register,
    crate::image::register,
    crate::index::register,
    crate::layout::register,
    crate::lookup::register,
    crate::linalg::register,
    crate::list::register,
    crate::matrix::register,
    crate::ml::register,
    crate::conv::register,
    crate::pool::register,
    crate::quantize::register,
    crate::parse_example::register,
    crate::ragged::register,
    crate::segment::register,
    crate::space_shuffle::register,
    crate::order::register,
    crate::pad::register,
    crate::cumulative::register,
    crate::signal::register,
    crate::loss::register,
    crate::random::register,
    crate::recurrent::register,
    crate::shape::register,
    crate::tokens::register,
    crate::strings::register,
    crate::sparse::register,
];

/// Ops by name.
#[derive(Clone, Default)]
pub struct Registry(HashMap<String, OpDef>);

impl Registry {
    /// The IR's own ops. Clone it to add more.
    pub fn builtin() -> &'static Registry {
        static BUILTIN: LazyLock<Registry> = LazyLock::new(|| {
            let mut registry = Registry::default();
            FAMILIES.iter().for_each(|register| register(&mut registry));
            registry.0.values_mut().for_each(|def| def.is_builtin = true);
            registry
        });
        &BUILTIN
    }

    /// Adds an op that is a shape rule and an evaluation. It replaces any op of the same name.
    ///
    /// # Panics
    /// If `signature` is not the text of a [`Signature`].
    pub fn add<F: Into<Facts>, O: Into<Outputs>>(
        &mut self,
        signature: &str,
        infer: impl Fn(&Site) -> F + Send + Sync + 'static,
        eval: impl Fn(&mut Call) -> Result<O> + Send + Sync + 'static,
    ) -> &mut OpDef {
        let infer = Box::new(move |site: &Site| infer(site).into());
        let eval = Box::new(move |call: &mut Call| eval(call).map(Into::into));
        self.add_functions(signature, Functions { infer, eval })
    }

    /// Adds an op that `prepare` builds from each node's attributes when the model loads.
    ///
    /// # Panics
    /// If `signature` is not the text of a [`Signature`].
    pub fn add_prepared<O: Op + 'static>(
        &mut self,
        signature: &str,
        prepare: impl Fn(Attributes) -> Result<O> + Send + Sync + 'static,
    ) -> &mut OpDef {
        self.insert(signature, Arc::new(move |attrs| Ok(Arc::new(prepare(attrs)?))))
    }

    /// Adds the ops of `other`. It fails if a name is taken, because the optimiser relies on what
    /// the ops that it knows by name compute.
    pub fn extend(&mut self, other: &Registry) -> Result<()> {
        if let Some(name) = other.0.keys().filter(|name| self.0.contains_key(*name)).min() {
            return Err(unsupported!(
                "there is an op {name} already; give the new one another name"
            ));
        }
        self.0.extend(other.0.clone());
        Ok(())
    }

    /// Whether it has no ops.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The op of this name.
    pub fn get(&self, name: &str) -> Result<&OpDef> {
        self.0.get(name).ok_or_else(|| unsupported!("the op {name} is not supported"))
    }

    /// The signature of every op.
    pub fn signatures(&self) -> OpSet {
        self.0.values().map(|def| def.signature().clone()).collect()
    }

    /// Checks a node against its op's signature, and makes it ready to run.
    pub fn bind(&self, node: &Node) -> Result<BoundOp> {
        let def = self.get(&node.op)?;
        def.signature.check(node)?;
        let op = (def.prepare)(def.attributes(node)).map_err(|error| match error.kind() {
            // No input has been seen yet, so the fault is the model's.
            ErrorKind::BadInput => error.with_kind(ErrorKind::InvalidModel),
            _ => error,
        })?;
        let wanted = node.outputs.iter().map(Option::is_some).collect();
        Ok(BoundOp {
            op,
            signature: def.signature.clone(),
            attrs: node.attrs.clone(),
            wanted,
            is_builtin: def.is_builtin,
        })
    }

    fn add_functions(&mut self, signature: &str, functions: Functions) -> &mut OpDef {
        let op: Arc<dyn Op> = Arc::new(functions);
        self.insert(signature, Arc::new(move |_| Ok(op.clone())))
    }

    fn insert(&mut self, text: &str, prepare: Arc<Prepare>) -> &mut OpDef {
        let signature: Signature =
            text.parse().unwrap_or_else(|error| panic!("signature {text:?}: {error}"));
        let entry = self.0.entry(signature.name.clone());
        entry.insert_entry(OpDef::new(signature, prepare)).into_mut()
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

type Infer = dyn Fn(&Site) -> Facts + Send + Sync;
type Eval = dyn Fn(&mut Call) -> Result<Outputs> + Send + Sync;

struct Functions {
    infer: Box<Infer>,
    eval: Box<Eval>,
}

impl Op for Functions {
    fn infer(&self, site: &Site) -> Facts {
        (self.infer)(site)
    }

    fn eval(&self, call: &mut Call) -> Result<Outputs> {
        (self.eval)(call)
    }
}
