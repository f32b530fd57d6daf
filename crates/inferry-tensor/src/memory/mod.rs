//! A memory budget, and the pools that recycle buffers within it.

mod cache;
mod caches;
mod installed;

use std::fmt;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

pub(crate) use self::cache::Lease;
use self::cache::{Cache, size_class};
use self::caches::Caches;
use crate::block::Block;
use crate::{Result, TensorError};

/// Hands out tensor storage up to a limit, and keeps dropped buffers for reuse.
///
/// Clones share the limit, so several models can have one budget. Storage counts against it until
/// the last tensor that uses it is dropped. Each thread has its own pool of buffers, so threads
/// that repeat their work neither wait for one another nor write to anything that they share.
#[derive(Clone)]
pub struct Memory {
    caches: Arc<Caches>,
    largest_allocation: usize,
    is_for_weights: bool,
}

/// What the threads of one budget share.
struct Totals {
    limit: usize,
    pool_cap: usize,
    /// The bytes that threads have taken out of the budget, whether they are in use or not.
    reserved: AtomicUsize,
    /// The bytes that do not count against the limit.
    exempt: AtomicUsize,
    /// How much of `pool_cap` the threads' pools have been granted.
    granted: AtomicUsize,
}

impl Totals {
    fn ceiling(&self) -> usize {
        self.limit.saturating_add(self.exempt.load(Relaxed))
    }

    /// Takes `bytes` out of the budget, if there is room for the `asked` part of them.
    fn reserve(&self, asked: usize, bytes: usize) -> bool {
        let add = |reserved: usize| {
            (asked <= self.ceiling().saturating_sub(reserved))
                .then(|| reserved.checked_add(bytes))?
        };
        self.reserved.fetch_update(Relaxed, Relaxed, add).is_ok()
    }
}

impl Memory {
    /// The most that the pools of [`Memory::new`] keep for reuse, all threads together.
    pub const DEFAULT_POOL_CAP: usize = 256 << 20;

    /// A budget of `limit` bytes.
    pub fn new(limit: usize) -> Memory {
        Memory::with_pool_cap(limit, Memory::DEFAULT_POOL_CAP)
    }

    /// A budget of `limit` bytes that keeps at most `pool_cap` bytes for reuse.
    pub fn with_pool_cap(limit: usize, pool_cap: usize) -> Memory {
        let [reserved, exempt, granted] = [0; 3].map(AtomicUsize::new);
        let totals = Totals { limit, pool_cap, reserved, exempt, granted };
        Memory {
            caches: Arc::new(Caches::new(totals)),
            largest_allocation: isize::MAX as usize,
            is_for_weights: false,
        }
    }

    /// The budget of the whole process, which models share unless they are given another. It is
    /// all the memory that the machine, or the container, has.
    pub fn global() -> Memory {
        static GLOBAL: LazyLock<Memory> = LazyLock::new(Memory::default);
        GLOBAL.clone()
    }

    /// The same budget and pools, but refusing any single allocation over `bytes`.
    pub fn with_largest_allocation(&self, bytes: usize) -> Memory {
        Memory { largest_allocation: bytes.min(isize::MAX as usize), ..self.clone() }
    }

    /// The same budget, for tensors that stay as long as a model and that every run reads. They lie
    /// next to each other, on huge pages where the system has them.
    pub fn for_weights(&self) -> Memory {
        Memory { is_for_weights: true, ..self.clone() }
    }

    /// The limit in bytes.
    pub fn limit(&self) -> usize {
        self.totals().limit
    }

    /// The bytes that live tensors hold.
    pub fn used(&self) -> usize {
        self.caches.all().map(|cache| cache.used()).sum()
    }

    /// The part of [`used`](Self::used) that this thread allocated. It measures one job while
    /// other threads draw on the same budget.
    pub fn used_by_this_thread(&self) -> usize {
        self.caches.own().used()
    }

    /// The bytes kept for reuse.
    pub fn pooled(&self) -> usize {
        self.caches.all().map(|cache| cache.pooled()).sum()
    }

