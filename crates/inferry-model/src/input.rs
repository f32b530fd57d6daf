//! What a run can be given.

use inferry_ir::Value;
use inferry_tensor::{Element, Loans, SparseTensor, Tensor, TensorError, TensorRef};
use ndarray::{Array, ArrayBase, ArrayView, Data, Dimension};

use crate::Result;

/// One input of a run: a tensor, a value or an `ndarray` array, or a reference to one, or a view.
///
/// Elements in row-major order are read where they are. Others are copied.
#[derive(Clone, Debug)]
pub struct Input<'a>(std::result::Result<Elements<'a>, TensorError>);

#[derive(Clone, Debug)]
enum Elements<'a> {
    Owned(Value),
    Borrowed(TensorRef<'a>),
}

/// Names inputs of different Rust types for [`Model::run`](crate::Model::run).
///
/// ```
/// use inferry_model::inputs;
/// use inferry_tensor::Tensor;
///
/// let audio = ndarray::Array2::<f32>::zeros((1, 512));
/// let inputs = inputs!["audio" => &audio, "rate" => Tensor::scalar(16_000i64)];
/// assert_eq!(inputs.len(), 2);
/// ```
#[macro_export]
macro_rules! inputs {
    ($($name:expr => $input:expr),* $(,)?) => { [$(($name, $crate::Input::from($input))),*] };
}

impl<'a> Input<'a> {
    /// The elements of a slice, in row-major order.
    pub fn from_slice<T: Element>(shape: impl AsRef<[usize]>, elements: &'a [T]) -> Self {
        Input(TensorRef::new(shape, elements).map(Elements::Borrowed))
    }

    pub(crate) fn is_borrowed(&self) -> bool {
        matches!(self.0, Ok(Elements::Borrowed(_)))
    }

    pub(crate) fn into_value(self, name: &str, loans: &Loans<'a>) -> Result<Value> {
        match self.0 {
            Ok(Elements::Owned(value)) => Ok(value),
            Ok(Elements::Borrowed(slice)) => Ok(loans.lend(&slice).into()),
            Err(error) => Err(crate::Error::from(error)
                .within(format_args!("input {name:?}"))
                .with_input(name)),
        }
    }

    fn owned(tensor: std::result::Result<Tensor, TensorError>) -> Self {
        Input(tensor.map(|tensor| Elements::Owned(tensor.into())))
    }
}

/// Clones of these share their contents.
macro_rules! from_shared {
    ($($type:ty),*) => {$(
        impl From<$type> for Input<'_> {
            fn from(value: $type) -> Self {
                Input(Ok(Elements::Owned(value.into())))
            }
        }

        impl From<&$type> for Input<'_> {
            fn from(value: &$type) -> Self {
                value.clone().into()
            }
        }
    )*};
}

from_shared!(Value, Tensor, SparseTensor);

impl<T: Element, D: Dimension> From<Array<T, D>> for Input<'_> {
    fn from(array: Array<T, D>) -> Self {
        Input::owned(array.try_into())
    }
}

impl<'a, T: Element, D: Dimension> From<ArrayView<'a, T, D>> for Input<'a> {
    fn from(view: ArrayView<'a, T, D>) -> Self {
        match view.to_slice() {
            Some(elements) => Input::from_slice(view.shape(), elements),
            None => Input::owned(view.try_into()),
        }
    }
}

impl<'a, S: Data<Elem: Element>, D: Dimension> From<&'a ArrayBase<S, D>> for Input<'a> {
    fn from(array: &'a ArrayBase<S, D>) -> Self {
        array.view().into()
    }
}
