//! What flows along a graph's edges.

use std::fmt;
use std::sync::Arc;

use inferry_tensor::{Element, Memory, SparseTensor, Tensor};
use ndarray::{ArrayView, Dimension};

use crate::{Error, ErrorKind, List, Map, Table};

/// An input, output or intermediate result of a graph. Clones share their contents.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// A dense tensor.
    Tensor(Tensor),
    /// A tensor that stores only some of its elements. The others are zero.
    Sparse(Arc<SparseTensor>),
    /// A list of values. Its only owner can change it without a copy.
    Sequence(Arc<Vec<Value>>),
    /// A value that may be absent.
    Optional(Option<Arc<Value>>),
    /// A typed list of tensors. Its only owner can change it without a copy.
    List(Arc<List>),
    /// A map from integers or strings to single numbers or strings.
    Map(Arc<Map>),
    /// A lookup table.
    Table(Table),
}

impl Value {
    /// A sequence of these values.
    pub fn sequence(items: impl IntoIterator<Item = impl Into<Value>>) -> Value {
        Value::Sequence(Arc::new(items.into_iter().map(Into::into).collect()))
    }

    /// The tensor, if this is one.
    #[inline]
    pub fn as_tensor(&self) -> Option<&Tensor> {
        match self {
            Value::Tensor(tensor) => Some(tensor),
            _ => None,
        }
    }

    /// The tensor, or an error that says what this is instead.
    #[inline]
    pub fn tensor(&self) -> Result<&Tensor, Error> {
        self.as_tensor().ok_or_else(|| self.not_a_tensor())
    }

    /// [`tensor`](Self::tensor), by value.
    pub fn into_tensor(self) -> Result<Tensor, Error> {
        match self {
            Value::Tensor(tensor) => Ok(tensor),
            other => Err(other.not_a_tensor()),
        }
    }

    /// The sparse tensor, if this is one.
    pub fn as_sparse(&self) -> Option<&SparseTensor> {
        match self {
            Value::Sparse(sparse) => Some(sparse),
            _ => None,
        }
    }

    /// The tensor's elements as an `ndarray` view. Nothing is copied.
    pub fn view<T: Element, D: Dimension>(&self) -> Result<ArrayView<'_, T, D>, Error> {
        Ok(self.tensor()?.view()?)
    }

    /// This value with a copy in the place of each [borrowed](Tensor::is_borrowed) tensor that it
    /// is, or holds as a sequence or an optional.
    pub fn unborrowed(self, memory: &Memory) -> Result<Value, Error> {
        let copy = |value: &Value| value.clone().unborrowed(memory);
        Ok(match self {
            Value::Tensor(tensor) if tensor.is_borrowed() => {
                memory.make_mut(tensor)?.finish().into()
            }
            Value::Sequence(items) => {
                Value::Sequence(Arc::new(items.iter().map(copy).collect::<Result<_, _>>()?))
            }
            Value::Optional(Some(held)) => Value::Optional(Some(Arc::new(copy(&held)?))),
            other => other,
        })
    }

    fn not_a_tensor(&self) -> Error {
        Error::new(ErrorKind::BadInput, format!("expected a tensor, found {}", self.kind()))
    }

    /// What sort of value this is, for messages: "a tensor", "a sequence".
    pub fn kind(&self) -> &'static str {
        match self {
            Value::Tensor(_) => "a tensor",
            Value::Sparse(_) => "a sparse tensor",
            Value::Sequence(_) => "a sequence",
            Value::Optional(_) => "an optional",
            Value::List(_) => "a tensor list",
            Value::Map(_) => "a map",
            Value::Table(_) => "a lookup table",
        }
    }

    /// The bytes that the contents take in memory.
    pub fn size_in_bytes(&self) -> usize {
        match self {
            Value::Tensor(tensor) => tensor.size_in_bytes(),
            Value::Sparse(sparse) => {
                sparse.indices().size_in_bytes() + sparse.values().size_in_bytes()
            }
            Value::Sequence(items) => items.iter().map(Value::size_in_bytes).sum(),
            Value::Optional(held) => held.as_deref().map_or(0, Value::size_in_bytes),
            Value::List(list) => list.size_in_bytes(),
            Value::Map(map) => map.keys().size_in_bytes() + map.values().size_in_bytes(),
            Value::Table(table) => table.size_in_bytes(),
        }
    }
}

impl From<Tensor> for Value {
    fn from(tensor: Tensor) -> Value {
        Value::Tensor(tensor)
    }
}

impl From<SparseTensor> for Value {
    fn from(sparse: SparseTensor) -> Value {
        Value::Sparse(Arc::new(sparse))
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Tensor(tensor) => tensor.fmt(f),
            Value::Sparse(sparse) => {
                let (dtype, count) = (sparse.dtype(), sparse.entry_count());
                write!(f, "sparse {dtype}{:?} with {count} entries", sparse.shape())
            }
            Value::Sequence(items) => match items.first() {
                Some(first) => write!(f, "sequence of {}, starting with {first}", items.len()),
                None => f.write_str("empty sequence"),
            },
            Value::Optional(Some(held)) => write!(f, "optional {held}"),
            Value::Optional(None) => f.write_str("none"),
            Value::List(list) => list.fmt(f),
            Value::Map(map) => write!(f, "map from {} to {}", map.keys(), map.values()),
            Value::Table(table) => write!(f, "{table:?}"),
        }
    }
}
