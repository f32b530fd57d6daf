//! Batching for any runtime: stacking and padding samples, grouping them by length, and merging
//! concurrent requests.
//!
//! This crate knows nothing of models or async runtimes.

mod dynamic;
mod planner;

pub use dynamic::{Batcher, BatcherBuilder, RequestError, Ticket};
pub use planner::Planner;
