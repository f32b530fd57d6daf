//! No command loses a file: not an input, not one of another kind, and not by failing halfway.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::Result;
use inferry::{DType, Tensor};
use inferry_proto::onnx::tensor_proto::DataLocation;
use inferry_proto::onnx::{
    GraphProto, NodeProto, StringStringEntryProto, TensorProto, ValueInfoProto,
};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::inputs::{OPEN, npy_of, port, with_echo, with_graph};
use crate::text_files::text_command;
use crate::{inferry, stderr, stdout};

const TABLE: &str =
    r#"mappings { frameworkName: "onnx" inputFrameworkOpName: "Relu" opName: "Relu" }"#;

fn contents(folder: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).ok())).collect()
}

/// The command fails for `cause`, and leaves its folder as it was.
#[track_caller]
fn assert_harmless(command: &mut Command, cause: &str) {
    let folder = command.get_current_dir().unwrap().to_owned();
    let before = contents(&folder);
    let message = stderr(command, 1);
    assert!(message.contains(cause), "{command:?}: {message}");
    assert!(contents(&folder) == before, "{command:?}");
}

fn command(folder: &Path, args: &str) -> Command {
    let mut command = inferry(folder);
    command.args(args.split(' '));
    command
}

/// `command`, after the shell has run `setup`.
fn after(setup: &str, command: &Command) -> Command {
    let mut shell = Command::new("sh");
    shell.current_dir(command.get_current_dir().unwrap());
    shell.args(["-c", &format!(r#"{setup}; exec "$0" "$@""#)]);
    shell.arg(command.get_program()).args(command.get_args());
    shell
}

#[test]
fn results_replace_neither_the_texts_nor_a_users_own_file() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let at = |name: &str| folder.path().join(name);
    let embed = |args: &str| text_command(folder.path(), "embed", args);
    // These texts would pass for the results of `rerank`.
    fs::write(at("in.txt"), "0.5\n")?;
    symlink("in.txt", at("soft.txt"))?;
    fs::hard_link(at("in.txt"), at("hard.txt"))?;
    for output in ["./in.txt", "soft.txt", "hard.txt"] {
        assert_harmless(embed("--file in.txt --output").arg(output), "would replace the input");
    }
    assert_harmless(
        embed("--file - --output in.txt").stdin(File::open(at("in.txt"))?),
        "standard input",
    );
    let appended = File::options().append(true).open(at("in.txt"))?;
    assert_harmless(embed("--file in.txt").stdout(appended), "standard output");

    for (name, content) in [
        ("notes.txt", "1984\nis a novel\n"),
        ("texts.jsonl", "{\"index\":0,\"text\":\"noon\"}\n"),
        ("tokenizer.json", "{\"version\": \"1.0\"}"),
        ("texts.json", "[\n\"noon\"\n]\n"),
        ("reviews.csv", "index,label,text\n0,good,noon\n"),
        ("labels.txt", "0\n1\n"),
        ("gold.tsv", "noon\t0.5\n"),
        ("weights.npy", "no array"),
        ("weights.npz", "no archive"),
        ("LICENSE", "Apache"),
    ] {
        fs::write(at(name), content)?;
        assert_harmless(embed("noon --output").arg(name), "would replace a file that is not");
    }
    stdout(&mut embed("noon --output kept.npy"));
    fs::set_permissions(at("kept.npy"), fs::Permissions::from_mode(0o444))?;
    assert_harmless(&mut embed("ferry --output kept.npy"), "read-only");
    Ok(())
}

#[test]
fn a_link_stays_and_its_file_is_replaced_whole_or_not_at_all() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let embed = |args: &str| text_command(folder.path(), "embed", args);
    symlink("first.jsonl", folder.path().join("latest.jsonl"))?;
    fs::write(folder.path().join("latin1.txt"), b"tea\ncaf\xe9\n")?;
    for text in ["noon", "ferry"] {
        assert_harmless(&mut embed("--file latin1.txt --window 1 --output latest.jsonl"), "line 2");
        stdout(embed("--output latest.jsonl").arg(text));
        assert!(folder.path().join("latest.jsonl").is_symlink());
        assert_eq!(
            fs::read_to_string(folder.path().join("first.jsonl"))?,
            stdout(embed("--json").arg(text))
        );
    }
    Ok(())
}

#[test]
fn a_descriptor_is_written_to_and_not_replaced() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (log, rerank) =
        (folder.path().join("log"), |args| text_command(folder.path(), "rerank", args));
    fs::write(&log, "before\n")?;
    stdout(rerank("noon --output /dev/stdout").stdout(File::options().append(true).open(&log)?));
    assert_eq!(fs::read_to_string(log)?, format!("before\n{}", stdout(&mut rerank("noon"))));
    Ok(())
}

/// Starts `command` and gives it more than a pipe holds, so that it is at work when this returns.
fn at_work(command: &mut Command) -> Result<Child> {
    let mut child = command.stdin(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let line = format!("noon{}\n", " ".repeat(4096));
    child.stdin.as_ref().unwrap().write_all(line.repeat(64).as_bytes())?;
    assert!(child.try_wait()?.is_none());
    Ok(child)
}

#[test]
fn a_signal_leaves_the_old_file_and_no_other() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let rerank = |args: &str| text_command(folder.path(), "rerank", args);
    stdout(&mut rerank("noon --output old.jsonl"));
    let before = contents(folder.path());
    // Unlike Ctrl-C, this is not ignored by tests that were started in the background.
    let signal = Signal::SIGTERM;
    for output in ["old.jsonl", "new.npy"] {
        let mut child = at_work(rerank("--file - --window 1 --output").arg(output))?;
        let _still_open = child.stdin.take();
        kill(Pid::from_raw(child.id().try_into()?), signal)?;
        assert_eq!(child.wait()?.signal(), Some(signal as i32));
        assert!(contents(folder.path()) == before);
    }
    Ok(())
}

