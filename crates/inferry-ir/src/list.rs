//! A list of tensors as a value.

use std::fmt;

use inferry_tensor::{DType, Tensor};

/// Tensors of one type, some of which may not be set yet. Only a run makes one; no file stores it.
///
/// Unlike a sequence it knows the type and shape of its items while it has none.
#[derive(Clone, Debug, PartialEq)]
pub struct List {
    /// The element type of every item.
    pub dtype: DType,
    /// The shape of every item, as far as it is declared: `None` for an unknown rank or size.
    pub item_shape: Option<Vec<Option<usize>>>,
    /// The items. One that is not set reads as zeros.
    pub items: Vec<Option<Tensor>>,
    /// Whether writing past the end lengthens the list.
    pub grows: bool,
    /// The length at which pushing an item fails.
    pub max_len: Option<usize>,
}

impl List {
    pub(crate) fn size_in_bytes(&self) -> usize {
        self.items.iter().flatten().map(Tensor::size_in_bytes).sum()
    }
}

impl fmt::Display for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "list of {} {} tensors", self.items.len(), self.dtype)
    }
}