    /// Returns the buffers kept for reuse to the system.
    pub fn release_pool(&self) {
        self.caches.all().for_each(Cache::clear);
    }

    /// Fails if `count` more items of `size` bytes would not fit. Call it before growing a vector
    /// to a size that a model or an input dictates.
    pub fn check(&self, count: usize, size: usize) -> Result<()> {
        let (bytes, totals) = (count.saturating_mul(size), self.totals());
        let fits_beside = |held: usize| bytes <= totals.ceiling().saturating_sub(held);
        let fits = fits_beside(totals.reserved.load(Relaxed)) || fits_beside(self.used());
        if fits && bytes <= self.largest_allocation { Ok(()) } else { Err(self.refusal(bytes)) }
    }

    /// Stops counting `bytes` that are in use against the limit, until the result is dropped.
    pub fn exempt(&self, bytes: usize) -> Exemption {
        self.totals().exempt.fetch_add(bytes, Relaxed);
        Exemption { memory: self.clone(), bytes }
    }

    pub(crate) fn take(&self, bytes: usize) -> Result<Lease> {
        if bytes > self.largest_allocation {
            return Err(self.refusal(bytes));
        }
        let cache = self.caches.own();
        if self.is_for_weights {
            // The pool holds the weights that earlier ones were packed from, and nothing will reuse those.
            cache.clear();
        } else if let Some(block) = cache.reuse(bytes) {
            return Ok(Lease::new(block, cache));
        }
        let capacity = if self.is_for_weights { bytes } else { size_class(bytes) };
        self.reserve(&cache, bytes, capacity)?;
        let allocate = if self.is_for_weights { Block::lasting } else { Block::new };
        let Some(block) = allocate(capacity) else {
            cache.release(capacity);
            return Err(self.refusal(bytes));
        };
        self.caches.share_pool_cap(&cache, capacity);
        Ok(Lease::new(block, cache))
    }

    /// Counts `bytes` that were allocated elsewhere, until the charge is dropped.
    pub(crate) fn charge(&self, bytes: usize) -> Result<Charge> {
        if bytes > self.largest_allocation {
            return Err(self.refusal(bytes));
        }
        let cache = self.caches.own();
        self.reserve(&cache, bytes, bytes)?;
        Ok(Charge { memory: self.clone(), cache, bytes })
    }

    /// Counts `bytes` as used by `cache`'s thread. What any thread only keeps for later gives way.
    fn reserve(&self, cache: &Cache, asked: usize, bytes: usize) -> Result<()> {
        if cache.reserve(asked, bytes) {
            return Ok(());
        }
        self.check(asked, 1)?;
        self.release_pool();
        if cache.reserve(asked, bytes) { Ok(()) } else { Err(self.refusal(asked)) }
    }

    fn refusal(&self, bytes: usize) -> TensorError {
        TensorError::OutOfMemory { bytes, used: self.used(), limit: self.limit() }
    }

    fn totals(&self) -> &Totals {
        &self.caches.totals
    }
}

/// Storage that counts against a [`Memory`] but did not come from it.
pub(crate) struct Charge {
    pub(crate) memory: Memory,
    cache: Arc<Cache>,
    bytes: usize,
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.cache.release(self.bytes);
    }
}

/// Storage that [`Memory::exempt`] keeps from counting against the limit.
#[derive(Debug)]
pub struct Exemption {
    memory: Memory,
    bytes: usize,
}

impl Drop for Exemption {
    fn drop(&mut self) {
        self.memory.totals().exempt.fetch_sub(self.bytes, Relaxed);
    }
}

impl Default for Memory {
    /// A new budget of all the memory that the machine, or the container, has.
    fn default() -> Memory {
        static INSTALLED: LazyLock<usize> = LazyLock::new(|| {
            installed::bytes().and_then(|bytes| bytes.try_into().ok()).unwrap_or(usize::MAX)
        });
        Memory::new(*INSTALLED)
    }
}

impl fmt::Debug for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Memory").field("limit", &self.limit()).field("used", &self.used()).finish()
    }
}
