//! Finds the faults of tables without a model.

use std::collections::BTreeSet;
use std::fmt;

use super::plan::Plan;
use super::table::key;
use super::{Entry, RuleTable, Rules, condition, near};
use crate::Result;
use crate::error::invalid;

/// Something wrong with a declaration.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The table, the entry's place in it, and its source op.
    pub entry: String,
    /// What is wrong.
    pub message: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.entry, self.message)
    }
}

/// The faults that `find` sees in each entry of a table.
pub(super) fn faults_of(table: &RuleTable, find: impl Fn(Entry) -> Vec<String>) -> Vec<Fault> {
    let of_entry = |entry: Entry| {
        let (messages, entry) = (find(entry), entry.to_string());
        messages.into_iter().map(move |message| Fault { entry: entry.clone(), message })
    };
    table.entries().flat_map(of_entry).collect()
}

impl Rules {
    /// Checks each entry of `table` against the IR's signatures, against every version of its
    /// source op that it covers, and against the table's other entries. Of an architecture, it checks
    /// that it has the needed settings, and that their expressions parse and use only known names.
    pub fn check(&self, table: &RuleTable) -> Vec<Fault> {
        let mut faults = faults_of(table, |entry| {
            let source = self.source_fault(entry, usize::MAX);
            source.into_iter().chain(self.overlap(entry)).chain(self.plan_faults(entry)).collect()
        });
        faults.extend(self.check_architectures(table));
        faults
    }

    #[cfg(not(feature = "checkpoint"))]
    fn check_architectures(&self, table: &RuleTable) -> Vec<Fault> {
        let message = "this build leaves out the feature that reads checkpoints";
        table.architectures().map(|(entry, _)| Fault { entry, message: message.into() }).collect()
    }

    /// Fails for the added entries that can serve no node at all. The other faults that
    /// [`check`](Self::check) finds concern only some nodes, and those are refused when they are met.
    pub(crate) fn refuse_broken_entries(&self) -> Result<()> {
        let breakage = |entry: Entry| {
            let plans = self.versions_of(entry).into_iter().map(|at| self.plan(entry, at).err());
            let always = plans.collect::<Option<Vec<_>>>().and_then(|mut errors| errors.pop());
            // An op that the framework lacks may well be the user's own, unless it is one slip away.
            self.source_fault(entry, 1).into_iter().chain(always.map(|e| e.to_string())).collect()
        };
        let added = self.tables[self.builtin_tables..].iter();
        let faults = added.flat_map(|table| {
            [faults_of(table, breakage), self.check_architectures(table)].concat()
        });
        let faults: Vec<String> = faults.map(|fault| fault.to_string()).collect();
        if faults.is_empty() { Ok(()) } else { Err(invalid!("{}", faults.join("\n"))) }
    }

    /// An unknown op counts only if it is within `reach` of a known one.
    fn source_fault(&self, entry: Entry, reach: usize) -> Option<String> {
        let (name, domain, op) = key(entry.declaration());
        let Some(framework) = self.framework(name) else {
            let hint = near::hint(name, self.frameworks.keys().copied());
            return Some(format!("there is no framework {name:?}{hint}"));
        };
        if op.is_empty() {
            return Some("it has no inputFrameworkOpName".into());
        }
        if !domain.is_empty()
            || framework.history(domain, op).is_some()
            || !entry.declaration().inputs.is_empty()
        {
            return None;
        }
        let known = || framework.ops(domain);
        let hint = near::hint(op, known());
        known().any(|known| near::distance(op, known) <= reach).then(|| {
            format!("the framework has no such op{hint}; if it is meant, declare its inputs")
        })
    }

    /// The versions that an entry covers and at which its signature or its rivals may change.
    fn versions_of(&self, entry: Entry) -> BTreeSet<i64> {
        let history = self.history(key(entry.declaration()));
        let starts = entry.earlier_rivals().chain([entry]).map(|e| e.declaration().since_version);
        let versions = history.changes().chain(starts);
        versions.filter(|version| history.is_covered(*version, entry.declaration())).collect()
    }

    fn plan<'r>(&'r self, entry: Entry<'r>, version: i64) -> Result<Plan<'r>> {
        let known = self.history(key(entry.declaration())).signature(version)?;
        Plan::new(self, entry.declaration(), known)
    }

    pub(super) fn overlap(&self, entry: Entry) -> Option<String> {
        let declaration = entry.declaration();
        let history = self.history(key(declaration));
        self.versions_of(entry).into_iter().find_map(|version| {
            let rival = entry.earlier_rivals().find(|rival| {
                history.is_covered(version, rival.declaration())
                    && !condition::exclude_each_other(&rival.declaration().when, &declaration.when)
            })?;
            Some(format!("it overlaps entry {}{}", rival.number(), at(version)))
        })
    }

    fn plan_faults(&self, entry: Entry) -> Vec<String> {
        let versions = self.versions_of(entry);
        if versions.is_empty() {
            return vec!["it covers no version of the op".into()];
        }
        let declaration = entry.declaration();
        let steps = declaration.steps.iter().flat_map(|step| &step.ignore);
        let mut strays: BTreeSet<&String> = declaration.ignore.iter().chain(steps).collect();
        let (mut faults, mut seen) = (Vec::new(), BTreeSet::new());
        for version in versions {
            let found = match self.plan(entry, version) {
                Ok(plan) => {
                    strays.retain(|name| plan.names.expect_argument(name).is_err());
                    loose_ends(&plan)
                }
                Err(error) => {
                    strays.clear();
                    vec![error.to_string()]
                }
            };
            let new = found.into_iter().filter(|fault| seen.insert(fault.clone()));
            faults.extend(new.map(|fault| fault + &at(version)));
        }
        faults.extend(strays.iter().map(|name| format!("it ignores {name:?}, which it lacks")));
        faults
    }
}

fn at(version: i64) -> String {
    if version > 0 { format!(" (from version {version})") } else { String::new() }
}

/// The source arguments that a plan neither maps nor ignores, and the results that it never reads.
fn loose_ends(plan: &Plan) -> Vec<String> {
    if plan.expander.is_some() {
        return Vec::new();
    }
    let names = &plan.names;
    let inputs = names.source.inputs.iter().map(|param| &param.name);
    let attrs =
        names.source.attrs.iter().map(|spec| &spec.name).filter(|name| !name.starts_with('_'));
    let unused = inputs.chain(attrs).filter(|name| !names.used.contains(*name));
    let outputs = names.source.outputs.iter().map(|param| &param.name);
    let undefined =
        outputs.filter(|name| !names.defined.contains(*name) && !names.used.contains(*name));
    let unread = names.defined.difference(&names.reread).filter(|name| !names.is_argument(name));

    let unused = unused.map(|name| format!("{name:?} reaches no target"));
    let undefined = undefined.map(|name| format!("nothing defines the output {name:?}"));
    unused.chain(undefined).chain(unread.map(|name| format!("no step reads {name:?}"))).collect()
}
