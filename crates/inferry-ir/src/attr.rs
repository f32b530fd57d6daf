//! A node's attributes: the arguments that are fixed in the model.

use std::fmt;

use inferry_tensor::{DType, Tensor};

use crate::Graph;

macro_rules! attrs {
    ($($variant:ident($type:ty) = $name:literal, $doc:literal;)*) => {
        /// The value of an attribute.
        #[derive(Clone, Debug, PartialEq)]
        pub enum Attr {
            $(#[doc = $doc] $variant($type),)*
        }

        /// The type of an attribute.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum AttrKind {
            $(#[doc = $doc] $variant,)*
        }

        impl Attr {
            /// The type of this value.
            pub fn kind(&self) -> AttrKind {
                match self { $(Attr::$variant(_) => AttrKind::$variant,)* }
            }
        }

        impl AttrKind {
            /// Every attribute type.
            pub const ALL: &[AttrKind] = &[$(AttrKind::$variant),*];

            /// The name in signatures and messages.
            pub fn name(self) -> &'static str {
                match self { $(AttrKind::$variant => $name,)* }
            }
        }

        $(impl From<$type> for Attr {
            fn from(value: $type) -> Attr {
                Attr::$variant(value)
            }
        })*
    };
}

attrs! {
    Int(i64) = "int", "An integer; booleans are 0 and 1.";
    Float(f32) = "float", "A real number.";
    String(Vec<u8>) = "string", "Any bytes.";
    Type(DType) = "type", "An element type.";
    Tensor(Tensor) = "tensor", "A tensor.";
    Graph(Graph) = "graph", "A subgraph.";
    Ints(Vec<i64>) = "ints", "A list of integers.";
    Floats(Vec<f32>) = "floats", "A list of real numbers.";
    Strings(Vec<Vec<u8>>) = "strings", "A list of byte strings.";
    Types(Vec<DType>) = "types", "A list of element types.";
    Tensors(Vec<Tensor>) = "tensors", "A list of tensors.";
    Graphs(Vec<Graph>) = "graphs", "A list of subgraphs.";
}

impl Attr {
    /// The subgraphs that this attribute holds.
    pub fn graphs(&self) -> &[Graph] {
        match self {
            Attr::Graph(graph) => std::slice::from_ref(graph),
            Attr::Graphs(graphs) => graphs,
            _ => &[],
        }
    }

    /// The subgraphs that this attribute holds, for changing.
    pub fn graphs_mut(&mut self) -> &mut [Graph] {
        match self {
            Attr::Graph(graph) => std::slice::from_mut(graph),
            Attr::Graphs(graphs) => graphs,
            _ => &mut [],
        }
    }
}

impl Attr {
    /// The size of the data that it holds. A list as short as a shape is a setting, and counts as 0.
    pub(crate) fn weight_bytes(&self) -> usize {
        let is_long = |len: usize| len > crate::Fact::MOST_ELEMENTS;
        match self {
            Attr::Tensor(tensor) => tensor.size_in_bytes(),
            Attr::Tensors(tensors) => tensors.iter().map(Tensor::size_in_bytes).sum(),
            Attr::Ints(list) if is_long(list.len()) => size_of_val(&list[..]),
            Attr::Floats(list) if is_long(list.len()) => size_of_val(&list[..]),
            Attr::Strings(list) if is_long(list.len()) => list.iter().map(Vec::len).sum(),
            _ => self.graphs().iter().map(Graph::weight_bytes).sum(),
        }
    }
}

impl From<&str> for Attr {
    fn from(text: &str) -> Attr {
        Attr::String(text.into())
    }
}

impl From<bool> for Attr {
    fn from(flag: bool) -> Attr {
        Attr::Int(flag.into())
    }
}

impl fmt::Display for AttrKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Attributes by name, kept in the order of their names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attrs(Vec<(String, Attr)>);

impl Attrs {
    /// The attribute of this name.
    pub fn get(&self, name: &str) -> Option<&Attr> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, attr)| attr)
    }

    /// Sets an attribute, replacing any of the same name.
    pub fn set(&mut self, name: &str, value: impl Into<Attr>) {
        match self.0.binary_search_by(|(key, _)| key.as_str().cmp(name)) {
            Ok(index) => self.0[index].1 = value.into(),
            Err(index) => self.0.insert(index, (name.into(), value.into())),
        }
    }

    /// Takes an attribute out.
    pub fn remove(&mut self, name: &str) -> Option<Attr> {
        let index = self.0.iter().position(|(key, _)| key == name)?;
        Some(self.0.remove(index).1)
    }

    /// Every name and value.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Attr)> {
        self.0.iter().map(|(name, attr)| (name.as_str(), attr))
    }

    /// Every subgraph, in the order of the attributes' names.
    pub fn graphs(&self) -> impl Iterator<Item = &Graph> {
        self.0.iter().flat_map(|(_, attr)| attr.graphs())
    }

    /// Every subgraph, for changing.
    pub fn graphs_mut(&mut self) -> impl Iterator<Item = &mut Graph> {
        self.0.iter_mut().flat_map(|(_, attr)| attr.graphs_mut())
    }
}

impl<N: AsRef<str>> FromIterator<(N, Attr)> for Attrs {
    fn from_iter<I: IntoIterator<Item = (N, Attr)>>(pairs: I) -> Attrs {
        let mut attrs = Attrs::default();
        pairs.into_iter().for_each(|(name, value)| attrs.set(name.as_ref(), value));
        attrs
    }
}
