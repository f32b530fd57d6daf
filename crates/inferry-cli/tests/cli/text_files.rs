//! The files that the text commands read and write.

use std::fs;
use std::io::Read;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use inferry::tensor::{Memory, npy};
use serde_json::{Value as Json, json};

use crate::{inferry, stderr, stdout};

const TEXTS: [&str; 2] = ["at noon", "the ferry, leaves"];

/// A text command with a tiny model, and with the words of `args`.
pub(crate) fn text_command(folder: &Path, name: &str, args: &str) -> Command {
    let (model, own): (_, &[&str]) = match name {
        "embed" => ("encoder", &["--pooling", "mean"]),
        "classify" => ("classifier", &[]),
        _ => ("scorer", &["--query", "when"]),
    };
    let models = Path::new(env!("CARGO_MANIFEST_DIR")).join("../inferry-pipeline/tests/models");
    let mut command = inferry(folder);
    command.args([name, "--model"]).arg(models.join(model)).args(own).args(args.split_whitespace());
    command
}

#[test]
fn every_format_gives_the_same_texts() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let embed = |args: &str| text_command(folder.path(), "embed", args);
    let want = stdout(embed("").args(TEXTS));
    for (name, flags, content) in [
        ("commas.csv", "", "id,text\n1,at noon\n2,\"the ferry,\nleaves\"\n"),
        ("excel.CSV", "", "\u{feff}Text;id\r\nat noon;1\r\n;\r\nthe ferry, leaves;2\r\n\r\n"),
        ("mac.csv", "", "id,text\r1,at noon\r2,\"the ferry, leaves\""),
        ("titled.csv", "", "sep=;\nReport;\n\nid;text;\n1;at noon;\n2;the ferry, leaves;\n"),
        ("one.csv", "", "# exported\ntext\nat noon\n\n\"the ferry, leaves\"\n"),
        ("tabs.tsv", "", "id\ttext\n\"A\" road\tat noon\n2\tthe ferry, leaves\n"),
        ("other.csv", "--column remark", "text,remark\na,at noon\nb,\"the ferry, leaves\"\n"),
        ("list.json", "", r#"["at noon", "the ferry, leaves"]"#),
        (
            "objects.json",
            "--column q",
            r#"[{"q": "at noon", "n": [1]}, {"Q": "the ferry, leaves"}]"#,
        ),
        ("lines.json", "", "{\"text\": \"at noon\"}\n{\"text\": \"the ferry, leaves\"}\n"),
        ("lines.jsonl", "--column q", "{\"q\": \"at noon\"}\n\n{\"q\": \"the ferry, leaves\"}\n"),
        ("misnamed.csv", "--format txt", "at noon\nthe ferry, leaves\n"),
    ] {
        fs::write(folder.path().join(name), content)?;
        assert_eq!(stdout(&mut embed(&format!("--file {name} {flags}"))), want, "{name}");
    }
    for (name, format) in [("commas.csv", "csv"), ("lines.json", "jsonl"), ("list.json", "json")] {
        let input = || fs::File::open(folder.path().join(name));
        assert_eq!(stdout(embed(&format!("--file - --format {format}")).stdin(input()?)), want);
        assert!(stderr(embed("--file -").stdin(input()?), 1).contains("--format"), "{name}");
    }
    Ok(())
}

