//! Bounds what inlining adds. Calls that double at each level would otherwise never end.

use std::collections::HashMap;

use inferry_ir::{ErrorKind, MAX_NESTING};
use inferry_proto::tensorflow::FunctionDef;

use crate::tensorflow::attribute;
use crate::{ImportError, Result};

/// In nodes and edges.
const MAX_INLINED: usize = 1 << 21;

pub(super) type Functions<'m> = HashMap<&'m str, &'m FunctionDef>;

#[derive(Default)]
pub(super) struct Budget<'m> {
    spent: usize,
    /// The size of each function with its own calls inlined.
    sizes: HashMap<&'m str, usize>,
}

impl<'m> Budget<'m> {
    pub(super) fn spend(&mut self, size: usize) -> Result<()> {
        self.spent += size;
        fits(self.spent)
    }

    /// Pays for a function's own nodes. Fails at once if those of its calls cannot fit either.
    pub(super) fn inline(&mut self, name: &'m str, functions: &Functions<'m>) -> Result<()> {
        fits(self.size(name, functions, 0))?;
        self.spend(own_size(functions[name]))
    }

    /// Recursion and deep nesting count for nothing, because they are refused for what they are.
    fn size(&mut self, name: &'m str, functions: &Functions<'m>, depth: usize) -> usize {
        let Some(function) = functions.get(name).filter(|_| depth < MAX_NESTING) else { return 0 };
        if let Some(&known) = self.sizes.get(name) {
            return known;
        }
        self.sizes.insert(name, 0);
        let mut size = own_size(function);
        for node in &function.node_def {
            let named = ["f", "then_branch", "else_branch", "branches", "cond", "body"]
                .into_iter()
                .filter(|attr| node.attr.contains_key(*attr))
                .flat_map(|attr| attribute::functions(node, attr).unwrap_or_default());
            for callee in named.chain([&*node.op]) {
                size = size.saturating_add(self.size(callee, functions, depth + 1));
            }
        }
        self.sizes.insert(name, size);
        size
    }
}

fn own_size(function: &FunctionDef) -> usize {
    let ends = function.signature.iter().map(|own| 1 + own.input_arg.len() + own.output_arg.len());
    function.node_def.iter().map(|node| 1 + node.input.len()).chain(ends).sum()
}

fn fits(size: usize) -> Result<()> {
    if size <= MAX_INLINED {
        return Ok(());
    }
    let message = format!("inlining its functions exceeds {MAX_INLINED} nodes and edges");
    Err(ImportError::new(ErrorKind::LimitExceeded, message))
}
