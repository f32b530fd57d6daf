//! Each op against values worked out by hand, by its framework or by a naive reference.

mod support;

mod arithmetic;
mod block;
mod conv;
mod einsum;
mod elementwise;
mod example;
mod generate;
mod image;
mod index;
mod layout;
mod list;
mod lookup;
mod matrix;
mod normalize;
mod order;
mod pad;
mod pool;
mod ragged;
mod rearrange;
mod reduce;
mod scan;
mod segment;
mod shape;
mod signal;
mod sparse;
mod strided_slice;
mod strings;
