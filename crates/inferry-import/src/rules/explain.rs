//! Describes how one op is imported, for people to read.

use std::collections::BTreeSet;
use std::fmt::Write;

use inferry_ir::ErrorKind;

use super::table::key;
use super::{Entry, Rules, near};
use crate::{ImportError, Result};

impl Rules {
    /// The signatures of a framework's op, its entries starting with those that override the
    /// others, and the signatures of the IR ops that they name. `op` may start with its domain.
    ///
    /// For [`CHECKPOINT`](super::CHECKPOINT) and a model type, it is that architecture's whole entry.
    pub fn explain(&self, framework: &str, op: &str) -> Result<String> {
        #[cfg(feature = "checkpoint")]
        if framework == super::CHECKPOINT {
            return self.explain_architecture(op);
        }
        let unknown = |message| ImportError::new(ErrorKind::BadInput, message);
        let Some(known) = self.framework(framework) else {
            let hint = near::hint(framework, self.frameworks.keys().copied());
            return Err(unknown(format!("there is no framework {framework:?}{hint}")));
        };
        let all = self.tables().rev().flat_map(|table| table.entries());
        let all: Vec<Entry> = all.filter(|entry| key(entry.declaration()).0 == framework).collect();
        let is_meant = |domain: &str, name: &str| op == name || op == format!("{domain}.{name}");
        let mut text = String::new();
        for (domain, name, since) in known.versions().filter(|(d, name, _)| is_meant(d, name)) {
            let Some(signature) = known.signature(domain, name, since)? else { continue };
            let since = if since > 0 { format!(" from version {since}") } else { String::new() };
            _ = writeln!(
                text,
                "# {}{since}: {signature}",
                [framework, domain].join(" ").trim_end()
            );
        }
        let mut targets = BTreeSet::new();
        for entry in &all {
            let declaration = entry.declaration();
            if is_meant(&declaration.domain, &declaration.input_framework_op_name) {
                _ = writeln!(text, "\n# {entry}\n{}", entry.to_text());
                let steps = declaration.steps.iter().chain([declaration]);
                targets.extend(steps.map(|step| &step.op_name));
            }
        }
        if text.is_empty() {
            let hint = near::hint(op, all.iter().map(|entry| key(entry.declaration()).2));
            return Err(unknown(format!("no table has an entry for {op:?}{hint}")));
        }
        if targets.is_empty() {
            text.push_str("# No table has an entry for it.");
        }
        for target in targets.into_iter().filter_map(|name| self.ops.get(name)) {
            _ = write!(text, "\n# IR: {target}");
        }
        Ok(text.trim().into())
    }
}
