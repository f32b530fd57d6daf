//! Finds the faults of tables without a model.

use std::collections::BTreeSet;
use std::fmt;

use inferry_proto::nd4j::MapperDeclaration;

use super::plan::Plan;
use super::table::key;
use super::{Rules, condition};

/// Something wrong with a declaration.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fault {
    /// The declaration's framework.
    pub framework: String,
    /// Its domain; empty for the framework's own.
    pub domain: String,
    /// The framework's op.
    pub op: String,
    /// What is wrong.
    pub message: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dot = if self.domain.is_empty() { "" } else { "." };
        write!(f, "{} {}{dot}{}: {}", self.framework, self.domain, self.op, self.message)
    }
}

impl Rules {
    /// Checks every declaration against the IR's signatures, against every version of its source
    /// op that it covers, and against the other declarations of its table.
    pub fn check(&self) -> Vec<Fault> {
        let mut faults = BTreeSet::new();
        let tables = self.tables.iter().map(|table| table.declarations());
        for rivals in tables.flat_map(|table| table.chunk_by(|a, b| key(a) == key(b))) {
            let (framework, domain, op) = key(&rivals[0]);
            faults.extend(self.check_op(rivals).into_iter().map(|message| Fault {
                framework: framework.into(),
                domain: domain.into(),
                op: op.into(),
                message,
            }));
        }
        faults.into_iter().collect()
    }

    /// Checks all the declarations that one table has for one op.
    fn check_op(&self, rivals: &[MapperDeclaration]) -> Vec<String> {
        let (framework, domain, op) = key(&rivals[0]);
        let history = self.history(framework, domain, op);
        // Between these versions neither the signature nor the set of declarations grows.
        let versions: BTreeSet<i64> =
            history.changes().chain(rivals.iter().map(|rival| rival.since_version)).collect();

        let mut faults = Vec::new();
        if self.framework(framework).is_none() {
            faults.push(format!("there is no framework {framework:?}"));
        } else if domain.is_empty()
            && history.changes().next().is_none()
            && rivals.iter().all(|rival| rival.inputs.is_empty())
        {
            faults.push("the framework has no such op; if it is meant, declare its inputs".into());
        }
        for (index, declaration) in rivals.iter().enumerate() {
            let covered =
                || versions.iter().copied().filter(|at| history.is_covered(*at, declaration));
            if covered().next().is_none() {
                faults.push("an entry covers no version of the op".into());
            }
            let clash = covered().find(|version| {
                rivals[..index].iter().any(|rival| {
                    history.is_covered(*version, rival)
                        && !condition::exclude_each_other(&rival.when, &declaration.when)
                })
            });
            faults.extend(clash.map(|version| format!("two entries overlap at version {version}")));

            let steps = declaration.steps.iter().flat_map(|step| &step.ignore);
            let mut strays: BTreeSet<&String> = declaration.ignore.iter().chain(steps).collect();
            let mut first_seen = BTreeSet::new();
            for version in covered() {
                let plan = history
                    .signature(version)
                    .and_then(|known| Plan::new(self, declaration, known));
                let found = match plan {
                    Ok(plan) => {
                        strays.retain(|name| plan.names.expect_argument(name).is_err());
                        loose_ends(&plan)
                    }
                    Err(error) => {
                        strays.clear();
                        vec![error.to_string()]
                    }
                };
                let new = found.into_iter().filter(|fault| first_seen.insert(fault.clone()));
                faults.extend(new.map(|fault| format!("version {version}: {fault}")));
            }
            faults.extend(strays.iter().map(|name| format!("it ignores {name:?}, which it lacks")));
        }
        faults
    }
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
