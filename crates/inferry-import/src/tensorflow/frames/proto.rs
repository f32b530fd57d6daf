//! Writing the few kinds of message that raising needs.

use inferry_proto::tensorflow::attr_value::{ListValue, Value};
use inferry_proto::tensorflow::op_def::ArgDef;
use inferry_proto::tensorflow::{
    AttrValue, DataType, NameAttrList, NodeDef, TensorProto, TensorShapeProto,
};

pub(super) fn node<'a>(
    name: &str,
    op: &str,
    input: Vec<String>,
    attrs: impl IntoIterator<Item = (&'a str, Value)>,
) -> NodeDef {
    let attrs =
        attrs.into_iter().map(|(key, value)| (key.into(), AttrValue { value: Some(value) }));
    NodeDef { name: name.into(), op: op.into(), input, attr: attrs.collect(), ..NodeDef::default() }
}

pub(super) fn int32_constant(name: &str, value: i32) -> NodeDef {
    let dtype = DataType::DtInt32.into();
    let tensor_shape = Some(TensorShapeProto::default());
    let tensor = TensorProto { dtype, tensor_shape, int_val: vec![value], ..Default::default() };
    let attrs = [("dtype", Value::Type(dtype)), ("value", Value::Tensor(tensor.into()))];
    node(name, "Const", Vec::new(), attrs)
}

pub(super) fn function(name: String) -> NameAttrList {
    NameAttrList { name, ..NameAttrList::default() }
}

pub(super) fn functions(func: Vec<NameAttrList>) -> Value {
    Value::List(ListValue { func, ..ListValue::default() }.into())
}

pub(super) fn argument(name: String) -> ArgDef {
    ArgDef { name, ..ArgDef::default() }
}
