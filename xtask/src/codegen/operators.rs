//! Writes `docs/operators.md` from the rule tables.

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::Result;
use inferry_proto::nd4j::{Condition, MapperDeclaration};

use super::Generated;
use super::rules::{self, Framework};

const INTRODUCTION: &str = "\
<!-- Generated from the rule tables by `cargo xtask codegen`. -->

# Operators

Each row is an entry of a [rule table](rules.md): a framework's op, and the IR ops that it becomes.
For ONNX, a range with no start begins with the op's definition in opset 7, or with its first if that is later.
Constants and function calls are part of a model's structure, and need no entry.
So are TensorFlow's variables, control flow and identities, which [tensorflow.md](tensorflow.md#ops) lists.
";

pub(super) fn generate() -> Result<Vec<Generated>> {
    let mut page = INTRODUCTION.to_owned();
    for Framework { name, families } in rules::read()? {
        let mut ops = BTreeMap::<_, Vec<_>>::new();
        for family in &families {
            for entry in family.table.entries() {
                let key =
                    (&entry.declaration().domain, &entry.declaration().input_framework_op_name);
                ops.entry(key).or_default().push((&family.name, entry));
            }
        }
        writeln!(page, "\n## {name}\n\n{} ops.\n", ops.len())?;
        writeln!(
            page,
            "| op | versions | when | becomes | table |\n| --- | --- | --- | --- | --- |"
        )?;
        for mut entries in ops.into_values() {
            entries.sort_by_key(|(_, entry)| entry.declaration().since_version);
            for (family, entry) in entries {
                let when: Vec<_> = entry.declaration().when.iter().flat_map(clauses).collect();
                let cells =
                    [entry.versions(), when.join(", "), targets(entry.declaration())].join(" | ");
                writeln!(page, "| `{}` | {cells} | {family} |", entry.source_op())?;
            }
        }
    }
    Ok(vec![Generated { path: "docs/operators.md".into(), content: page.into_bytes() }])
}

fn clauses(condition: &Condition) -> impl Iterator<Item = String> {
    let values = [("is", &condition.one_of), ("is not", &condition.none_of)]
        .into_iter()
        .filter(|(_, literals)| !literals.is_empty())
        .map(|(verb, literals)| {
            format!("`{}` {verb} `{}`", condition.attr, literals.join("` or `"))
        });
    values
        .chain(condition.present.iter().map(|name| format!("with `{name}`")))
        .chain(condition.absent.iter().map(|name| format!("without `{name}`")))
}

fn targets(entry: &MapperDeclaration) -> String {
    if !entry.expander.is_empty() {
        return format!("the expander `{}`", entry.expander);
    }
    let steps = if entry.steps.is_empty() { std::slice::from_ref(entry) } else { &entry.steps };
    steps.iter().map(|step| step.op_name.as_str()).collect::<Vec<_>>().join(", ")
}
