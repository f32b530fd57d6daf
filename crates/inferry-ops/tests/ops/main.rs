//! Each op against values worked out by hand, by its framework or by a naive reference.

mod support;

mod elementwise;
mod normalize;
mod reduce;
mod generate;
mod image;
mod index;
mod layout;
mod lookup;
mod list;
mod conv;
mod matrix;
mod pool;
mod arithmetic;
mod rearrange;
mod example;
mod ragged;
mod segment;
mod block;
mod einsum;
mod order;
mod pad;
mod scan;
mod signal;
mod shape;
mod strings;
mod sparse;
mod strided_slice;
