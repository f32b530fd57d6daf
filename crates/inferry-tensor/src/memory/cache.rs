//! One thread's part of a budget: the buffers that it keeps, and the bytes that it has in hand.

use std::collections::VecDeque;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::Totals;
use crate::block::Block;

/// The system allocator recycles smaller blocks well enough; larger ones cost page faults.
pub(super) const SMALLEST_POOLED: usize = 16 << 10;

/// Bounds the search for a block that fits.
const MOST_POOLED_BLOCKS: usize = 128;

/// A block that is not asked for while this many others come back is left from an unusual input.
const LONGEST_UNUSED: u64 = 4096;

/// A thread keeps up to this much of the budget in hand for its small blocks.
const MOST_SPARE: usize = 1 << 20;

/// How often to try for the lock of another thread's cache, which is held for microseconds.
const LOCK_TRIES: usize = 1000;

/// Its lock is shared only when another thread drops one of its tensors, or memory runs short.
#[repr(align(128))]
pub(super) struct Cache {
    totals: Arc<Totals>,
    state: Mutex<State>,
    /// These two change under the lock, and may be read without it.
    used: AtomicUsize,
    pooled: AtomicUsize,
}

#[derive(Default)]
struct State {
    /// Newest last: the newest is the likeliest to be in cache, and the oldest is evicted first.
    pool: VecDeque<(Block, u64)>,
    /// How many blocks have joined the pool. Each one there has this count as of its arrival.
    returns: u64,
    /// This pool's part of the budget's cap.
    granted: usize,
    /// Bytes that are reserved, and neither used nor pooled.
    spare: usize,
}

/// A block that goes back to the cache that it came from when it is dropped.
pub(crate) struct Lease {
    pub(crate) block: Block,
    cache: Arc<Cache>,
}

impl Lease {
    pub(super) fn new(block: Block, cache: Arc<Cache>) -> Lease {
        Lease { block, cache }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.cache.give_back(std::mem::take(&mut self.block));
    }
}

impl Cache {
    pub(super) fn new(totals: Arc<Totals>) -> Cache {
        Cache { totals, state: Mutex::default(), used: 0.into(), pooled: 0.into() }
    }

    pub(super) fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub(super) fn pooled(&self) -> usize {
        self.pooled.load(Relaxed)
    }

    /// A pooled block that fits, which now counts as used.
    pub(super) fn reuse(&self, bytes: usize) -> Option<Block> {
        let mut state = (bytes >= SMALLEST_POOLED).then(|| self.lock())?;
        let fits =
            |(block, _): &(Block, u64)| (bytes..=bytes + bytes / 8).contains(&block.capacity());
        let index = state.pool.iter().rposition(fits)?;
        let (block, _) = state.pool.remove(index)?;
        self.pooled.store(self.pooled() - block.capacity(), Relaxed);
        self.used.store(self.used() + block.capacity(), Relaxed);
        Some(block)
    }

    /// Counts `bytes` as used, if the budget has room for the `asked` part of them.
    pub(super) fn reserve(&self, asked: usize, bytes: usize) -> bool {
        let mut state = self.lock();
        match state.spare.checked_sub(bytes) {
            Some(left) => state.spare = left,
            None if self.totals.reserve(asked, bytes) => {}
            None => return false,
        }
        self.used.store(self.used() + bytes, Relaxed);
        true
    }

    /// Undoes [`reserve`](Self::reserve).
    pub(super) fn release(&self, bytes: usize) {
        let mut state = self.lock();
        self.used.store(self.used() - bytes, Relaxed);
        if state.spare + bytes <= MOST_SPARE {
            state.spare += bytes;
        } else {
            self.totals.reserved.fetch_sub(bytes, Relaxed);
        }
    }

    fn give_back(&self, block: Block) {
        let bytes = block.capacity();
        if bytes < SMALLEST_POOLED {
            return self.release(bytes);
        }
        let mut state = self.lock();
        if bytes > state.granted {
            drop(state);
            return self.release(bytes);
        }
        self.used.store(self.used() - bytes, Relaxed);
        self.pooled.store(self.pooled() + bytes, Relaxed);
        state.returns += 1;
        let (arrival, granted) = (state.returns, state.granted);
        state.pool.push_back((block, arrival));
        self.evict(&mut state, granted);
    }

    /// Raises the pool's part of the cap towards `wanted`, as far as the cap has room. Gives that part.
    pub(super) fn request(&self, wanted: usize) -> usize {
        let (mut state, Totals { pool_cap, granted, .. }) = (self.lock(), &*self.totals);
        let more = |taken: usize| wanted.saturating_sub(state.granted).min(pool_cap - taken);
        let update = |taken| Some(taken + more(taken)).filter(|after| *after > taken);
        state.granted += granted.fetch_update(Relaxed, Relaxed, update).map_or(0, more);
        state.granted
    }

    /// Gives up the spare bytes, the pooled ones, and the pool's part of the cap.
    pub(super) fn clear(&self) {
        if let Some(mut state) = self.lock_from_outside() {
            self.totals.reserved.fetch_sub(std::mem::take(&mut state.spare), Relaxed);
        }
        self.revoke(0);
    }

    /// Lowers the pool's part of the cap to `most`.
    pub(super) fn revoke(&self, most: usize) {
        if let Some(mut state) = self.lock_from_outside().filter(|state| state.granted > most) {
            self.totals
                .granted
                .fetch_sub(std::mem::replace(&mut state.granted, most) - most, Relaxed);
            self.evict(&mut state, most);
        }
    }

    fn evict(&self, state: &mut State, kept: usize) {
        let returns = state.returns;
        while self.pooled() > kept
            || state.pool.len() > MOST_POOLED_BLOCKS
            || state.pool.front().is_some_and(|(_, arrival)| returns - arrival > LONGEST_UNUSED)
        {
            let bytes = state.pool.pop_front().map_or(0, |(block, _)| block.capacity());
            self.pooled.store(self.pooled() - bytes, Relaxed);
            self.totals.reserved.fetch_sub(bytes, Relaxed);
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// After a fork, a lock that another thread held is never released, so this does not wait long.
    fn lock_from_outside(&self) -> Option<MutexGuard<'_, State>> {
        (0..LOCK_TRIES)
            .find_map(|_| self.state.try_lock().inspect_err(|_| std::thread::yield_now()).ok())
    }
}

/// Rounds a size up by at most a sixteenth, so that inputs of nearly one length share their blocks.
pub(super) fn size_class(bytes: usize) -> usize {
    if bytes < SMALLEST_POOLED { bytes } else { bytes.next_multiple_of(1 << (bytes.ilog2() - 4)) }
}
