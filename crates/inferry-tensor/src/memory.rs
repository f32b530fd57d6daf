//! A memory budget, and the pool that recycles buffers within it.

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use crate::block::Block;
use crate::{Result, TensorError};

/// The system allocator recycles smaller blocks well enough; larger ones cost page faults.
const SMALLEST_POOLED: usize = 16 << 10;

/// Bounds the search for a block that fits.
const MOST_POOLED_BLOCKS: usize = 128;

/// A block that is not asked for while this many others come back is left from an unusual input.
const LONGEST_UNUSED: u64 = 4096;

/// Hands out tensor storage up to a limit, and keeps dropped buffers for reuse.
///
/// Clones share the limit and the pool. Storage counts against the limit until the last tensor that
/// uses it is dropped.
#[derive(Clone)]
pub struct Memory {
    shared: Arc<Shared>,
    largest_allocation: usize,
}

struct Shared {
    limit: usize,
    pool_cap: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    used: usize,
    /// The bytes that do not count against the limit.
    exempt: usize,
    pooled: usize,
    /// Newest last: the newest is the likeliest to be in cache, and the oldest is evicted first.
    pool: VecDeque<(Block, u64)>,
    /// How many blocks have joined the pool. Each one there has this count as of its arrival.
    returns: u64,
}

impl State {
    fn shrink_pool(&mut self, bytes: usize) {
        let is_stale = |(_, arrival): &(Block, u64)| self.returns - arrival > LONGEST_UNUSED;
        while self.pooled > bytes
            || self.pool.len() > MOST_POOLED_BLOCKS
            || self.pool.front().is_some_and(is_stale)
        {
            self.pooled -= self.pool.pop_front().map_or(0, |(block, _)| block.capacity());
        }
    }
}

impl Memory {
    /// The most that the pool of [`Memory::new`] keeps for reuse.
    pub const DEFAULT_POOL_CAP: usize = 256 << 20;

    /// A budget of `limit` bytes.
    pub fn new(limit: usize) -> Memory {
        Memory::with_pool_cap(limit, Memory::DEFAULT_POOL_CAP)
    }

    /// A budget of `limit` bytes that keeps at most `pool_cap` bytes for reuse.
    pub fn with_pool_cap(limit: usize, pool_cap: usize) -> Memory {
        let shared = Arc::new(Shared { limit, pool_cap, state: Mutex::default() });
        Memory { shared, largest_allocation: usize::MAX }
    }

    /// The same budget and pool, but refusing any single allocation over `bytes`.
    pub fn with_largest_allocation(&self, bytes: usize) -> Memory {
        Memory { shared: self.shared.clone(), largest_allocation: bytes }
    }

    /// The limit in bytes.
    pub fn limit(&self) -> usize {
        self.shared.limit
    }

    /// The bytes that live tensors hold.
    pub fn used(&self) -> usize {
        self.state().used
    }

    /// The bytes kept for reuse.
    pub fn pooled(&self) -> usize {
        self.state().pooled
    }

    /// Returns the buffers kept for reuse to the system.
    pub fn release_pool(&self) {
        self.state().shrink_pool(0);
    }

    /// Fails if `count` more items of `size` bytes would not fit. Call it before growing a vector
    /// to a size that a model or an input dictates.
    pub fn check(&self, count: usize, size: usize) -> Result<()> {
        self.admit(&self.state(), count.saturating_mul(size))
    }

    /// Stops counting `bytes` that are in use against the limit, until the result is dropped.
    pub fn exempt(&self, bytes: usize) -> Exemption {
        self.state().exempt += bytes;
        Exemption { memory: self.clone(), bytes }
    }

    pub(crate) fn take(&self, bytes: usize) -> Result<Block> {
        let mut state = self.state();
        self.admit(&state, bytes)?;
        let fits =
            |(block, _): &(Block, u64)| (bytes..=bytes + bytes / 8).contains(&block.capacity());
        let found = (bytes >= SMALLEST_POOLED).then(|| state.pool.iter().rposition(fits)).flatten();
        let block = match found.and_then(|index| state.pool.remove(index)) {
            Some((block, _)) => {
                state.pooled -= block.capacity();
                block
            }
            None => {
                let room = self.room(&state) - bytes;
                state.shrink_pool(room);
                Block::new(size_class(bytes)).ok_or_else(|| self.refusal(&state, bytes))?
            }
        };
        state.used += block.capacity();
        Ok(block)
    }

    pub(crate) fn give_back(&self, block: Block) {
        let mut state = self.state();
        state.used -= block.capacity();
        if (SMALLEST_POOLED..=self.shared.pool_cap).contains(&block.capacity()) {
            state.pooled += block.capacity();
            state.returns += 1;
            let arrival = state.returns;
            state.pool.push_back((block, arrival));
            state.shrink_pool(self.shared.pool_cap);
        }
    }

    /// Counts `bytes` that were allocated elsewhere, until the charge is dropped.
    pub(crate) fn charge(&self, bytes: usize) -> Result<Charge> {
        let mut state = self.state();
        self.admit(&state, bytes)?;
        state.used += bytes;
        let room = self.room(&state);
        state.shrink_pool(room);
        Ok(Charge { memory: self.clone(), bytes })
    }

    fn room(&self, state: &State) -> usize {
        self.limit().saturating_add(state.exempt).saturating_sub(state.used)
    }

    fn admit(&self, state: &State, bytes: usize) -> Result<()> {
        if bytes <= self.room(state).min(self.largest_allocation).min(isize::MAX as usize) {
            Ok(())
        } else {
            Err(self.refusal(state, bytes))
        }
    }

    fn refusal(&self, state: &State, bytes: usize) -> TensorError {
        TensorError::OutOfMemory { bytes, used: state.used, limit: self.limit() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.shared.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Storage that counts against a [`Memory`] but did not come from it.
pub(crate) struct Charge {
    pub(crate) memory: Memory,
    bytes: usize,
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.memory.state().used -= self.bytes;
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
        self.memory.state().exempt -= self.bytes;
    }
}

/// Rounds a size up by at most a sixteenth, so that inputs of nearly one length share their blocks.
fn size_class(bytes: usize) -> usize {
    if bytes < SMALLEST_POOLED { bytes } else { bytes.next_multiple_of(1 << (bytes.ilog2() - 4)) }
}

impl Default for Memory {
    /// A budget of all the memory that the machine, or the container, has.
    fn default() -> Memory {
        static INSTALLED: LazyLock<usize> = LazyLock::new(|| {
            let Ok(mut system) = sysinfo::System::new() else { return usize::MAX };
            system.refresh_memory();
            let container = system.cgroup_limits().map(|limits| limits.total_memory);
            let known =
                container.into_iter().chain([system.total_memory()]).filter(|&bytes| bytes > 0);
            known.min().and_then(|bytes| bytes.try_into().ok()).unwrap_or(usize::MAX)
        });
        Memory::new(*INSTALLED)
    }
}

impl fmt::Debug for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Memory").field("limit", &self.limit()).field("used", &self.used()).finish()
    }
}
