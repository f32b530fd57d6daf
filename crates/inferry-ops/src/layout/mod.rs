//! Ops that move elements of any type to places that do not depend on their values.

mod concat;
mod expand;
mod reorder;
mod slice;
mod slice_by_size;
mod split;
mod stack;
mod strided_slice;
mod transpose;
mod view;

pub(crate) use concat::concat;
pub(crate) use stack::stack_tensors;
pub(crate) use view::View;

use crate::Registry;

pub(crate) fn register(ops: &mut Registry) {
    concat::register(ops);
    expand::register(ops);
    reorder::register(ops);
    slice::register(ops);
    slice_by_size::register(ops);
    split::register(ops);
    stack::register(ops);
    strided_slice::register(ops);
    transpose::register(ops);
}
