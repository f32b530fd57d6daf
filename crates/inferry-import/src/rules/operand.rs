//! Where a target's input or attribute comes from, and how tables spell that.

use inferry_ir::{Attr, AttrKind};
use inferry_proto::nd4j::arg_descriptor::ArgType;
use inferry_proto::nd4j::{ArgDescriptor, MappingRule};
use inferry_tensor::DType;

use super::RuleFunction;
use super::convert::{parse_attr, parse_tensor, split_list};
use crate::Result;

pub(super) enum Operand {
    Omitted,
    Literal(Attr),
    /// An earlier step's result, a source input or a source attribute: the first of that name.
    Named(String),
    Computed {
        function: RuleFunction,
        source: String,
        parameters: Vec<String>,
    },
    /// Cast to the element type of the value of this name.
    Like(Box<Operand>, String),
    /// Cast to the element type of this name, or to that in the source attribute of this name.
    As(Box<Operand>, String),
}

impl Operand {
    /// Reads `NAME`, `=LITERAL` or nothing, perhaps followed by `like NAME` or `as TYPE`.
    /// `target` is the type of the attribute that it is for; `None` for an input.
    pub(super) fn parse(text: &str, target: Option<AttrKind>) -> Result<Operand> {
        let is_tensor = matches!(target, None | Some(AttrKind::Tensor));
        let suffix = |word| {
            let (operand, name) = text.rsplit_once(word).filter(|_| is_tensor)?;
            (!name.contains(['"', ']'])).then(|| (operand, name.trim().to_owned()))
        };
        // A literal that will be cast is read at full precision, so that it is rounded only once.
        let exact = |text: &str| Operand::plain(text, None, DType::F64).map(Box::new);
        Ok(match (suffix(" like "), suffix(" as ")) {
            (Some((operand, name)), _) => Operand::Like(exact(operand)?, name),
            (_, Some((operand, name))) => Operand::As(exact(operand)?, name),
            _ => Operand::plain(text, target, DType::F32)?,
        })
    }

    fn plain(text: &str, target: Option<AttrKind>, float: DType) -> Result<Operand> {
        Ok(match (text.trim().strip_prefix('=').map(str::trim), target) {
            (Some(literal), Some(kind)) => Operand::Literal(parse_attr(kind, literal)?),
            (Some(literal), None) => Operand::Literal(parse_tensor(literal, float)?.into()),
            (None, _) if text.is_empty() => Operand::Omitted,
            (None, _) => Operand::Named(text.trim().into()),
        })
    }
}

/// The source and the parameters of a rule's entry: `SOURCE: P0, P1`, or its `transformerArgs`.
pub(super) fn source_and_parameters<'a>(
    rule: &MappingRule,
    target: &str,
    value: &'a str,
) -> (&'a str, Vec<String>) {
    if let Some((source, parameters)) = value.split_once(':') {
        return (source.trim(), split_list(parameters).into_iter().map(Into::into).collect());
    }
    let entry = rule.transformer_args.iter().rfind(|entry| entry.key == target);
    (value, entry.iter().flat_map(|entry| &entry.transformer_args).map(literal_text).collect())
}

/// A parameter as literal text. The field that is set decides, as `argType` is often left out.
pub(super) fn literal_text(arg: &ArgDescriptor) -> String {
    let dtype = DType::from_code(arg.data_type_value.into());
    match arg {
        _ if !arg.string_value.is_empty() || arg.arg_type() == ArgType::String => {
            arg.string_value.clone()
        }
        _ if arg.int64_value != 0 => arg.int64_value.to_string(),
        _ if arg.int32_value != 0 => arg.int32_value.to_string(),
        _ if arg.double_value != 0.0 => format!("{:?}", arg.double_value),
        _ if arg.float_value != 0.0 => format!("{:?}", arg.float_value),
        _ if arg.bool_value || arg.arg_type() == ArgType::Bool => arg.bool_value.to_string(),
        _ => dtype.map_or("0", DType::name).into(),
    }
}
