//! Tensors in ONNX models, beside them, and in `.pb` files.

use std::fs;
use std::path::Path;

use inferry_import::onnx::{decode_name, decode_value, encode_value};
use inferry_import::{ImportError, Importer};
use inferry_ir::{ErrorKind, Value, ValueType};
use inferry_proto::Message;
use inferry_proto::onnx::ModelProto;
use inferry_tensor::{DType, Memory, Tensor};

use crate::support::{assert_refused, import, main_graph, model, numbers};

fn initializer(fields: &str) -> ModelProto {
    model(18, &format!("initializer {{ name: 'w' {fields} }}"), "")
}

fn external(location: &str, offset: u64) -> ModelProto {
    initializer(&format!(
        "data_type: 2 dims: 2 data_location: EXTERNAL
         external_data {{ key: 'location' value: '{location}' }}
         external_data {{ key: 'offset' value: '{offset}' }}"
    ))
}

/// Saves a model in `folder`, imports that file, and gives its first constant.
fn first_constant(folder: &Path, model: &ModelProto) -> Result<Tensor, ImportError> {
    let path = folder.join("model.onnx");
    fs::write(&path, model.encode_to_vec()).unwrap();
    let graph = main_graph(Importer::new(Memory::default()).import_onnx_file(&path)?);
    Ok(graph.values[0].fact.tensor_value().unwrap().clone())
}

#[test]
fn every_element_type_is_read_from_raw_and_listed_data_and_written_back() {
    let model = ModelProto::decode(&include_bytes!("../data/element_types.onnx")[..]).unwrap();
    let graph = import(&model).unwrap();
    assert_eq!(graph.values.len(), 2 * (DType::ALL.len() - 1));
    for (info, proto) in graph.values.iter().zip(&model.graph.unwrap().initializer) {
        let tensor = info.fact.tensor_value().unwrap();
        let expected = match tensor.dtype() {
            DType::F8E8M0 => [1.0, 2.0, 4.0, 1.0, 2.0],
            dtype if dtype.is_unsigned() || dtype == DType::Bool => [1.0, 0.0, 1.0, 1.0, 0.0],
            _ => [1.0, -2.0, 0.0, -1.0, 1.0],
        };
        assert_eq!(numbers(tensor), expected, "{}", info.name);
        if info.name.starts_with("raw") {
            assert_eq!(
                encode_value(&info.name, &tensor.clone().into()).unwrap(),
                proto.encode_to_vec()
            );
        }
    }
}

#[test]
fn data_must_fit_the_shape() {
    assert_refused(import(&initializer("data_type: 1 dims: 2 raw_data: 'abcd'")), "needs 8 bytes");
    assert_refused(import(&initializer("data_type: 1 dims: 1000000000000")), "but it has 0");
    assert_refused(import(&initializer("data_type: 8 dims: 2 string_data: 'a'")), "2 strings");
    assert_refused(import(&initializer("data_type: 1 dims: -8")), "negative");
    assert_refused(
        import(&initializer("data_type: 1 dims: [4294967296, 4294967296]")),
        "too large",
    );
    assert_refused(import(&initializer("dims: 0")), "tensor \"w\": its element type is undefined");
}

#[test]
fn sparse_initializers_take_either_index_layout() {
    let place = |indices: &str| {
        let values = "values { name: 'w' data_type: 1 dims: 1 float_data: 7 }";
        let sparse = format!(
            "sparse_initializer {{ dims: [2, 2] {values} indices {{ data_type: 7 {indices} }} }}"
        );
        import(&model(18, &sparse, "")).map(|graph| match graph.values[0].fact.value() {
            Some(Value::Sparse(sparse)) => sparse.indices().as_slice::<i64>().unwrap().to_vec(),
            other => panic!("expected a sparse constant, found {other:?}"),
        })
    };
    assert_eq!(place("dims: 1 int64_data: 2").unwrap(), [1, 0]);
    assert_eq!(place("dims: [1, 2] int64_data: [0, 1]").unwrap(), [0, 1]);
    assert_refused(place("dims: [1, 2] int64_data: [0, 2]"), "out of range");
}

#[test]
fn a_large_tensor_is_read_from_its_place_in_the_file_within_the_memory_limit() {
    let bytes: Vec<u8> = (0..100_000).map(|index| (index % 251) as u8).collect();
    let mut model = initializer("data_type: 2 dims: 100000");
    model.graph.as_mut().unwrap().initializer[0].raw_data = Some(bytes.clone().into());
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(first_constant(folder.path(), &model).unwrap(), Tensor::vector(bytes));

    let cramped =
        Importer::new(Memory::new(50_000)).import_onnx_file(&folder.path().join("model.onnx"));
    assert_eq!(cramped.unwrap_err().kind(), ErrorKind::OutOfMemory);
}

#[test]
fn external_data_stays_inside_the_folder() {
    let root = tempfile::tempdir().unwrap();
    let (folder, neighbour) = (root.path().join("model"), root.path().join("other.bin"));
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("w.bin"), [1, 2, 3]).unwrap();
    fs::write(&neighbour, [1, 2, 3]).unwrap();

    assert_eq!(first_constant(&folder, &external("w.bin", 1)).unwrap(), Tensor::vector([2u8, 3]));
    assert_refused(first_constant(&folder, &external("w.bin", 2)), "truncated");
    assert_refused(first_constant(&folder, &external("w.bin", u64::MAX)), "truncated");
    assert_refused(first_constant(&folder, &external("absent.bin", 0)), "absent.bin");
    assert_refused(first_constant(&folder, &external(".", 0)), "not a regular file");
    assert_refused(first_constant(&folder, &external("../other.bin", 0)), "outside");
    let absolute = neighbour.to_str().unwrap().replace('\\', "/");
    assert_refused(first_constant(&folder, &external(&absolute, 0)), "outside");
    assert_refused(import(&external("w.bin", 0)), "from a path");
}

