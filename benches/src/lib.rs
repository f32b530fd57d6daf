//! Inputs for Inferry's benchmarks, which `cargo bench -p inferry-benches` runs.
//!
//! Throughput counts floating-point operations, so criterion's Gelem/s reads as GFLOP/s. Compare
//! figures from one run with each other and with the burst of multiply-adds.
//!
//! ```
//! let input = inferry_benches::Buffer::noise(100);
//! assert!(input.values().iter().all(|value| value.abs() <= 0.5));
//! ```

/// Values in a cache line.
const LINE: usize = 16;

/// Values that start on a cache line, as a tensor's do.
pub struct Buffer {
    storage: Vec<f32>,
    start: usize,
    len: usize,
}

impl Buffer {
    /// `len` scattered values between -0.5 and 0.5, the same on each run.
    pub fn noise(len: usize) -> Self {
        let value = |index: usize| (index.wrapping_mul(7919) % 1009) as f32 / 1009.0 - 0.5;
        let storage: Vec<f32> = (0..len + LINE).map(value).collect();
        let start = storage.as_ptr().align_offset(LINE * size_of::<f32>());
        Self { storage, start, len }
    }

    /// The values.
    pub fn values(&self) -> &[f32] {
        &self.storage[self.start..][..self.len]
    }

    /// The values, for writing.
    pub fn values_mut(&mut self) -> &mut [f32] {
        &mut self.storage[self.start..][..self.len]
    }
}
