//! Each op against values worked out by hand, by its framework or by a naive reference.

mod support;

mod shape;
