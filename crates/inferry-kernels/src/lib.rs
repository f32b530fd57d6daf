//! CPU kernels for neural networks, with run-time SIMD dispatch and threads.
//!
//! A kernel is a plain function: it borrows slices, writes into the caller's buffer, and is handed
//! its threads. The crate knows nothing of tensors, graphs or file formats. Callers check what
//! users give them, so a kernel treats sizes that disagree as a bug and panics.
//!
//! ```
//! use inferry_kernels::gemm::{Epilogue, MatRef, PackedRef, gemm_packed, pack, packed_len};
//! use inferry_kernels::{Activation, ThreadPool};
//!
//! let pool = ThreadPool::new(2);
//! let mut weights = vec![0.0; packed_len(2, 2)];
//! pack(&pool, MatRef::row_major(&[1.0, -2.0, 3.0, -4.0], 2, 2), &mut weights);
//!
//! let x = MatRef::row_major(&[1.0, 1.0], 1, 2);
//! let activation = Some(Activation::Relu);
//! let epilogue = Epilogue { bias: Some(&[0.5, 0.5]), activation, ..Epilogue::default() };
//! let mut y = [0.0; 2];
//! gemm_packed(&pool, x, PackedRef::new(&weights, 2, 2), &epilogue, &mut y);
//! assert_eq!(y, [4.5, 0.0]);
//! ```

#![allow(unsafe_code, reason = "vector loads, and threads that share one output buffer")]

mod affine;
pub mod attention;
mod binary;
pub mod broadcast;
pub mod chain;
pub mod conv;
pub mod gemm;
mod group_norm;
pub mod int8;
pub mod layout;
mod math;
mod norm;
mod pool;
mod pooling;
mod prefetch;
mod reduce;
mod rows;
mod scratch;
pub mod simd;
mod softmax;
mod split;
mod unary;
pub mod window;

pub use affine::Affine;
pub use binary::{Binary, binary, binary_in_place};
pub use group_norm::GroupNorm;
pub use norm::Norm;
pub use pool::{Caller, ThreadPool};
pub use pooling::{Pooling, pool_windows};
pub use reduce::{Reduction, largest_magnitude, reduce};
pub use rows::sum_rows;
pub use softmax::{Softmax, softmax, softmax_in_place};
pub use unary::{Activation, Unary, map, map_in_place};