#[test]
fn a_signal_that_is_ignored_stays_ignored() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let rerank = text_command(folder.path(), "rerank", "--file - --output out.txt");
    let mut child = at_work(&mut after("trap '' HUP", &rerank))?;
    kill(Pid::from_raw(child.id().try_into()?), Signal::SIGHUP)?;
    assert!(child.wait()?.success());
    assert_eq!(fs::read_to_string(folder.path().join("out.txt"))?.lines().count(), 64);
    Ok(())
}

#[test]
fn run_replaces_only_earlier_outputs() -> Result<()> {
    let folder = with_echo(&[port("x", DType::F32, &[1])])?;
    let run = |args: &str| command(folder.path(), &format!("run model.onnx --output-dir . {args}"));
    for (format, file) in [("npy", "x.npy"), ("json", "x.json"), ("pb", "output_0.pb")] {
        let (flags, path) = (format!("--output-format {format}"), folder.path().join(file));
        for _ in 0..2 {
            stdout(&mut run(&format!("{flags} --input x=1")));
        }
        assert_harmless(&mut run(&format!("{flags} --input {file}")), "would replace the input");
        match format {
            "json" => fs::write(path, r#"{"hidden_size": 48}"#)?,
            _ => fs::write(path, fs::read(folder.path().join("model.onnx"))?)?,
        }
        assert_harmless(&mut run(&format!("{flags} --input x=1")), "a file that is not");
    }
    Ok(())
}

#[test]
fn run_spares_the_models_external_data() -> Result<()> {
    let array = npy_of(&Tensor::vector([7u8]))?;
    let entries = [("location", "y.npy".into()), ("offset", (array.len() - 1).to_string())];
    let weight = TensorProto {
        name: Some("y".into()),
        data_type: Some(DType::U8.code()),
        data_location: Some(DataLocation::External.into()),
        external_data: entries
            .map(|(key, value)| StringStringEntryProto {
                key: Some(key.into()),
                value: Some(value),
            })
            .into(),
        ..TensorProto::default()
    };
    let output = vec![port("y", DType::U8, &[])];
    let folder =
        with_graph(GraphProto { initializer: vec![weight], output, ..GraphProto::default() })?;
    fs::write(folder.path().join("y.npy"), array)?;
    assert_harmless(
        &mut command(folder.path(), "run model.onnx --output-dir ."),
        "would replace the input",
    );
    Ok(())
}

#[test]
fn run_replaces_no_file_unless_it_can_write_them_all() -> Result<()> {
    let x = port("x", DType::F32, &[OPEN]);
    let listing = NodeProto {
        op_type: "SequenceConstruct".into(),
        input: vec!["x".into()],
        output: vec!["list".into()],
        ..NodeProto::default()
    };
    let output =
        vec![x.clone(), ValueInfoProto { name: Some("list".into()), ..ValueInfoProto::default() }];
    let folder = with_graph(GraphProto {
        node: vec![listing],
        input: vec![x],
        output,
        ..GraphProto::default()
    })?;
    let run = |args: &str| command(folder.path(), &format!("run model.onnx --output-dir . {args}"));
    stdout(&mut run("--input 1 --output x"));
    assert_harmless(&mut run("--input 2"), "cannot hold a sequence");
    for _ in 0..2 {
        stdout(&mut run("--input 2 --output-format pb"));
    }
    // As on a full disk.
    let many = format!("--output x --input [{}1]", "1,".repeat(1000));
    assert_harmless(&mut after("ulimit -f 1", &run(&many)), "cannot write ./x.npy");
    Ok(())
}

#[test]
fn run_writes_more_outputs_than_it_may_hold_open() -> Result<()> {
    let ports: Vec<_> = (0..60).map(|index| port(&format!("x{index}"), DType::F32, &[])).collect();
    let folder = with_echo(&ports)?;
    let mut run = command(folder.path(), "run model.onnx --output-dir out");
    run.args(ports.iter().map(|port| format!("--input={}=1", port.name())));
    stdout(&mut after("ulimit -n 40", &run));
    assert_eq!(contents(&folder.path().join("out")).len(), ports.len());
    Ok(())
}

#[test]
fn conversions_replace_only_their_own_kind_and_never_their_source() -> Result<()> {
    let folder = with_echo(&[port("x", DType::F32, &[1])])?;
    let (at, command) = (|name| folder.path().join(name), |args| command(folder.path(), args));
    fs::write(at("table.textproto"), TABLE)?;
    fs::write(at("notes.txt"), "# only a heading\n")?;
    fs::copy(at("model.onnx"), at("model.pb"))?;
    symlink("model.onnx", at("link.inferry"))?;
    symlink("notes.txt", at("notes.inferry"))?;
    for _ in 0..2 {
        stdout(&mut command("convert model.onnx model.inferry"));
        stdout(&mut command("rules convert table.textproto table.pb"));
        stdout(&mut command("rules convert table.pb copy.textproto"));
    }
    for (args, cause) in [
        ("convert model.inferry ./model.inferry --output x", "would replace the input"),
        ("convert model.onnx link.inferry", "would replace the input"),
        ("convert model.onnx notes.inferry", "not an Inferry model"),
        ("convert model.inferry model.onnx", "must end in .inferry"),
        ("rules convert table.pb table.pb", "would replace the input"),
        ("rules convert table.textproto model.pb", "not a rule table"),
        ("rules convert table.textproto model.onnx", "not a rule table"),
        ("rules convert table.textproto notes.txt", "not a rule table"),
    ] {
        assert_harmless(&mut command(args), cause);
    }
    Ok(())
}
