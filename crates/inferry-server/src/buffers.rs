//! The memory that requests and answers hold, outside the models.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::refusal::{Cause, Result};

/// The first bytes of each request come from a reserve, which large requests cannot use up.
pub(crate) const SMALL: usize = 64 << 10;
const RESERVE: usize = 1024 * SMALL;

pub(crate) struct Buffers {
    /// For all requests together. One that is nearly alone may pass it.
    shared_limit: usize,
    /// For any one request.
    own_limit: usize,
    used: Mutex<Used>,
}

#[derive(Clone, Copy, Default)]
struct Used {
    reserve: usize,
    shared: usize,
}

impl Used {
    fn of(bytes: usize) -> Used {
        Used { reserve: bytes.min(SMALL), shared: bytes.saturating_sub(SMALL) }
    }
}

impl Buffers {
    pub(crate) fn new(shared_limit: usize, own_limit: usize) -> Buffers {
        Buffers { shared_limit: shared_limit.min(own_limit), own_limit, used: Mutex::default() }
    }

    /// Changes what one request holds. Holding less never fails.
    pub(crate) fn resize(&self, from: usize, to: usize) -> Result<()> {
        if to > self.own_limit {
            return Err(Cause::TooLarge.because(format_args!(
                "the request or its answer needs {to} bytes, and the memory limit is {}",
                self.own_limit
            )));
        }
        let (mut used, old, new) = (self.used(), Used::of(from), Used::of(to));
        let others = used.shared - old.shared;
        let reserve = used.reserve - old.reserve + new.reserve;
        let shared = others.saturating_add(new.shared);
        let is_crowded = shared > self.shared_limit && others > self.shared_limit / 8;
        if reserve > RESERVE || (is_crowded && new.shared > old.shared) {
            return Err(Cause::Overloaded.because("too many large requests; try again later"));
        }
        *used = Used { reserve, shared };
        Ok(())
    }

    /// Whether memory is so short that a stalled request that holds `held` bytes should be dropped.
    pub(crate) fn wants_back(&self, held: usize) -> bool {
        let used = self.used();
        used.reserve > RESERVE / 2 || (held > SMALL && used.shared > self.shared_limit / 2)
    }

    fn used(&self) -> MutexGuard<'_, Used> {
        self.used.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_requests_leave_room_for_small_ones() {
        let (buffers, mib) = (Buffers::new(8 << 20, 20 << 20), 1 << 20);
        let cause = |from, to| buffers.resize(from, to).err().map(|refusal| refusal.cause);
        assert_eq!(cause(0, 21 * mib), Some(Cause::TooLarge));
        assert_eq!(cause(0, 20 * mib), None);
        assert_eq!((cause(0, mib), cause(0, SMALL)), (Some(Cause::Overloaded), None));
        assert!(buffers.wants_back(20 * mib) && !buffers.wants_back(SMALL));
        assert_eq!((cause(20 * mib, 2 * mib), cause(SMALL, 6 * mib)), (None, None));
    }
}
