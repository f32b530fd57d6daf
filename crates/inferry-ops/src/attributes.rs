//! Typed access to a node's attributes.

use inferry_ir::{Attr, Attrs, Graph, Signature};
use inferry_tensor::{DType, Tensor};

use crate::Result;
use crate::error::invalid;

/// A node's attributes, already checked against the op's signature, with its defaults behind them.
#[derive(Clone, Copy)]
pub struct Attributes<'a> {
    pub(crate) given: &'a Attrs,
    pub(crate) signature: &'a Signature,
}

impl<'a> Attributes<'a> {
    /// The value of an attribute. Ask for an `Option` if the signature lets it be absent.
    ///
    /// # Panics
    /// If `T` contradicts the signature, which is a fault of the op and not of any model.
    pub fn get<T: FromAttr<'a>>(&self, name: &str) -> T {
        T::from_attr(self.given.get(name).or_else(|| self.signature.default_of(name)))
            .unwrap_or_else(|| {
                panic!("{} reads {name:?} against its own signature", self.signature.name)
            })
    }

    /// The meaning of a string attribute that names one of a few `choices`.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let given: &str = self.get(name);
        choices.iter().find(|(text, _)| *text == given).map(|(_, meaning)| *meaning).ok_or_else(
            || {
                let known: Vec<&str> = choices.iter().map(|(text, _)| *text).collect();
                invalid!("attribute {name:?} is {given:?}, expected one of {known:?}")
            },
        )
    }
}

/// A Rust type that an attribute can be read as.
pub trait FromAttr<'a>: Sized {
    /// The value, or `None` if the attribute is absent or of another type.
    fn from_attr(attr: Option<&'a Attr>) -> Option<Self>;
}

impl<'a, T: FromAttr<'a>> FromAttr<'a> for Option<T> {
    fn from_attr(attr: Option<&'a Attr>) -> Option<Self> {
        if attr.is_some() { T::from_attr(attr).map(Some) } else { Some(None) }
    }
}

macro_rules! from_attr {
    ($($type:ty: $variant:ident($held:ident) => $value:expr;)*) => {$(
        impl<'a> FromAttr<'a> for $type {
            fn from_attr(attr: Option<&'a Attr>) -> Option<Self> {
                if let Attr::$variant($held) = attr? { Some($value) } else { None }
            }
        }
    )*};
}

from_attr! {
    i64: Int(value) => *value;
    bool: Int(value) => *value != 0;
    f32: Float(value) => *value;
    DType: Type(value) => *value;
    &'a [u8]: String(bytes) => bytes;
    &'a str: String(bytes) => str::from_utf8(bytes).unwrap_or("\u{fffd}");
    &'a Tensor: Tensor(tensor) => tensor;
    &'a Graph: Graph(graph) => graph;
    &'a [i64]: Ints(values) => values;
    &'a [f32]: Floats(values) => values;
    &'a [Vec<u8>]: Strings(values) => values;
    &'a [DType]: Types(values) => values;
    &'a [Tensor]: Tensors(values) => values;
    &'a [Graph]: Graphs(values) => values;
}
