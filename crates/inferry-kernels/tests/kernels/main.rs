//! Each kernel against a naive reference.

mod rows;
mod sampling;
mod strided;
mod unary;
