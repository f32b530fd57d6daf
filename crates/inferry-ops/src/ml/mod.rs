//! Classical machine learning: trees, linear models, support vector machines and their features.

mod args;
mod cast_map;
mod distance;
mod encode;
mod features;
mod forest;
mod linear;
mod lower;
mod maps;
mod murmur;
mod predictor;
mod svm;
mod tf_idf;
mod transform;
mod tree_attrs;
mod trees;
mod walk;

use crate::Registry;

pub(crate) fn register(ops: &mut Registry) {
    cast_map::register(ops);
    distance::register(ops);
    encode::register(ops);
    features::register(ops);
    linear::register(ops);
    maps::register(ops);
    murmur::register(ops);
    svm::register(ops);
    tf_idf::register(ops);
    trees::register(ops);
}
