//! The questions that rules ask of a graph.

use inferry_ir::{Dim, Node, ValueId};
use inferry_tensor::DType;

use super::editor::Editor;

/// A node for a [`Rewrite`](super::editor::Rewrite), which is given its output later.
pub(super) fn node(op: &str, inputs: impl IntoIterator<Item = impl Into<Option<ValueId>>>) -> Node {
    Node::new(op, inputs, [None; 0])
}

/// The node, if it is of this op.
pub(crate) fn of<'a>(node: &'a Node, op: &str) -> Option<&'a Node> {
    (*node.op == *op).then_some(node)
}

/// A node's inputs, if it has exactly `N`.
pub(crate) fn operands<const N: usize>(node: &Node) -> Option<[ValueId; N]> {
    node.inputs.iter().copied().collect::<Option<Vec<_>>>()?.try_into().ok()
}

/// The first answer that `matcher` gives for the inputs of a commutative op, in either order.
pub(super) fn either_way<T>(
    node: &Node,
    op: &str,
    mut matcher: impl FnMut(ValueId, ValueId) -> Option<T>,
) -> Option<T> {
    let [a, b] = operands(of(node, op)?)?;
    matcher(a, b).or_else(|| matcher(b, a))
}

/// Whether a model's constant is `exact`, as nearly as float32 and a few decimal digits allow.
pub(super) fn is_close(value: f32, exact: f32) -> bool {
    (value - exact).abs() <= 1e-6 * exact.abs()
}

/// The permutation that is `first` followed by `second`.
pub(super) fn compose(first: &[i64], second: &[i64]) -> Option<Vec<i64>> {
    let axes = second.iter().map(|&axis| first.get(usize::try_from(axis).ok()?).copied());
    axes.collect::<Option<Vec<_>>>().filter(|axes| axes.len() == first.len())
}

impl Editor<'_> {
    /// The node that makes this value, if it is of this op.
    pub(super) fn made_by(&self, id: ValueId, op: &str) -> Option<&Node> {
        of(self.producer(id)?, op)
    }

    /// [`made_by`](Self::made_by), if the value has one reader, so that the node can go with it.
    pub(super) fn only_by(&self, id: ValueId, op: &str) -> Option<&Node> {
        of(self.sole_producer(id)?, op)
    }

    /// The node that makes a value with one reader, and nothing else.
    pub(super) fn sole_producer(&self, id: ValueId) -> Option<&Node> {
        self.producer(id).filter(|node| self.readers(id) == 1 && node.writes().count() == 1)
    }

    pub(super) fn shape(&self, id: ValueId) -> Option<&[Dim]> {
        self.fact(id).shape()
    }

    pub(super) fn is_f32(&self, id: ValueId) -> bool {
        self.fact(id).dtype() == Some(DType::F32)
    }

    pub(super) fn is_byte(&self, id: ValueId) -> bool {
        matches!(self.fact(id).dtype(), Some(DType::U8 | DType::I8))
    }

    /// Whether a value is proven to have one element, and one axis at most.
    pub(super) fn scalar_shaped(&self, id: ValueId) -> bool {
        self.fact(id).known_shape().is_some_and(|shape| matches!(shape[..], [] | [1]))
    }

    /// Whether two values are proven to have the same shape.
    pub(super) fn same_shape(&self, a: ValueId, b: ValueId) -> bool {
        self.shape(a).is_some() && self.shape(a) == self.shape(b)
    }

    /// A float32 constant of one element, which adds no axis when it is broadcast with `beside`.
    pub(super) fn scalar(&self, id: ValueId, beside: ValueId) -> Option<f32> {
        let tensor = self.fact(id).tensor_value()?;
        tensor.item().ok().filter(|_| tensor.rank() <= self.fact(beside).rank().unwrap_or(0))
    }

    /// `x` and `c`, if this node is `x * c` or `x / (1 / c)` for a constant `c`.
    pub(super) fn scaling(&self, node: &Node) -> Option<(ValueId, f32)> {
        either_way(node, "Mul", |x, factor| Some((x, self.scalar(factor, x)?))).or_else(|| {
            let [x, divisor] = operands(of(node, "Div")?)?;
            Some((x, self.scalar(divisor, x)?.recip()))
        })
    }

    /// [`scaling`](Self::scaling) of the node that makes a value with one reader.
    pub(super) fn scaled(&self, id: ValueId) -> Option<(ValueId, f32)> {
        self.scaling(self.producer(id).filter(|_| self.readers(id) == 1)?)
    }

    /// The first answer that `matcher` gives for `a` and `b`, if this node is `factor * a * b` with
    /// its factors in any order.
    pub(super) fn scaled_product<T>(
        &self,
        node: &Node,
        factor: f32,
        matcher: impl Fn(ValueId, ValueId) -> Option<T>,
    ) -> Option<T> {
        let unscaled = |scaling: Option<(ValueId, f32)>| {
            scaling.filter(|(_, found)| is_close(*found, factor)).map(|(id, _)| id)
        };
        match unscaled(self.scaling(node)) {
            Some(product) => either_way(self.only_by(product, "Mul")?, "Mul", matcher),
            None => either_way(node, "Mul", |scaled, other| {
                let inner = unscaled(self.scaled(scaled))?;
                matcher(inner, other).or_else(|| matcher(other, inner))
            }),
        }
    }

    /// Whether `id` is a constant with one value for each position of the last axis of `beside`,
    /// which adds no axis when it is broadcast with it.
    pub(super) fn is_row_constant(&self, id: ValueId, beside: ValueId, len: usize) -> bool {
        self.fact(id).tensor_value().is_some_and(|tensor| {
            let fits = tensor.len() == len && tensor.shape().last() == Some(&len);
            fits && tensor.dtype() == DType::F32
                && tensor.rank() <= self.fact(beside).rank().unwrap_or(1)
        })
    }

    /// A constant's elements as a constant of rank 1.
    pub(super) fn flattened(&mut self, id: ValueId) -> Option<ValueId> {
        let tensor = self.fact(id).tensor_value()?;
        if tensor.rank() == 1 {
            Some(id)
        } else {
            Some(self.constant(tensor.reshape([tensor.len()]).ok()?))
        }
    }

    /// The order of a Transpose's axes, if it is valid and none is negative.
    pub(super) fn perm(&self, transpose: &Node) -> Option<Vec<i64>> {
        let rank = self.fact(transpose.input(0)?).rank()? as i64;
        let perm = self
            .attrs(transpose)
            .get::<Option<&[i64]>>("perm")
            .map_or_else(|| (0..rank).rev().collect(), <[i64]>::to_vec);
        let mut sorted = perm.clone();
        sorted.sort_unstable();
        sorted.into_iter().eq(0..rank).then_some(perm)
    }

    /// Whether `axis` is the last axis of a value.
    pub(super) fn is_last_axis(&self, id: ValueId, axis: i64) -> bool {
        axis == -1 || self.fact(id).rank().is_some_and(|rank| rank as i64 - 1 == axis)
    }
}
