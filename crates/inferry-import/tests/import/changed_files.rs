//! A model whose files are replaced in the middle of its import.

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};

use inferry_import::rules::{RuleTable, Rules};
use inferry_import::{ImportError, Importer};
use inferry_ir::{Node, Program};
use inferry_proto::Message;
use inferry_tensor::Memory;

use crate::support::{assert_refused, model};

type Change = fn(&Path);

thread_local! {
    /// What the expander does to which folder.
    static MEANWHILE: Cell<Option<(Change, PathBuf)>> = const { Cell::new(None) };
}

/// Imports a model whose first node makes `change`. Its last is a constant with the fields `data`.
fn import_during(change: Change, data: &str) -> Result<Program, ImportError> {
    let graph = format!(
        "input {{ name: 'x' }} output {{ name: 'y' }} output {{ name: 'w' }}
         node {{ op_type: 'Neg' input: 'x' output: 'y' }}
         initializer {{ name: 'early' data_type: 2 dims: 100000 {data} }}
         node {{ op_type: 'Constant' output: 'w'
                attribute {{ name: 'value' type: TENSOR t {{ data_type: 2 dims: 100000 {data} }} }} }}"
    );
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("model.onnx"), model(18, &graph, "").encode_to_vec()).unwrap();
    fs::write(folder.path().join("w.bin"), [1; 100_000]).unwrap();

    let table = "mappings { frameworkName: 'onnx' inputFrameworkOpName: 'Neg' expander: 'change' }";
    let mut rules = Rules::builtin();
    rules.add_table(RuleTable::from_text("test", table)?);
    rules.add_expander("change", |expansion| {
        let (change, folder) = MEANWHILE.take().unwrap();
        change(&folder);
        let node = Node::new("Identity", [expansion.input("X")], expansion.outputs("Y"));
        expansion.emit(node)
    });
    MEANWHILE.set(Some((change, folder.path().into())));
    Importer::new(Memory::default())
        .with_rules(rules)?
        .import_onnx_file(&folder.path().join("model.onnx"))
}

fn rename_over(path: PathBuf) {
    fs::write(path.with_extension("new"), [2; 100_000]).unwrap();
    fs::rename(path.with_extension("new"), path).unwrap();
}

#[test]
fn a_model_that_is_overwritten_is_refused_and_one_that_is_renamed_over_is_read_whole() {
    let data = format!("raw_data: '{}'", "a".repeat(100_000));
    let emptied: Change = |folder| fs::write(folder.join("model.onnx"), "").unwrap();
    let overwritten: Change = |folder| fs::write(folder.join("model.onnx"), [2; 300_000]).unwrap();
    for change in [emptied, overwritten] {
        assert_refused(import_during(change, &data), "changed while it was being read");
    }
    let renamed_over = import_during(|folder| rename_over(folder.join("model.onnx")), &data);
    assert!(renamed_over.unwrap().to_proto() == import_during(|_| (), &data).unwrap().to_proto());
}

#[test]
fn external_data_is_not_mixed_with_that_of_another_model() {
    let data = "data_location: EXTERNAL external_data { key: 'location' value: 'w.bin' }";
    assert!(import_during(|_| (), data).is_ok());
    let changes: [Change; 2] = [
        |folder| rename_over(folder.join("w.bin")),
        |folder| rename_over(folder.join("model.onnx")),
    ];
    for change in changes {
        assert_refused(import_during(change, data), "changed while it was being read");
    }
}
