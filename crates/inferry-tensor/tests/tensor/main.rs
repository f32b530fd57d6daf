//! Tensors as their users see them.

mod cast;
mod memory;
mod views;
