//! CPU kernels for neural networks, with run-time SIMD dispatch and threads.