#[cfg(unix)]
#[test]
fn a_link_may_leave_the_folder_only_for_the_blobs_of_a_cache() {
    use std::os::unix::fs::symlink;

    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("snapshots/revision/onnx");
    fs::create_dir_all(&folder).unwrap();
    for place in ["blobs", "other"] {
        fs::create_dir(root.path().join(place)).unwrap();
        fs::write(root.path().join(place).join("hash"), [1, 2]).unwrap();
        symlink(format!("../../../{place}/hash"), folder.join(place)).unwrap();
    }
    assert_eq!(first_constant(&folder, &external("blobs", 0)).unwrap(), Tensor::vector([1u8, 2]));
    assert_refused(first_constant(&folder, &external("other", 0)), "outside");
}

#[cfg(unix)]
#[test]
fn external_data_is_not_hidden_though_the_models_own_folder_may_be() {
    use std::os::unix::fs::symlink;

    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join(".cache");
    fs::create_dir_all(folder.join(".private")).unwrap();
    for name in ["w.bin", ".env", ".private/diary"] {
        fs::write(folder.join(name), [1, 2]).unwrap();
    }
    symlink(".env", folder.join("link")).unwrap();
    symlink(".private", folder.join("linked")).unwrap();
    assert_eq!(first_constant(&folder, &external("./w.bin", 0)).unwrap(), Tensor::vector([1u8, 2]));
    for location in [".env", "./.env", ".private/diary", "link", "linked/diary", ".absent"] {
        assert_refused(first_constant(&folder, &external(location, 0)), "hidden");
    }
}

#[test]
fn a_large_tensor_is_read_wherever_it_lies_and_must_fit_its_shape() {
    let bytes: String = (0..40_000u32).map(|index| char::from(b'a' + (index % 23) as u8)).collect();
    let constant = |name: &str, dims: usize| {
        format!(
            "node {{ op_type: 'Constant' output: '{name}' attribute {{ name: 'value' type: TENSOR
               t {{ data_type: 2 dims: {dims} raw_data: '{name}{bytes}' name: 'after the data' }} }} }}"
        )
    };
    let branch = |attribute: &str, name: &str, dims| {
        let graph = format!("{} output {{ name: '{name}' }}", constant(name, dims));
        format!("attribute {{ name: '{attribute}' type: GRAPH g {{ {graph} }} }}")
    };
    let nested = |dims| {
        let branches = branch("then_branch", "a", 40_001) + &branch("else_branch", "b", dims);
        let choice = format!("node {{ op_type: 'If' input: 'flag' output: 'y' {branches} }}");
        let ports = "input { name: 'flag' } output { name: 'y' } output { name: 'c' }";
        model(18, &format!("{choice} {} {ports}", constant("c", 40_001)), "").encode_to_vec()
    };
    let (folder, importer) = (tempfile::tempdir().unwrap(), Importer::new(Memory::default()));
    let import_file = |bytes: &[u8]| {
        fs::write(folder.path().join("model.onnx"), bytes).unwrap();
        importer.import_onnx_file(&folder.path().join("model.onnx"))
    };
    let sound = nested(40_001);
    assert!(
        import_file(&sound).unwrap().to_proto()
            == importer.import_onnx_bytes(&sound, &[]).unwrap().to_proto()
    );
    assert_refused(import_file(&nested(8)), "needs 8 bytes, but it has 40001");
    assert_refused(import_file(&sound[..50_000]), "truncated");

    // Damage to a tag or a length must not make the file mean something else than its bytes do.
    for at in (0..sound.len()).filter(|&at| !sound[at].is_ascii_lowercase()) {
        let mut damaged = sound.clone();
        damaged[at] ^= 1 << (at % 8);
        if let Ok(program) = import_file(&damaged) {
            let from_bytes = importer.import_onnx_bytes(&damaged, &[]).unwrap();
            assert!(program.to_proto() == from_bytes.to_proto(), "byte {at}");
        }
    }
}

#[test]
fn values_are_read_and_written_as_onnx_does() {
    let vector = Value::from(Tensor::vector([5i64, -6]));
    for (bytes, name, value) in [
        (&include_bytes!("../data/tensor.pb")[..], "one", vector.clone()),
        (
            include_bytes!("../data/sequence.pb"),
            "list",
            Value::sequence([vector.clone(), vector.clone()]),
        ),
        (
            include_bytes!("../data/optional.pb"),
            "maybe",
            Value::Optional(Some(vector.clone().into())),
        ),
    ] {
        assert_eq!(decode_name(bytes).unwrap(), name);
        assert_eq!(encode_value(name, &value).unwrap(), bytes);
        let decoded = decode_value(bytes, Some(&ValueType::of(&value)), &Memory::default());
        assert_eq!(decoded.unwrap(), (name.into(), value));
    }
    assert_eq!(decode_name(&encode_value("", &vector).unwrap()).unwrap(), "");
    assert_eq!(
        decode_value(b"\xff", None, &Memory::default()).unwrap_err().kind(),
        ErrorKind::BadInput
    );
}
