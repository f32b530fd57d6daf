//! The IR as its users see it.

mod dim;
mod signature;
