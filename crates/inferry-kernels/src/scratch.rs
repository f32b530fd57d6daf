//! Working memory that each thread keeps from call to call.

use std::cell::RefCell;

/// Values in a cache line.
const LINE: usize = 16;

/// Larger buffers are freed after use, so that one huge input does not pin memory for good.
const KEPT_LEN: usize = 1 << 20;

thread_local! {
    /// A stack, so that nested users each get their own buffer back.
    static SPARE: RefCell<Vec<Vec<f32>>> = const { RefCell::new(Vec::new()) };
}

/// Lends `f` a buffer of `len` arbitrary values that starts on a cache line.
pub(crate) fn with_scratch<R>(len: usize, f: impl FnOnce(&mut [f32]) -> R) -> R {
    if len == 0 {
        return f(&mut []);
    }
    let mut buffer = SPARE.try_with(|spare| spare.borrow_mut().pop()).ok().flatten();
    let buffer_len = len.saturating_add(LINE);
    buffer.take_if(|buffer| buffer.len() < buffer_len);
    let mut buffer = buffer.unwrap_or_else(|| vec![0.0; buffer_len]);
    let start = buffer.as_ptr().align_offset(LINE * size_of::<f32>()).min(LINE);
    let result = f(&mut buffer[start..start + len]);
    if len <= KEPT_LEN {
        // This fails only while the thread is ending, when there is no use in keeping anything.
        let _ = SPARE.try_with(|spare| spare.borrow_mut().push(buffer));
    }
    result
}
