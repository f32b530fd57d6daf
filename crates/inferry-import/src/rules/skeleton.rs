//! The refusal for ops that no table covers, with an entry to start from.

use std::collections::HashSet;
use std::fmt::Write;

use inferry_ir::{Arity, AttrKind, Param};

use super::table::key;
use super::{Entry, Rules, near};
use crate::{ImportError, MissingOp};

/// More would bury the list of ops.
const MOST_SKELETONS: usize = 3;

/// What one node shows of an op that no table covers.
pub(crate) struct Sample<'a> {
    pub(crate) op: MissingOp,
    /// The names of its inputs' values; empty where one is left out.
    pub(crate) inputs: Vec<&'a str>,
    pub(crate) outputs: Vec<&'a str>,
    pub(crate) attrs: Vec<(&'a str, AttrKind)>,
}

impl Rules {
    /// The one error that lists all of a model's missing ops.
    pub(crate) fn missing(&self, framework: &str, samples: Vec<Sample>) -> ImportError {
        let list: Vec<String> = samples.iter().map(|sample| sample.op.to_string()).collect();
        let (ops, them) = if list.len() == 1 { ("op", "it") } else { ("ops", "them") };
        let mut message = format!("unsupported {framework} {ops}: {}", list.join(", "));
        let shown = &samples[..samples.len().min(MOST_SKELETONS)];
        for entry in shown.iter().filter_map(|sample| self.near_entry(framework, &sample.op)) {
            _ = write!(message, "\n{entry} comes close, but its op, domain or versions differ");
        }
        _ = write!(message, "\nA rule table can add {them}. Start from this:");
        let skeletons = shown.iter().map(|sample| self.skeleton(framework, sample));
        let message = skeletons.fold(message, |message, skeleton| message + "\n" + &skeleton);
        ImportError::missing(message, samples.into_iter().map(|sample| sample.op).collect())
    }

    /// The added entry that was most likely meant for an op.
    fn near_entry(&self, framework: &str, missing: &MissingOp) -> Option<Entry<'_>> {
        let added = self.tables[self.builtin_tables..].iter().flat_map(|table| table.entries());
        let measured = added.filter_map(|entry| {
            let (own_framework, _, op) = key(entry.declaration());
            let distance = near::distance(&missing.op, op);
            (own_framework == framework && near::is_near(op, distance)).then_some((distance, entry))
        });
        measured.min_by_key(|(distance, _)| *distance).map(|(_, entry)| entry)
    }

    fn skeleton(&self, framework: &str, sample: &Sample) -> String {
        let MissingOp { domain, op, version } = &sample.op;
        let mut text = format!("  mappings {{ frameworkName: {}", quoted(framework));
        if !domain.is_empty() {
            _ = write!(text, " domain: {}", quoted(domain));
        }
        _ = writeln!(text, " inputFrameworkOpName: {}", quoted(op));
        let known = self.history((framework, domain, op)).signature(*version).ok().flatten();
        let (inputs, outputs) = match known {
            Some(known) => {
                let attrs = known.attrs.iter().filter(|spec| !spec.implied);
                let attrs: Vec<_> =
                    attrs.map(|spec| format!("{}: {}", spec.name, spec.kind)).collect();
                if !attrs.is_empty() {
                    _ = writeln!(text, "    # Its attributes are {}.", attrs.join(", "));
                }
                (known.inputs, known.outputs)
            }
            None => {
                let (inputs, outputs) = sample.params();
                let declared = |param: &Param| {
                    format!("{}{}", param.name, if param.arity == Arity::One { "" } else { "?" })
                };
                let [ins, outs] =
                    [&inputs, &outputs].map(|params| list(params.iter().map(declared)));
                _ = write!(text, "    inputs: {ins} outputs: {outs}");
                if !sample.attrs.is_empty() {
                    _ = write!(text, " attributes: {}", list(sample.attrs.iter().map(attribute)));
                }
                text.push('\n');
                (inputs, outputs)
            }
        };
        let [inputs, outputs] =
            [inputs, outputs].map(|params| list(params.into_iter().map(|param| param.name)));
        text + &format!("    steps {{ opName: \"IR_OP\" inputs: {inputs} outputs: {outputs} }} }}")
    }
}

impl Sample<'_> {
    /// Inputs and outputs are named after the node's values, where those make plain, distinct names.
    fn params(&self) -> (Vec<Param>, Vec<Param>) {
        let mut taken: HashSet<String> =
            self.attrs.iter().map(|(name, _)| (*name).into()).collect();
        let mut name_all = |values: &[&str], role: &str| {
            let name_one = |(position, value): (usize, &&str)| {
                let is_plain = value.starts_with(|first: char| first.is_ascii_alphabetic())
                    && value.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
                let mut name = if is_plain { (*value).into() } else { format!("{role}{position}") };
                while !taken.insert(name.clone()) {
                    name = format!("{name}_{position}");
                }
                Param { name, arity: if value.is_empty() { Arity::Optional } else { Arity::One } }
            };
            values.iter().enumerate().map(name_one).collect()
        };
        (name_all(&self.inputs, "input"), name_all(&self.outputs, "output"))
    }
}

/// By convention, `T` is the type of an op's inputs.
fn attribute(&(name, kind): &(&str, AttrKind)) -> String {
    let implied = if (name, kind) == ("T", AttrKind::Type) { " implied" } else { "" };
    format!("{name}: {kind}{implied}")
}

fn list(items: impl Iterator<Item = String>) -> String {
    format!("[{}]", items.map(|item| quoted(&item)).collect::<Vec<_>>().join(", "))
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.as_bytes().escape_ascii())
}
