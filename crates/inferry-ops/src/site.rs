//! What a shape rule sees of a node.

use std::sync::LazyLock;

use inferry_ir::{Dim, Fact};
use inferry_tensor::DType;

use crate::{Attributes, FromAttr};

/// A node before any run: its attributes, and what is known of its inputs.
///
/// A shape rule states only what holds in every run that succeeds. It never fails: of arguments
/// that are wrong it knows nothing, and evaluation reports them if the node is ever reached.
/// Sizes here come from the model and can be huge, so arithmetic on them goes through [`Dim`].
pub struct Site<'a> {
    pub(crate) attrs: Attributes<'a>,
    pub(crate) inputs: &'a [Option<&'a Fact>],
    pub(crate) wanted: &'a [bool],
}

impl<'a> Site<'a> {
    /// The node's attributes.
    pub fn attrs(&self) -> Attributes<'a> {
        self.attrs
    }

    /// One attribute; see [`Attributes::get`].
    pub fn attr<T: FromAttr<'a>>(&self, name: &str) -> T {
        self.attrs.get(name)
    }

    /// Whether the input at this position is given.
    pub fn has(&self, index: usize) -> bool {
        matches!(self.inputs.get(index), Some(Some(_)))
    }

    /// What is known of an input; nothing, if it is left out.
    pub fn input(&self, index: usize) -> &'a Fact {
        static UNKNOWN: LazyLock<Fact> = LazyLock::new(Fact::default);
        self.inputs.get(index).copied().flatten().unwrap_or(&UNKNOWN)
    }

    /// What is known of each input.
    pub fn inputs(&self) -> impl ExactSizeIterator<Item = &'a Fact> + Clone {
        (0..self.inputs.len()).map(|index| self.input(index))
    }

    /// The number of the node's outputs.
    pub fn output_count(&self) -> usize {
        self.wanted.len()
    }

    /// Whether anything reads this output.
    pub fn wants(&self, index: usize) -> bool {
        self.wanted.get(index).is_some_and(|wanted| *wanted)
    }

    /// An input's element type.
    pub fn dtype(&self, index: usize) -> Option<DType> {
        self.input(index).dtype()
    }

    /// An input's dimensions.
    pub fn shape(&self, index: usize) -> Option<&'a [Dim]> {
        self.input(index).shape()
    }

    /// One of an input's dimensions, which is unknown if the input's rank is or is too low.
    pub(crate) fn dim(&self, index: usize, axis: usize) -> Dim {
        self.shape(index).and_then(|dims| dims.get(axis)).cloned().unwrap_or_else(Dim::unknown)
    }

    /// The elements of an input of rank 1 that holds integers, unknown where they are not followed.
    pub fn integers(&self, index: usize) -> Option<Vec<Dim>> {
        self.input(index).elements().or_else(|| {
            let [len] = self.shape(index)? else { return None };
            let len = len.size().filter(|len| *len <= Fact::MOST_ELEMENTS)?;
            Some((0..len).map(|_| Dim::unknown_integer()).collect())
        })
    }

    /// The value of an input that is a constant with one integer.
    pub fn int(&self, index: usize) -> Option<i64> {
        let [only] = &self.input(index).elements()?[..] else { return None };
        only.value()
    }

    /// The axis in an optional input, or else in the attribute `axis`.
    pub(crate) fn axis(&self, index: usize) -> Option<i64> {
        if self.has(index) { self.input(index).ints()?.pop() } else { Some(self.attr("axis")) }
    }

    /// A tensor with the first input's element type and these dimensions.
    pub fn shaped(&self, shape: Option<Vec<Dim>>) -> Fact {
        Fact::partial(self.dtype(0), shape)
    }

    /// The shape rule of an op whose output has the type and shape of its first input.
    pub fn like_input(site: &Site) -> Fact {
        site.input(0).without_contents()
    }

    /// The shape rule of an op that keeps its first input's element type, and says no more.
    pub fn typed_like_input(site: &Site) -> Fact {
        site.shaped(None)
    }

    /// The shape rule of an op that says nothing of its outputs.
    pub fn unknown(_: &Site) -> Fact {
        Fact::default()
    }
}
