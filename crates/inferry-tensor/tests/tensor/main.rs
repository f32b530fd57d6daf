//! Tensors as their users see them.

mod cast;
mod memory;
mod ragged;
mod sparse;
mod views;
