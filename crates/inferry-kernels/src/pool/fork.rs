//! Notices that the process is the child of a `fork`, which copies only the calling thread.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

static FORKS: AtomicUsize = AtomicUsize::new(0);

/// A number that differs between a process and every child that it forks from now on.
pub(super) fn generation() -> usize {
    #[cfg(unix)]
    watch();
    FORKS.load(Relaxed)
}

/// A handler costs nothing while no one forks. Asking for the process's id would be a system call
/// in each kernel.
#[cfg(unix)]
fn watch() {
    use std::sync::atomic::AtomicBool;

    extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
    }
    // No `Once`, on which a child could wait for ever. A second handler does no harm.
    static IS_WATCHED: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHED.load(Relaxed) {
        // SAFETY: the handler only changes an atomic, which is allowed in a child.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        IS_WATCHED.store(true, Relaxed);
    }
}
