//! Signatures as `org.nd4j.ir` op descriptors.

use inferry_proto::nd4j::arg_descriptor::ArgType;
use inferry_proto::nd4j::{ArgDescriptor, OpDescriptor};

use super::{Arity, AttrDefault, AttrSpec, Param, Signature};
use crate::AttrKind;

/// ND4J has no argument type for a tensor or graph attribute. Those are written as `STRING`
/// arguments, with the real type's name as their value.
const WIRE_TYPES: [(ArgType, AttrKind, AttrKind); 4] = [
    (ArgType::Int64, AttrKind::Int, AttrKind::Ints),
    (ArgType::Float, AttrKind::Float, AttrKind::Floats),
    (ArgType::DataType, AttrKind::Type, AttrKind::Types),
    (ArgType::String, AttrKind::String, AttrKind::Strings),
];

impl From<&Signature> for OpDescriptor {
    /// Keeps names, types and what is optional. Default values are the op's own business.
    fn from(signature: &Signature) -> OpDescriptor {
        let mut args = Vec::new();
        for (arg_type, params) in
            [(ArgType::InputTensor, &signature.inputs), (ArgType::OutputTensor, &signature.outputs)]
        {
            args.extend(params.iter().zip(0..).map(|(param, arg_index)| ArgDescriptor {
                name: param.name.clone(),
                arg_type: arg_type.into(),
                arg_index,
                arg_optional: param.arity == Arity::Optional,
                is_array: !matches!(param.arity, Arity::One | Arity::Optional),
                ..ArgDescriptor::default()
            }));
        }
        for spec in &signature.attrs {
            let wire = WIRE_TYPES.iter().find(|(_, one, many)| [*one, *many].contains(&spec.kind));
            let arg_type = wire.map_or(ArgType::String, |wire| wire.0).into();
            args.push(ArgDescriptor {
                name: spec.name.clone(),
                arg_type,
                arg_index: args.iter().filter(|arg| arg.arg_type == arg_type).count() as i32,
                arg_optional: spec.default != AttrDefault::Required,
                is_array: wire.is_some_and(|wire| wire.2 == spec.kind),
                string_value: if wire.is_none() { spec.kind.name().into() } else { String::new() },
                ..ArgDescriptor::default()
            });
        }
        OpDescriptor {
            name: signature.name.clone(),
            arg_descriptor: args,
            ..OpDescriptor::default()
        }
    }
}

impl From<&OpDescriptor> for Signature {
    fn from(descriptor: &OpDescriptor) -> Signature {
        let mut args: Vec<&ArgDescriptor> = descriptor.arg_descriptor.iter().collect();
        args.sort_by_key(|arg| arg.arg_index);
        let params = |arg_type| {
            args.iter().filter(|arg| arg.arg_type() == arg_type).map(|arg| param(arg)).collect()
        };
        Signature {
            name: descriptor.name.clone(),
            inputs: params(ArgType::InputTensor),
            outputs: params(ArgType::OutputTensor),
            attrs: descriptor.arg_descriptor.iter().filter_map(attr).collect(),
        }
    }
}

fn param(arg: &ArgDescriptor) -> Param {
    let arity = match (arg.is_array, arg.arg_optional) {
        (true, _) => Arity::Variadic,
        (false, true) => Arity::Optional,
        (false, false) => Arity::One,
    };
    Param { name: arg.name.clone(), arity }
}

fn attr(arg: &ArgDescriptor) -> Option<AttrSpec> {
    let arg_type = match arg.arg_type() {
        ArgType::Int32 | ArgType::Bool => ArgType::Int64,
        ArgType::Double => ArgType::Float,
        other => other,
    };
    let (_, one, many) = WIRE_TYPES.into_iter().find(|wire| wire.0 == arg_type)?;
    let named = AttrKind::ALL.iter().copied().find(|kind| kind.name() == arg.string_value);
    let kind = named.unwrap_or(if arg.is_array { many } else { one });
    let default = if arg.arg_optional { AttrDefault::Absent } else { AttrDefault::Required };
    Some(AttrSpec { name: arg.name.clone(), kind, default, implied: false })
}
