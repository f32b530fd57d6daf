//! Batching as its users see it.

mod dynamic;
mod planner;
