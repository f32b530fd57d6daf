//! `inferry inspect`: what a model takes, gives and is made of.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use indicatif::HumanBytes;
use inferry::ir::Dim;
use inferry::{DType, Metadata, Port, ValueType};
use inferry::{SignatureSummary, Summary};
use serde_json::{Value as Json, json};

use crate::load::{ChoiceArgs, LoadArgs};
use crate::table::{self, printable};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The model: .onnx, .pb, .pbtxt, .inferry or a SavedModel's folder
    model: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print the graph for Graphviz: as it runs, or as imported with --no-optimize
    #[arg(long, conflicts_with = "json")]
    dot: bool,
    #[command(flatten)]
    choice: ChoiceArgs,
    #[command(flatten)]
    load: LoadArgs,
}

pub(crate) fn execute(args: Args, out: &mut dyn Write) -> Result<()> {
    let builder = args.choice.apply(args.load.builder()?);
    if args.dot {
        return Ok(write!(out, "{}", builder.load(&args.model)?.to_dot())?);
    }
    let summary = builder.inspect(&args.model)?;
    if args.json { Ok(writeln!(out, "{:#}", to_json(&summary))?) } else { describe(out, &summary) }
}

fn describe(out: &mut dyn Write, summary: &Summary) -> Result<()> {
    let weights = HumanBytes(summary.weight_bytes as u64);
    writeln!(out, "{} model with {weights} of weights", summary.format)?;
    table::write(out, 2, metadata_rows(&summary.metadata))?;
    for signature in &summary.signatures {
        writeln!(out, "\n{}", format!("signature {}", printable(&signature.key)).trim_end())?;
        let row = |role: &str, port: &Port| {
            let note = if port.optional { " (may be left out)" } else { "" };
            [role.to_owned(), port.name.clone(), format!("{}{note}", port.value_type)]
        };
        let inputs = signature.inputs.iter().map(|port| row("input", port));
        table::write(
            out,
            3,
            inputs.chain(signature.outputs.iter().map(|port| row("output", port))),
        )?;
    }

    let stages = [&summary.ops, &summary.optimized_ops];
    let row = |name: &str, count: &dyn Fn(&BTreeMap<String, usize>) -> Option<usize>| {
        let [imported, run] = stages.map(|ops| count(ops).map_or("-".into(), |n| n.to_string()));
        [name.to_owned(), imported, run]
    };
    let names: BTreeSet<&String> = stages.iter().flat_map(|ops| ops.keys()).collect();
    let mut rows = vec![["op", "imported", "as run"].map(String::from)];
    rows.extend(names.into_iter().map(|name| row(name, &|ops| ops.get(name).copied())));
    rows.push(row("all", &|ops| ops.values().copied().reduce(|sum, count| sum + count)));
    writeln!(out)?;
    table::write(out, 1, rows)?;

    if !summary.unsupported.is_empty() {
        writeln!(out, "\nunsupported, so the model cannot run")?;
        table::write(out, 1, summary.unsupported.iter().map(|what| [what.clone()]))?;
    }
    Ok(())
}

/// Long values, such as a list of classes, are cut. The JSON has them whole.
fn metadata_rows(metadata: &Metadata) -> Vec<[String; 2]> {
    const LONGEST: usize = 100;
    let Metadata { producer, producer_version, description, opsets, properties, .. } = metadata;
    let opsets =
        Vec::from_iter(opsets.iter().map(|(domain, version)| format!("{domain} {version}")));
    let (producer, opsets) = (format!("{producer} {producer_version}"), opsets.join(", "));
    let stated = [("producer", producer.trim()), ("opsets", &opsets), ("description", description)];
    let stated = stated.into_iter().filter(|(_, value)| !value.is_empty());
    let row = |(key, value): (&str, &str)| match value.char_indices().nth(LONGEST) {
        Some((end, _)) => [key.into(), format!("{}...", &value[..end])],
        None => [key.into(), value.into()],
    };
    stated.chain(properties.iter().map(|(key, value)| (&**key, &**value))).map(row).collect()
}

fn to_json(summary: &Summary) -> Json {
    let signature = |signature: &SignatureSummary| {
        let ports = |ports: &[Port]| ports.iter().map(port_to_json).collect::<Json>();
        json!({
            "key": signature.key,
            "inputs": ports(&signature.inputs),
            "outputs": ports(&signature.outputs),
        })
    };
    let Metadata { producer, producer_version, description, opsets, properties, .. } =
        &summary.metadata;
    json!({
        "format": summary.format,
        "metadata": {
            "producer": producer,
            "producer_version": producer_version,
            "description": description,
            "opsets": opsets,
            "properties": properties,
        },
        "signatures": summary.signatures.iter().map(signature).collect::<Json>(),
        "ops": summary.ops,
        "optimized_ops": summary.optimized_ops,
        "weight_bytes": summary.weight_bytes,
        "unsupported": summary.unsupported,
    })
}

fn port_to_json(port: &Port) -> Json {
    let mut json = json!({ "name": port.name, "type": port.value_type.to_string(), "optional": port.optional });
    if let ValueType::Tensor { dtype, shape } | ValueType::Sparse { dtype, shape } =
        &port.value_type
    {
        let dim = |dim: &Dim| dim.size().map_or_else(|| dim.to_string().into(), Json::from);
        json["dtype"] = dtype.map(DType::name).into();
        json["shape"] = shape.as_ref().map(|dims| dims.iter().map(dim).collect::<Json>()).into();
    }
    json
}
