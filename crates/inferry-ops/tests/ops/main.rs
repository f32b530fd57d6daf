//! Each op against values worked out by hand, by its framework or by a naive reference.

mod support;

mod elementwise;
mod normalize;
mod reduce;
mod generate;
mod index;
mod layout;
mod matrix;
mod shape;
