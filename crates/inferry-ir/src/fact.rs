//! What is known of a value before a run.

use std::fmt;

use inferry_tensor::{DType, Tensor};

use crate::{Dim, Value};

/// The sort of a value, with as much of its element type and shape as is known.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum ValueType {
    /// Nothing is known.
    #[default]
    Unknown,
    /// A dense tensor.
    Tensor {
        /// The element type, if known.
        dtype: Option<DType>,
        /// The dimensions, if the rank is known.
        shape: Option<Vec<Dim>>,
    },
    /// A tensor that may be sparse or dense.
    Sparse {
        /// The element type, if known.
        dtype: Option<DType>,
        /// The dimensions of the dense tensor, if the rank is known.
        shape: Option<Vec<Dim>>,
    },
    /// A sequence whose items all fit this type.
    Sequence(Box<ValueType>),
    /// A value of this type, or none.
    Optional(Box<ValueType>),
    /// A map to single numbers or strings.
    Map {
        /// The type of the keys.
        key: DType,
        /// The type of the values.
        value: DType,
    },
}

impl ValueType {
    /// The type of this very value.
    pub fn of(value: &Value) -> ValueType {
        match value {
            Value::Tensor(tensor) => ValueType::Tensor {
                dtype: Some(tensor.dtype()),
                shape: Some(tensor.shape().iter().copied().map(Dim::of).collect()),
            },
            Value::List(_) | Value::Table(_) => ValueType::Unknown,
            Value::Sparse(sparse) => ValueType::Sparse {
                dtype: Some(sparse.dtype()),
                shape: Some(sparse.shape().iter().copied().map(Dim::of).collect()),
            },
            Value::Map(map) => {
                ValueType::Map { key: map.keys().dtype(), value: map.values().dtype() }
            }
            Value::Sequence(_) => ValueType::Sequence(Box::default()),
            Value::Optional(held) => ValueType::Optional(Box::new(
                held.as_deref().map(ValueType::of).unwrap_or_default(),
            )),
        }
    }

    /// The same sort and element type, with nothing known of any shape.
    pub fn without_shapes(&self) -> ValueType {
        match self {
            ValueType::Unknown | ValueType::Map { .. } => self.clone(),
            ValueType::Tensor { dtype, .. } => ValueType::Tensor { dtype: *dtype, shape: None },
            ValueType::Sparse { dtype, .. } => ValueType::Sparse { dtype: *dtype, shape: None },
            ValueType::Sequence(item) => ValueType::Sequence(Box::new(item.without_shapes())),
            ValueType::Optional(inner) => ValueType::Optional(Box::new(inner.without_shapes())),
        }
    }

    /// Whether `value` is of this type. A dimension that is not a number admits any size.
    pub fn admits(&self, value: &Value) -> bool {
        match (self, value) {
            (ValueType::Unknown, _) => true,
            (ValueType::Map { .. }, Value::Map(_)) => *self == ValueType::of(value),
            (ValueType::Sparse { dtype, shape }, Value::Sparse(sparse)) => {
                dtype.is_none_or(|dtype| dtype == sparse.dtype())
                    && shape.as_ref().is_none_or(|dims| shape_admits(dims, sparse.shape()))
            }
            (
                ValueType::Tensor { dtype, shape } | ValueType::Sparse { dtype, shape },
                Value::Tensor(tensor),
            ) => {
                dtype.is_none_or(|dtype| dtype == tensor.dtype())
                    && shape.as_ref().is_none_or(|dims| shape_admits(dims, tensor.shape()))
            }
            (ValueType::Sequence(item), Value::Sequence(items)) => {
                items.iter().all(|one| item.admits(one))
            }
            (ValueType::Optional(inner), Value::Optional(held)) => {
                held.as_ref().is_none_or(|held| inner.admits(held))
            }
            _ => false,
        }
    }
}

fn shape_admits(dims: &[Dim], shape: &[usize]) -> bool {
    dims.len() == shape.len()
        && dims.iter().zip(shape).all(|(dim, size)| dim.size().is_none_or(|known| known == *size))
}

impl fmt::Display for ValueType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            ValueType::Unknown => f.write_str("any"),
            ValueType::Tensor { dtype, shape } => {
                f.write_str(dtype.map_or("tensor", DType::name))?;
                match shape {
                    Some(dims) => write!(f, "{dims:?}"),
                    None => f.write_str("[...]"),
                }
            }
            ValueType::Sparse { dtype, shape } => {
                write!(f, "sparse {}", ValueType::Tensor { dtype: *dtype, shape: shape.clone() })
            }
            ValueType::Sequence(item) => write!(f, "sequence of {item}"),
            ValueType::Optional(inner) => write!(f, "optional {inner}"),
            ValueType::Map { key, value } => write!(f, "map from {key} to {value}"),
        }
    }
}

/// What holds for a value in every run that succeeds. The default knows nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fact {
    value_type: ValueType,
    contents: Contents,
}

#[derive(Clone, Debug, Default, PartialEq)]
enum Contents {
    #[default]
    Unknown,
    Elements(Vec<Dim>),
    Constant(Value),
}

