//! Counts the bytes that a run allocates. It has a binary of its own, for its allocator.

#![expect(unsafe_code, reason = "an allocator is unsafe to implement")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use inferry_model::{Error, Input, Model};
use ndarray::Array2;

thread_local! {
    static ALLOCATED: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: it only counts, and leaves the rest to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get() + layout.size());
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_contiguous_input_is_not_copied() -> Result<(), Error> {
    let x = Array2::<f32>::ones((100_000, 2));
    let (bytes, columns) = (x.len() * size_of::<f32>(), Array2::<f32>::ones((2, 100_000)));
    // A new model has nothing pooled, so a copy would have to be allocated too.
    let allocated = |input: Input| -> Result<usize, Error> {
        let model =
            Model::builder().threads(1).max_memory(usize::MAX).load("tests/models/affine.onnx")?;
        let before = ALLOCATED.get();
        model.run([("x", input)])?;
        Ok(ALLOCATED.get() - before)
    };
    let owned = allocated(x.clone().into())?;
    assert!(owned < 2 * bytes, "{owned} bytes for a result of {bytes}");
    let before = ALLOCATED.get();
    let borrowed: [Input; 2] = [x.view().into(), (&x).into()];
    assert_eq!(ALLOCATED.get(), before);
    for input in borrowed {
        assert!(allocated(input)? < owned + 1000);
    }

    let before = ALLOCATED.get();
    drop(Input::from(columns.t()));
    assert!(ALLOCATED.get() - before >= bytes, "a copy would be counted");
    Ok(())
}
