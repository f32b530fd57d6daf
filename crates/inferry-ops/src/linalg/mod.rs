//! Linear algebra beyond products: diagonals, factorisations and linear systems.
//!
//! The last two axes of a tensor are a matrix. Factorisations work on real numbers, in float64.

mod batch;
mod cross;
mod diagonal;
mod elimination;
mod orthogonal;
mod spectral;

use crate::Registry;

pub(crate) fn register(ops: &mut Registry) {
    cross::register(ops);
    diagonal::register(ops);
    elimination::register(ops);
    orthogonal::register(ops);
    spectral::register(ops);
}
