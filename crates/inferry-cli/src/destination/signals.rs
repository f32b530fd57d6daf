//! A last step before a signal ends the process.

use std::{fs, process, thread};

use anyhow::Result;
use nix::sys::signal::{SigSet, Signal, raise};

const ENDING: [Signal; 4] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT];

/// Calls `last_step` when such a signal comes, and holds its result while the signal takes effect.
///
/// The signals are blocked in this thread and those that it will start, and one thread waits for them.
pub(super) fn before_ending<T: 'static>(last_step: fn() -> T) -> Result<()> {
    let ignored = ignored_signals();
    let is_heeded = |signal: &Signal| ignored & (1 << (*signal as u32 - 1)) == 0;
    let ending: SigSet = ENDING.into_iter().filter(is_heeded).collect();
    // A write past the limit on a file's size then fails as on a full disk.
    (ending | Signal::SIGXFSZ).thread_block()?;
    thread::Builder::new().spawn(move || {
        if let Ok(signal) = ending.wait() {
            let _held = last_step();
            ending.thread_unblock().and_then(|()| raise(signal)).ok();
            // A container's first process survives that.
            process::exit(128 + signal as i32);
        }
    })?;
    Ok(())
}

/// A bit for each signal that the process was told to ignore, as by `nohup`. Only Linux delivers
/// those to a thread that waits for them.
fn ignored_signals() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0)
}