#[test]
fn a_file_that_could_be_misread_is_refused_with_the_cause() -> Result<()> {
    let folder = tempfile::tempdir()?;
    for (name, content, cause) in [
        ("a.csv", &b"stars,remark\n5,good\n"[..], r#""stars", "remark"; choose one with --column"#),
        ("a.csv", b"id,kind,body\nx,text,good\n", "no column \"text\""),
        ("a.csv", b"text,text\na,b\n", "more than once"),
        ("a.csv", b"id,text\r\n\r\n1,\"a\r\nb\"\r\n2,tea, cake\r\n", "line 5 has 3 cells"),
        ("a.csv", b"id,text\n1,tea\ncake\n", "line 3 has only 1"),
        ("a.csv", b"id,text\n1,\"tea\n2,cake\n", "line 2: a cell starts with a quote"),
        ("a.csv", b"id,text\n1,\"tea\" time\n", "line 2: a cell starts with a quote"),
        ("a.tsv", b"id\ttext\n1\t\"tea\n2\tcake\" too\n", "line 2: a cell starts with a quote"),
        ("a.csv", b"text\ncaf\xe9\n", "line 2: it is not UTF-8"),
        ("a.csv", b"\xff\xfet\0e\0x\0t\0\n\0", "UTF-8"),
        ("a.csv", b"", "empty"),
        ("a.json", br#"["tea", 5]"#, "record 2"),
        ("a.json", br#"[{"body": "tea"}]"#, "\"body\"; choose one with --column"),
        ("a.json", br#"["tea", "#, "not valid JSON"),
        ("a.jsonl", br#"{"text": null}"#, "found \"null\""),
    ] {
        fs::write(folder.path().join(name), content)?;
        let message = stderr(text_command(folder.path(), "embed", "--file").arg(name), 1);
        assert!(message.contains(cause), "{message}");
    }
    Ok(())
}

#[test]
fn options_that_would_be_ignored_are_refused() -> Result<()> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("in.txt"), "noon\n")?;
    for (args, code, cause) in [
        ("in.txt", 1, "--file"),
        ("--file in.txt --column a", 1, "--column"),
        ("noon --column a", 2, "--column"),
        ("noon --format csv", 2, "--format"),
        ("noon --output v.parquet", 1, ".parquet"),
        ("noon --output v.csv --json", 1, "--json"),
    ] {
        let message = stderr(&mut text_command(folder.path(), "embed", args), code);
        assert!(message.contains(cause), "{args}: {message}");
    }
    assert_eq!(fs::read_dir(folder.path())?.count(), 1);
    Ok(())
}

#[test]
fn the_output_has_the_format_that_it_names_and_can_be_written_again() -> Result<()> {
    let folder = tempfile::tempdir()?;
    for (command, numbers) in [("embed", "embedding"), ("classify", "scores"), ("rerank", "score")]
    {
        let write = |name: &str| {
            for _ in 0..2 {
                stdout(text_command(folder.path(), command, "--output").arg(name).args(TEXTS));
            }
            fs::read(folder.path().join(name))
        };
        let printed = |flags| stdout(text_command(folder.path(), command, flags).args(TEXTS));
        assert_eq!(write("v.txt")?, printed("").into_bytes());
        assert_eq!(write("v.jsonl")?, printed("--json").into_bytes());
        let objects =
            printed("--json").lines().map(str::parse).collect::<Result<Vec<Json>, _>>()?;
        assert_eq!(serde_json::from_slice::<Json>(&write("v.json")?)?, json!(objects));

        let (array, archive) = (write("v.npy")?, rawzip::ZipArchive::from_slice(write("v.npz")?)?);
        let entry = archive.entries().next_entry()?.unwrap();
        assert_eq!(entry.file_path().as_bytes(), format!("{numbers}.npy").as_bytes());
        let (entry, mut packed) = (archive.get_entry(entry.wayfinder())?, Vec::new());
        entry.verifying_reader(entry.data()).read_to_end(&mut packed)?;
        assert_eq!(packed, array);

        let array = npy::read(&array, &Memory::default())?;
        let width = array.len() / TEXTS.len();
        for (name, separator) in [("v.csv", b','), ("v.tsv", b'\t')] {
            let table = write(name)?;
            let mut table = csv::ReaderBuilder::new().delimiter(separator).from_reader(&table[..]);
            let mut found: Vec<f32> = Vec::new();
            for (row, object) in table.records().zip(&objects) {
                let row = row?;
                assert_eq!(row[0], object["index"].to_string());
                assert!(object.get("label").is_none_or(|label| *label == row[1]));
                found.extend(row.iter().skip(row.len() - width).flat_map(str::parse::<f32>));
            }
            assert_eq!(found, array.as_slice::<f32>()?);
        }
    }
    Ok(())
}
