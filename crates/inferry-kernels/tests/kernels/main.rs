//! Each kernel against a naive reference.

mod attention;
mod chain;
mod compact;
mod gemm;
mod int8;
mod light_conv;
mod misuse;
mod paged;
mod pool;
mod rows;
mod sampling;
mod strided;
mod unary;
mod windows;
mod winograd;
