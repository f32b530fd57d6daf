//! What is known, during a run, of the shape of a list's items.

use std::fmt;

use inferry_ir::List;
use inferry_tensor::Shape;

use crate::error::{ensure, invalid};
use crate::{Call, Result};

/// A shape whose rank and sizes may each be unknown.
#[derive(Clone, Default)]
pub(super) struct ItemShape(pub(super) Option<Vec<Option<usize>>>);

impl ItemShape {
    /// What the list declares.
    pub(super) fn of(list: &List) -> ItemShape {
        ItemShape(list.item_shape.clone())
    }

    /// An optional input: sizes with -1 for those unknown, or the scalar -1 for an unknown rank.
    pub(super) fn input(call: &Call, index: usize) -> Result<ItemShape> {
        let Some(tensor) = call.optional(index)? else { return Ok(ItemShape::default()) };
        let sizes = call.ints(index)?;
        if tensor.rank() == 0 && sizes[..] == [-1] {
            return Ok(ItemShape::default());
        }
        ensure!(
            tensor.rank() == 1 && sizes.iter().all(|&size| size >= -1),
            "{} must be a vector of sizes, each of which may be -1, or the scalar -1; found {tensor}",
            call.name(index)
        );
        Ok(ItemShape(Some(sizes.iter().map(|&size| size.try_into().ok()).collect())))
    }

    /// Adds what `other` knows. Fails if the two contradict each other.
    pub(super) fn merge(self, other: &ItemShape) -> Result<ItemShape> {
        let (Some(ours), Some(theirs)) = (&self.0, &other.0) else {
            return Ok(ItemShape(self.0.or_else(|| other.0.clone())));
        };
        let pairs = ours.iter().zip(theirs);
        ensure!(
            ours.len() == theirs.len()
                && pairs.clone().all(|(a, b)| a.is_none() || b.is_none() || a == b),
            "items cannot have both the shapes {self} and {other}"
        );
        Ok(ItemShape(Some(pairs.map(|(a, b)| a.or(*b)).collect())))
    }

    /// Adds the shapes of actual items, which must all be the same.
    pub(super) fn merge_all<'a>(
        self,
        mut shapes: impl Iterator<Item = &'a [usize]>,
    ) -> Result<ItemShape> {
        let Some(first) = shapes.next() else { return Ok(self) };
        if let Some(other) = shapes.find(|shape| *shape != first) {
            return Err(invalid!("items cannot have both the shapes {first:?} and {other:?}"));
        }
        self.merge(&ItemShape(Some(first.iter().copied().map(Some).collect())))
    }

    /// The first size, and the shape of the rest.
    pub(super) fn split_first(&self) -> Result<(Option<usize>, ItemShape)> {
        let Some(sizes) = &self.0 else { return Ok((None, ItemShape::default())) };
        let (first, rest) =
            sizes.split_first().ok_or_else(|| invalid!("scalar items cannot be concatenated"))?;
        Ok((*first, ItemShape(Some(rest.into()))))
    }

    /// The sizes, if all are known.
    pub(super) fn known(&self) -> Option<Shape> {
        self.0.as_ref()?.iter().copied().collect()
    }

    /// The sizes, which must all be known.
    pub(super) fn required(&self) -> Result<Shape> {
        self.known().ok_or_else(|| {
            invalid!("no item is set that would complete the declared item shape {self}")
        })
    }
}

impl fmt::Display for ItemShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(sizes) = &self.0 else { return f.write_str("[...]") };
        let shown = |size: &Option<usize>| size.map_or("?".into(), |size| size.to_string());
        write!(f, "[{}]", Vec::from_iter(sizes.iter().map(shown)).join(", "))
    }
}
