//! What an op takes and gives.

mod descriptor;
mod parse;
mod print;

use crate::error::invalid;
use crate::{Attr, AttrKind, IrError, Node};

/// An op's name, inputs, outputs and attributes. IR ops and frameworks' ops are described alike.
///
/// It is parsed from, and displayed as, one line of text:
///
/// ```
/// let text = r#"Pad(data, pads, value?) -> (output) {mode: string = "constant", axes: ints?}"#;
/// let signature: inferry_ir::Signature = text.parse()?;
/// assert_eq!(signature.input_index("value"), Some(2));
/// # Ok::<(), inferry_ir::IrError>(())
/// ```
///
/// | form | meaning |
/// | --- | --- |
/// | `x?` | an optional input or output |
/// | `xs...` | any number of them |
/// | `xs...N` | as many as the attribute `N` says, by its value or its length |
/// | `a: int` | a required attribute; see [`AttrKind`] for the types |
/// | `a: int?` | one that may be absent |
/// | `a: int = 1` | one with a default: a number, `"text"` with `\"`, `\\` and `\xNN`, a type's name, or a `[list]` |
/// | `a: type implied` | one that the inputs determine, so a rule may leave it unread; a default may follow |
#[derive(Clone, Debug, PartialEq)]
pub struct Signature {
    /// The op's name.
    pub name: String,
    /// The inputs, by position.
    pub inputs: Vec<Param>,
    /// The outputs, by position.
    pub outputs: Vec<Param>,
    /// The attributes.
    pub attrs: Vec<AttrSpec>,
}

/// A named input or output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Param {
    /// The name that rules and messages use.
    pub name: String,
    /// How many values it stands for.
    pub arity: Arity,
}

/// How many values a [`Param`] stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Arity {
    /// Exactly one.
    One,
    /// One or none.
    Optional,
    /// All that the other parameters leave.
    Variadic,
    /// As many as the attribute of this name says.
    Counted(String),
}

/// An attribute of an op.
#[derive(Clone, Debug, PartialEq)]
pub struct AttrSpec {
    /// Its name.
    pub name: String,
    /// Its type.
    pub kind: AttrKind,
    /// What its absence means.
    pub default: AttrDefault,
    /// Whether the node's inputs determine it, so that it says nothing new.
    pub implied: bool,
}

/// What the absence of an attribute means.
#[derive(Clone, Debug, PartialEq)]
pub enum AttrDefault {
    /// It is an error.
    Required,
    /// The op decides.
    Absent,
    /// The attribute has this value.
    Value(Attr),
}

impl Signature {
    /// The position of the input of this name.
    pub fn input_index(&self, name: &str) -> Option<usize> {
        self.inputs.iter().position(|param| param.name == name)
    }

    /// The position of the output of this name.
    pub fn output_index(&self, name: &str) -> Option<usize> {
        self.outputs.iter().position(|param| param.name == name)
    }

    /// The attribute of this name.
    pub fn attr(&self, name: &str) -> Option<&AttrSpec> {
        self.attrs.iter().find(|spec| spec.name == name)
    }

    /// The value that an attribute has when a node leaves it out.
    pub fn default_of(&self, name: &str) -> Option<&Attr> {
        match &self.attr(name)?.default {
            AttrDefault::Value(value) => Some(value),
            _ => None,
        }
    }

    /// Checks that a node has the inputs, outputs and attributes that this op takes.
    /// Any output may be unwanted.
    pub fn check(&self, node: &Node) -> Result<(), IrError> {
        for (what, params, given) in
            [("inputs", &self.inputs, &node.inputs), ("outputs", &self.outputs, &node.outputs)]
        {
            let bounded =
                params.iter().all(|param| matches!(param.arity, Arity::One | Arity::Optional));
            let count = given.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
            if bounded && count > params.len() {
                return Err(invalid!(
                    "it has {count} {what}, but {} has at most {}",
                    self.name,
                    params.len()
                ));
            }
        }
        let mut fixed = self
            .inputs
            .iter()
            .take_while(|param| matches!(param.arity, Arity::One | Arity::Optional))
            .enumerate();
        if let Some((_, param)) =
            fixed.find(|(index, param)| param.arity == Arity::One && node.input(*index).is_none())
        {
            return Err(invalid!("its input {:?} is missing", param.name));
        }
        for (name, value) in node.attrs.iter() {
            let spec = self
                .attr(name)
                .ok_or_else(|| invalid!("{} has no attribute {name:?}", self.name))?;
            if spec.kind != value.kind() {
                return Err(invalid!(
                    "attribute {name:?} has type {}, expected {}",
                    value.kind(),
                    spec.kind
                ));
            }
        }
        let missing = |spec: &&AttrSpec| {
            spec.default == AttrDefault::Required && node.attrs.get(&spec.name).is_none()
        };
        match self.attrs.iter().find(missing) {
            Some(spec) => Err(invalid!("its attribute {:?} is missing", spec.name)),
            None => Ok(()),
        }
    }
}
