//! Ops that move elements of any type to places that do not depend on their values.

mod concat;
mod expand;
mod slice;
mod split;
mod transpose;
mod view;

pub(crate) use view::View;

use crate::Registry;

pub(crate) fn register(ops: &mut Registry) {
    concat::register(ops);
    expand::register(ops);
    slice::register(ops);
    split::register(ops);
    transpose::register(ops);
}
