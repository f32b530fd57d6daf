//! CPU kernels for neural networks, with run-time SIMD dispatch and threads.
//!
//! A kernel is a plain function: it borrows slices, writes into the caller's buffer, and is handed
//! its threads. The crate knows nothing of tensors, graphs or file formats. Callers check what
//! users give them, so a kernel treats sizes that disagree as a bug and panics.

#![allow(unsafe_code, reason = "vector loads, and threads that share one output buffer")]

mod pool;


pub use pool::ThreadPool;