impl Fact {
    /// The most elements that are followed one by one. Shapes and paddings are no longer than this.
    pub const MOST_ELEMENTS: usize = 16;

    /// A tensor of known rank.
    pub fn tensor(dtype: impl Into<Option<DType>>, shape: impl IntoIterator<Item = Dim>) -> Fact {
        Fact::partial(dtype, Some(shape.into_iter().collect()))
    }

    /// A tensor whose type and rank may each be unknown.
    pub fn partial(dtype: impl Into<Option<DType>>, shape: Option<Vec<Dim>>) -> Fact {
        ValueType::Tensor { dtype: dtype.into(), shape }.into()
    }

    /// A value that is the same in every run.
    pub fn constant(value: impl Into<Value>) -> Fact {
        let value = value.into();
        Fact { value_type: ValueType::of(&value), contents: Contents::Constant(value) }
    }

    /// This fact with its [`elements`](Self::elements), where they can be followed: a few values of
    /// int64, int32 or bool in a known shape. If all are numbers, the result is a constant.
    ///
    /// A symbolic int32 is taken not to overflow, because it is a size.
    pub fn with_elements(self, elements: Option<Vec<Dim>>) -> Fact {
        let (Some(elements), Some(shape), Some(dtype)) =
            (elements, self.known_shape(), self.dtype())
        else {
            return self;
        };
        let count = shape.iter().try_fold(1usize, |count, size| count.checked_mul(*size));
        if count != Some(elements.len()) || elements.len() > Fact::MOST_ELEMENTS {
            return self;
        }
        let numbers: Option<Vec<i64>> = elements.iter().map(Dim::value).collect();
        let tensor = match (dtype, numbers) {
            (DType::I64, Some(numbers)) => Tensor::from_vec(shape, numbers),
            (DType::I32, Some(numbers)) => {
                Tensor::from_vec(shape, numbers.iter().map(|&n| n as i32).collect())
            }
            (DType::Bool, Some(numbers)) => {
                Tensor::from_vec(shape, numbers.iter().map(|&n| n != 0).collect())
            }
            (DType::I64 | DType::Bool, None) => {
                return Fact { contents: Contents::Elements(elements), ..self };
            }
            (DType::I32, None) => {
                let wrap = |dim: Dim| dim.value().map_or(dim, |n| Dim::from(i64::from(n as i32)));
                return Fact {
                    contents: Contents::Elements(elements.into_iter().map(wrap).collect()),
                    ..self
                };
            }
            _ => return self,
        };
        tensor.map_or(self, Fact::constant)
    }

    /// The same type and shape, with nothing known of the contents.
    pub fn without_contents(&self) -> Fact {
        self.value_type.clone().into()
    }

    /// The sort of value, its element type and its shape.
    pub fn value_type(&self) -> &ValueType {
        &self.value_type
    }

    /// A tensor's element type.
    pub fn dtype(&self) -> Option<DType> {
        match self.value_type {
            ValueType::Tensor { dtype, .. } => dtype,
            _ => None,
        }
    }

    /// A tensor's dimensions.
    pub fn shape(&self) -> Option<&[Dim]> {
        match &self.value_type {
            ValueType::Tensor { shape, .. } => shape.as_deref(),
            _ => None,
        }
    }

    /// A tensor's number of dimensions.
    pub fn rank(&self) -> Option<usize> {
        self.shape().map(<[Dim]>::len)
    }

    /// A tensor's dimensions, if all are numbers.
    pub fn known_shape(&self) -> Option<Vec<usize>> {
        self.shape()?.iter().map(Dim::size).collect()
    }

    /// The value, if it is a constant.
    pub fn value(&self) -> Option<&Value> {
        match &self.contents {
            Contents::Constant(value) => Some(value),
            _ => None,
        }
    }

    /// The tensor, if it is a constant.
    pub fn tensor_value(&self) -> Option<&Tensor> {
        self.value()?.as_tensor()
    }

    /// The elements of a small integer or boolean tensor, as numbers or expressions.
    pub fn elements(&self) -> Option<Vec<Dim>> {
        match &self.contents {
            Contents::Elements(elements) => Some(elements.clone()),
            Contents::Constant(Value::Tensor(tensor)) if tensor.len() <= Fact::MOST_ELEMENTS => {
                Some(self.ints()?.into_iter().map(Dim::from).collect())
            }
            _ => None,
        }
    }

    /// The elements of a constant of int64, int32 or bool.
    pub fn ints(&self) -> Option<Vec<i64>> {
        let tensor = self.tensor_value()?;
        match tensor.dtype() {
            DType::I32 => Some(tensor.as_slice::<i32>().ok()?.iter().map(|&n| n.into()).collect()),
            DType::Bool => {
                Some(tensor.as_slice::<bool>().ok()?.iter().map(|&n| n.into()).collect())
            }
            _ => Some(tensor.as_slice::<i64>().ok()?.to_vec()),
        }
    }
}

impl From<ValueType> for Fact {
    fn from(value_type: ValueType) -> Fact {
        Fact { value_type, contents: Contents::Unknown }
    }
}

impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value_type.fmt(f)
    }
}
