//! The IR as its users see it.

mod dim;
mod dot;
mod file;
mod signature;
