//! The generated types against bytes from elsewhere: `write_data.py` wrote the ONNX files, and
//! TensorFlow the SavedModel.

use inferry_proto::onnx::tensor_shape_proto::dimension::Value::{DimParam, DimValue};
use inferry_proto::onnx::{
    MapProto, ModelProto, OptionalProto, SequenceProto, attribute_proto, type_proto,
};
use inferry_proto::tensorflow::SavedModel;
use inferry_proto::{Bytes, Message, nd4j};

const MODEL: &[u8] = include_bytes!("data/model.onnx");

#[test]
fn a_model_decodes() {
    let model = ModelProto::decode(MODEL).unwrap();
    assert_eq!((model.ir_version(), model.opset_import[0].version()), (10, 18));
    assert_eq!(model.functions[0].attribute, ["axes"]);

    let graph = model.graph.unwrap();
    assert_eq!(graph.node[0].input, ["x", ""]);
    let [axes, body] = &graph.node[0].attribute[..] else { panic!("two attributes") };
    assert_eq!((axes.r#type(), &*axes.ints), (attribute_proto::AttributeType::Ints, &[-1, 2][..]));
    assert_eq!(body.g.as_ref().unwrap().name(), "body");

    let sparse = &graph.sparse_initializer[0];
    assert_eq!(sparse.values.as_ref().unwrap().float_data, [7.0]);
    assert_eq!(sparse.indices.as_ref().unwrap().int64_data, [3]);
}

#[test]
fn a_sparse_input_has_an_element_type_and_a_shape() {
    let input = ModelProto::decode(MODEL).unwrap().graph.unwrap().input.remove(0);
    let Some(type_proto::Value::SparseTensorType(sparse)) = input.r#type.unwrap().value else {
        panic!("not sparse");
    };
    let dims: Vec<_> = sparse.shape.clone().unwrap().dim.into_iter().map(|dim| dim.value).collect();
    assert_eq!(sparse.elem_type(), 1);
    assert_eq!(dims, [Some(DimParam("batch".into())), Some(DimValue(3)), None]);
}

#[test]
fn weights_are_slices_of_the_file() {
    let graph = ModelProto::decode(Bytes::from_static(MODEL)).unwrap().graph.unwrap();
    let raw = graph.initializer[0].raw_data();
    assert_eq!(raw[..], [1f32.to_le_bytes(), (-2f32).to_le_bytes()].concat());
    assert!(MODEL.as_ptr_range().contains(&raw.as_ptr()));
}

#[test]
fn sequences_maps_and_optionals_decode() {
    let sequence = SequenceProto::decode(&include_bytes!("data/sequence.pb")[..]).unwrap();
    assert_eq!(sequence.tensor_values.iter().map(|t| t.dims[0]).collect::<Vec<_>>(), [2, 1]);

    let map = MapProto::decode(&include_bytes!("data/map.pb")[..]).unwrap();
    assert_eq!(map.keys, [4]);
    assert_eq!(map.values.unwrap().tensor_values[0], sequence.tensor_values[0]);

    let optional = OptionalProto::decode(&include_bytes!("data/optional.pb")[..]).unwrap();
    assert_eq!(optional.name(), "maybe");
    assert_eq!(optional.tensor_value.unwrap(), sequence.tensor_values[0]);
}

#[test]
fn added_declaration_fields_stay_clear_of_nd4js() {
    let declaration =
        nd4j::MapperDeclaration { op_name: "A".into(), since_version: 7, ..Default::default() };
    // Field 2 as a string, then field 100 as a varint.
    assert_eq!(declaration.encode_to_vec(), [0x12, 1, b'A', 0xa0, 0x06, 7]);
}

#[test]
fn a_model_is_encoded_as_it_was() {
    for file in [MODEL, include_bytes!("data/zeros.onnx")] {
        assert_eq!(ModelProto::decode(file).unwrap().encode_to_vec(), file);
    }
}

#[test]
fn a_saved_model_keeps_what_only_python_reads() {
    let file = include_bytes!("data/saved_model.pb");
    let model = SavedModel::decode(&file[..]).unwrap();
    let (graph, written) = (&model.meta_graphs[0], model.encode_to_vec());
    let op_list = graph.meta_info_def.as_ref().unwrap().stripped_op_list();
    for part in [graph.object_graph_def(), op_list] {
        assert!(part.len() > 100);
        let holds_part = |file: &[u8]| file.windows(part.len()).any(|bytes| bytes == part);
        assert!(holds_part(file) && holds_part(&written));
    }
    assert_eq!(SavedModel::decode(&*written).unwrap(), model);
}
