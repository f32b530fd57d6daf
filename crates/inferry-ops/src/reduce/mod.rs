//! Ops that combine the elements along some axes.

mod arg;
mod driver;
mod statistics;

pub(crate) use driver::Reducer;

use crate::Registry;

pub(crate) fn register(ops: &mut Registry) {
    arg::register(ops);
    statistics::register(ops);
}

/// `dims` after a reduction: each reduced one becomes `kept`, or goes if there is none.
pub(crate) fn reduced_dims<D: Clone, Dims: FromIterator<D>>(
    dims: &[D],
    reduced: &[bool],
    kept: Option<D>,
) -> Dims {
    let each = dims.iter().zip(reduced);
    each.filter_map(|(dim, &reduced)| if reduced { kept.clone() } else { Some(dim.clone()) })
        .collect()
}
