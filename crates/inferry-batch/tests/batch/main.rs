//! Batching as its users see it.

mod batchifiers;
mod dynamic;
mod padding;
mod planner;
