//! A declaration, resolved against one version of its source op and against the IR's ops.

use std::collections::BTreeSet;

use inferry_ir::{Arity, Signature};
use inferry_proto::nd4j::{Condition, MapperDeclaration};

use super::convert::parse_attr;
use super::step::NodeTemplate;
use super::{Expander, Rules, near};
use crate::Result;
use crate::error::unsupported;

pub(super) struct Plan<'r> {
    pub(super) declaration: &'r MapperDeclaration,
    pub(super) names: Names,
    pub(super) steps: Vec<NodeTemplate<'r>>,
    pub(super) expander: Option<Expander>,
}

/// The names that a declaration may use, and those that it has.
pub(super) struct Names {
    pub(super) source: Signature,
    /// Whether the source op may have attributes that `source` does not list.
    pub(super) is_open: bool,
    /// The source inputs and attributes that are accounted for.
    pub(super) used: BTreeSet<String>,
    /// The results of the steps so far.
    pub(super) defined: BTreeSet<String>,
    /// Those of them that a later step reads.
    pub(super) reread: BTreeSet<String>,
}

impl<'r> Plan<'r> {
    /// `known` is the framework's own signature for the op, if it has one.
    pub(super) fn new(
        rules: &'r Rules,
        declaration: &'r MapperDeclaration,
        known: Option<Signature>,
    ) -> Result<Plan<'r>> {
        check_form(declaration, known.is_some())?;
        let lists_are_wiring = known.is_some();
        let mut names = Names::new(declaration, known)?;
        for condition in &declaration.when {
            names.check(condition)?;
            names.used.extend(condition.absent.iter().cloned());
            if !condition.one_of.is_empty() {
                names.used.insert(condition.attr.clone());
            }
        }

        let mut steps = Vec::new();
        if !declaration.op_name.is_empty() {
            let ignored = &declaration.ignore;
            steps.push(NodeTemplate::new(
                rules,
                &mut names,
                declaration,
                ignored,
                lists_are_wiring,
            )?);
        }
        for (step, number) in declaration.steps.iter().zip(1..) {
            let mut resolve = || {
                for condition in &step.when {
                    names.check(condition)?;
                    names.used.insert(condition.attr.clone());
                }
                NodeTemplate::new(rules, &mut names, step, &declaration.ignore, true)?
                    .only_when(&step.when)
            };
            steps.push(resolve().map_err(|error| error.within(format_args!("step {number}")))?);
        }

        let expander = match declaration.expander.as_str() {
            "" => None,
            name => Some(*rules.expanders.get(name).ok_or_else(|| {
                let hint = near::hint(name, rules.expanders.keys().map(String::as_str));
                unsupported!("there is no expander {name:?}{hint}")
            })?),
        };
        Ok(Plan { declaration, names, steps, expander })
    }
}

/// Refuses fields that would have no effect where they stand.
fn check_form(declaration: &MapperDeclaration, has_signature: bool) -> Result<()> {
    let MapperDeclaration { op_name, steps, expander, inputs, outputs, .. } = declaration;
    let bodies = [!op_name.is_empty(), !steps.is_empty(), !expander.is_empty()];
    let has_rules = !declaration.rule.is_empty() || !declaration.index_overrides.is_empty();
    let has_lists = !inputs.is_empty() || !outputs.is_empty();
    let fault = if bodies.iter().filter(|given| **given).count() != 1 {
        "it needs exactly one of opName, steps and expander"
    } else if op_name.is_empty() && has_rules {
        "rules belong beside an opName"
    } else if has_signature
        && (op_name.is_empty() && has_lists || !declaration.attributes.is_empty())
    {
        "the op's signature is known, so it cannot be declared again"
    } else if steps.iter().any(|step| {
        !step.steps.is_empty() || !step.expander.is_empty() || !step.attributes.is_empty()
    }) {
        "a step cannot have steps, an expander or attributes of its own"
    } else if steps.iter().any(|step| step.since_version != 0 || step.until_version != 0) {
        "a step cannot have a range of versions"
    } else {
        return Ok(());
    };
    Err(unsupported!("{fault}"))
}

impl Names {
    fn new(declaration: &MapperDeclaration, known: Option<Signature>) -> Result<Names> {
        let is_open = known.is_none() && declaration.attributes.is_empty();
        let source = known.map_or_else(|| declared_signature(declaration), Ok)?;
        let counters = source.inputs.iter().chain(&source.outputs).filter_map(|param| {
            if let Arity::Counted(attr) = &param.arity { Some(attr) } else { None }
        });
        let implied = source.attrs.iter().filter(|spec| spec.implied).map(|spec| &spec.name);
        let used = counters.chain(implied).chain(&declaration.ignore).cloned().collect();
        Ok(Names { source, is_open, used, defined: BTreeSet::new(), reread: BTreeSet::new() })
    }

    /// Whether the source's signature lists an input, output or attribute of this name.
    pub(super) fn is_argument(&self, name: &str) -> bool {
        self.source.input_index(name).or(self.source.output_index(name)).is_some()
            || self.source.attr(name).is_some()
    }

    /// Fails unless the source node can have an argument of this name.
    pub(super) fn expect_argument(&self, name: &str) -> Result<()> {
        if self.is_open || self.is_argument(name) { Ok(()) } else { Err(self.unknown(name)) }
    }

    pub(super) fn unknown(&self, name: &str) -> crate::ImportError {
        let inputs = self.source.inputs.iter().map(|param| &param.name);
        let attrs = self.source.attrs.iter().map(|spec| &spec.name);
        let known: Vec<_> = inputs.chain(attrs).chain(&self.defined).collect();
        let hint = near::hint(name, known.iter().map(|known| known.as_str()));
        unsupported!("{name:?}{hint} names nothing in the source; there are {known:?}")
    }

    fn check(&self, condition: &Condition) -> Result<()> {
        let mut literals = condition.one_of.iter().chain(&condition.none_of).peekable();
        if condition.attr.is_empty() != literals.peek().is_none() {
            return Err(unsupported!("a condition's attr goes together with oneOf or noneOf"));
        }
        match self.source.attr(&condition.attr) {
            Some(spec) => literals.try_for_each(|text| parse_attr(spec.kind, text).map(drop))?,
            None if self.is_open || condition.attr.is_empty() => {}
            None => {
                let name = &condition.attr;
                let hint = near::hint(name, self.source.attrs.iter().map(|spec| &*spec.name));
                return Err(unsupported!("the source has no attribute {name:?}{hint}"));
            }
        }
        let mut tested = condition.present.iter().chain(&condition.absent);
        tested.try_for_each(|name| self.expect_argument(name))
    }
}

/// The signature that a declaration gives an op which its framework does not describe.
fn declared_signature(declaration: &MapperDeclaration) -> Result<Signature> {
    let list = |names: &[String], all: &str| {
        if names.is_empty() { format!("{all}...") } else { names.join(", ") }
    };
    let text = format!(
        "op({}) -> ({}) {{{}}}",
        list(&declaration.inputs, "inputs"),
        list(&declaration.outputs, "outputs"),
        declaration.attributes.join(", ")
    );
    Ok(Signature { name: declaration.input_framework_op_name.clone(), ..text.parse()? })
}
