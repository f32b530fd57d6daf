//! `inferry rules`: the tables that import ops and checkpoints.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use inferry::rules::{CHECKPOINT, Descriptors, Entry, RuleTable, Rules};

use crate::destination::{self, Destination};
use crate::load::RulesArgs;
use crate::table;

const FRAMEWORKS: [&str; 3] = [CHECKPOINT, "onnx", "tensorflow"];

#[derive(clap::Subcommand)]
pub(crate) enum Args {
    /// Show every entry, with the IR ops that it gives
    List {
        /// Only those of this framework
        #[arg(value_parser = FRAMEWORKS)]
        framework: Option<String>,
        #[command(flatten)]
        rules: RulesArgs,
    },
    /// Show an op's signatures, its entries and the IR ops that they name; or an architecture
    Explain {
        /// onnx, tensorflow or checkpoint
        framework: String,
        /// The framework's op, perhaps after its domain: Conv, com.microsoft.Gelu; or a model_type
        op: String,
        #[command(flatten)]
        rules: RulesArgs,
    },
    /// Find the faults of a table
    Check {
        /// The table [default: the built-in ones]
        file: Option<PathBuf>,
        /// The OpDescriptorList that the table maps onto, in place of Inferry's ops
        #[arg(long, value_name = "DESCRIPTORS", requires = "file")]
        ops: Option<PathBuf>,
    },
    /// Rewrite a table: in binary if OUT ends in .binpb, .pb or .bin, and else as text
    Convert {
        /// The table
        file: PathBuf,
        /// The file to write
        out: PathBuf,
    },
}

pub(crate) fn execute(args: Args, out: &mut dyn Write) -> Result<()> {
    match args {
        Args::List { framework, rules } => list(out, &rules.read()?, framework.as_deref()),
        Args::Explain { framework, op, rules } => {
            Ok(writeln!(out, "{}", rules.read()?.explain(&framework, &op)?)?)
        }
        Args::Check { file, ops } => check(out, file.as_deref(), ops.as_deref()),
        Args::Convert { file, out } => convert(&file, &out),
    }
}

fn list(out: &mut dyn Write, rules: &Rules, framework: Option<&str>) -> Result<()> {
    let entries = rules.tables().flat_map(RuleTable::entries);
    let mut rows: Vec<_> = entries.map(row).collect();
    for table in rules.tables() {
        rows.extend(table.architectures().map(|(_, architecture)| {
            let becomes = match &*architecture.extends {
                "" => "a transformer".into(),
                parent => format!("a transformer like {parent}"),
            };
            [
                CHECKPOINT.into(),
                architecture.model_type.clone(),
                "all".into(),
                table.name().into(),
                becomes,
            ]
        }));
    }
    rows.retain(|[own, ..]| framework.is_none_or(|asked| asked == own));
    rows.sort_by(|a, b| a[..2].cmp(&b[..2]));
    let heading = ["framework", "op", "versions", "table", "becomes"].map(String::from);
    Ok(table::write(out, heading.len(), [heading].into_iter().chain(rows))?)
}

fn row(entry: Entry) -> [String; 5] {
    let declaration = entry.declaration();
    let becomes = if declaration.expander.is_empty() {
        let steps = [declaration].into_iter().chain(&declaration.steps);
        let ops = steps.map(|step| step.op_name.as_str()).filter(|op| !op.is_empty());
        ops.collect::<Vec<_>>().join(", ")
    } else {
        format!("what the expander {} gives", declaration.expander)
    };
    let condition = if declaration.when.is_empty() { "" } else { " (on a condition)" };
    let framework = declaration.framework_name.clone();
    [framework, entry.source_op(), entry.versions(), entry.table().into(), becomes + condition]
}

fn check(out: &mut dyn Write, file: Option<&Path>, ops: Option<&Path>) -> Result<()> {
    let (rules, own) = (Rules::builtin(), file.map(RuleTable::read).transpose()?);
    let ops = ops.map(Descriptors::read).transpose()?;
    let (mut declarations, mut faults) = (0, Vec::new());
    for table in own.as_ref().map_or_else(|| rules.tables().collect(), |own| vec![own]) {
        declarations += table.entries().len() + table.architectures().len();
        faults.extend(match &ops {
            Some(ops) => rules.check_against(table, ops),
            None => rules.check(table),
        });
    }
    writeln!(out, "read {}", counted(declarations, "declaration"))?;
    for fault in &faults {
        writeln!(out, "{}", table::printable(&fault.to_string()))?;
    }
    ensure!(faults.is_empty(), "found {}", counted(faults.len(), "fault"));
    Ok(writeln!(out, "found no faults")?)
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn convert(file: &Path, out: &Path) -> Result<()> {
    let (table, destination) = (RuleTable::read(file)?, Destination::new(out)?);
    destination.spare([file])?;
    // Much else decodes as a table, but with entries for no framework or with none at all.
    let is_for_framework =
        |entry: Entry| FRAMEWORKS.contains(&&*entry.declaration().framework_name);
    destination.replace_only("a rule table", |_| {
        Ok(RuleTable::read(out).is_ok_and(|old| {
            old.entries().any(is_for_framework)
                || old.architectures().any(|(_, entry)| !entry.model_type.is_empty())
        }))
    })?;
    destination::clean_up_on_signals()?;
    let bytes = if RuleTable::is_binary(out) { table.to_binary() } else { table.to_text().into() };
    destination.write(|file| Ok(file.write_all(&bytes)?))
}
