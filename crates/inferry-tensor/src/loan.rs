//! Tensors that read a caller's slice in place.

#![expect(unsafe_code, reason = "a tensor has no lifetime, so the loan is checked when it ends")]

use std::cell::RefCell;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use crate::buffer::Buffer;
use crate::shape::fitting;
use crate::{DType, Element, Result, Shape, Tensor};

/// A row-major slice with a shape, which [`Loans`] can make a tensor of.
#[derive(Clone, Debug)]
pub struct TensorRef<'a> {
    dtype: DType,
    shape: Shape,
    bytes: &'a [u8],
}

impl<'a> TensorRef<'a> {
    /// Fails unless the shape holds exactly these elements.
    pub fn new<T: Element>(shape: impl AsRef<[usize]>, elements: &'a [T]) -> Result<Self> {
        let shape = fitting(shape.as_ref(), elements.len())?;
        Ok(TensorRef { dtype: T::DTYPE, shape, bytes: bytemuck::cast_slice(elements) })
    }
}

/// Makes tensors of slices that live for `'a`, without a copy.
///
/// ```
/// use inferry_tensor::{Loans, TensorRef};
///
/// let pixels = [1u8, 2, 3, 4];
/// let image = TensorRef::new([2, 2], &pixels)?;
/// let address = Loans::scope(|loans| loans.lend(&image).as_bytes().map(<[u8]>::as_ptr))?;
/// assert_eq!(address, pixels.as_ptr());
/// # Ok::<(), inferry_tensor::TensorError>(())
/// ```
pub struct Loans<'a> {
    buffers: RefCell<Vec<Arc<Buffer>>>,
    /// Invariant, so that `'a` cannot shrink to that of a slice which ends within the scope.
    slices: PhantomData<fn(&'a ()) -> &'a ()>,
}

impl<'a> Loans<'a> {
    /// Calls `f`, which must drop every tensor that it borrows, and every clone and view of one.
    /// If one is left, the process aborts, because that tensor could read freed memory.
    pub fn scope<R>(f: impl FnOnce(&Loans<'a>) -> R) -> R {
        f(&Loans { buffers: RefCell::default(), slices: PhantomData })
    }

    /// A tensor that shares the slice.
    pub fn lend(&self, TensorRef { dtype, shape, bytes }: &TensorRef<'a>) -> Tensor {
        let buffer = Arc::new(Buffer::Borrowed(Borrowed(std::ptr::from_ref(*bytes))));
        self.buffers.borrow_mut().push(buffer.clone());
        Tensor::from_shared(*dtype, shape.clone(), buffer, bytes.len())
    }

    /// Whether every borrowed tensor has been dropped.
    pub fn are_returned(&self) -> bool {
        let are_returned =
            self.buffers.borrow().iter().all(|buffer| Arc::strong_count(buffer) == 1);
        // What other threads read before they dropped a tensor comes before the slice's next use.
        fence(Ordering::Acquire);
        are_returned
    }
}

impl Drop for Loans<'_> {
    fn drop(&mut self) {
        if !self.are_returned() {
            eprintln!("a tensor outlived the slice that it borrows");
            std::process::abort();
        }
    }
}

/// A slice without its lifetime.
pub(crate) struct Borrowed(*const [u8]);

// SAFETY: it stands for a shared slice of bytes.
unsafe impl Send for Borrowed {}
// SAFETY: as above.
unsafe impl Sync for Borrowed {}

impl Borrowed {
    pub(crate) fn bytes(&self) -> &[u8] {
        // SAFETY: only tensors call this, the slice outlives the scope of its `Loans`, and that
        // scope cannot be left while such a tensor exists.
        unsafe { &*self.0 }
    }
}
