//! Finds the calling thread's cache among those of a budget, without a lock.

use std::cell::RefCell;
use std::iter::successors;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, OnceLock, Weak};

use super::Totals;
use super::cache::{Cache, SMALLEST_POOLED};

/// A list that only grows. A new thread takes over the cache of one that has ended.
pub(super) struct Caches {
    pub(super) totals: Arc<Totals>,
    first: Arc<Entry>,
}

struct Entry {
    cache: Arc<Cache>,
    is_claimed: AtomicBool,
    next: OnceLock<Arc<Entry>>,
}

/// A thread's hold on an entry. It does not keep a budget that has been dropped alive.
struct Claim {
    /// Only compared. If the address is used again, the entry is gone.
    totals: *const Totals,
    entry: Weak<Entry>,
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.entry.upgrade().inspect(|entry| entry.is_claimed.store(false, Release));
    }
}

thread_local! {
    static CLAIMS: RefCell<Vec<Claim>> = const { RefCell::new(Vec::new()) };
}

impl Caches {
    pub(super) fn new(totals: Totals) -> Caches {
        let totals = Arc::new(totals);
        Caches { first: Entry::new(&totals), totals }
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Cache> {
        successors(Some(&self.first), |entry| entry.next.get()).map(|entry| &*entry.cache)
    }

    /// The calling thread's. One that is ending shares the first.
    pub(super) fn own(&self) -> Arc<Cache> {
        let totals = Arc::as_ptr(&self.totals);
        let find = |claims: &RefCell<Vec<Claim>>| {
            let mut claims = claims.borrow_mut();
            let mut own = claims.iter().filter(|claim| claim.totals == totals);
            if let Some(entry) = own.find_map(|claim| claim.entry.upgrade()) {
                return entry.cache.clone();
            }
            claims.retain(|claim| claim.entry.strong_count() > 0);
            let entry = self.claim();
            claims.push(Claim { totals, entry: Arc::downgrade(entry) });
            entry.cache.clone()
        };
        CLAIMS.try_with(find).unwrap_or_else(|_| self.first.cache.clone())
    }

    fn claim(&self) -> &Arc<Entry> {
        let mut entry = &self.first;
        while entry.is_claimed.swap(true, Acquire) {
            entry = entry.next.get_or_init(|| Entry::new(&self.totals));
        }
        entry
    }

    /// Lets `cache` pool all that it holds, now that it has a new block of `bytes`. If the cap has
    /// no room for that, pools that have more than an even share of it give way.
    pub(super) fn share_pool_cap(&self, cache: &Cache, bytes: usize) {
        if bytes < SMALLEST_POOLED {
            return;
        }
        let wanted = cache.used() + cache.pooled();
        let granted = cache.request(wanted);
        if granted < wanted {
            let share = self.totals.pool_cap / self.all().count();
            let others = self.all().filter(|other| !std::ptr::eq(*other, cache));
            others.for_each(|other| other.revoke(share));
            cache.request(wanted);
        }
    }
}

impl Entry {
    fn new(totals: &Arc<Totals>) -> Arc<Entry> {
        let cache = Arc::new(Cache::new(totals.clone()));
        Arc::new(Entry { cache, is_claimed: AtomicBool::new(false), next: OnceLock::new() })
    }
}

impl Drop for Caches {
    /// Tensors may outlive their budget, and must not keep its pools.
    fn drop(&mut self) {
        self.all().for_each(Cache::clear);
    }
}
