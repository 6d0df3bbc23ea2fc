//! A mutable slice with no lifetime, for a future that owns both a buffer and the borrowers of it.

use std::ptr::NonNull;

pub(crate) struct SlicePtr<T>(NonNull<[T]>);

// SAFETY: it stands for a `&mut [T]`.
unsafe impl<T: Send> Send for SlicePtr<T> {}

impl<T> SlicePtr<T> {
    /// # Safety
    /// Until the last call of `get`, the items stay where they are and nothing else touches
    /// them.
    pub(crate) unsafe fn new(items: &mut [T]) -> Self {
        Self(NonNull::from(items))
    }

    pub(crate) fn get(&mut self) -> &mut [T] {
        // SAFETY: the caller of `new` promised that the items are there, and unaliased.
        unsafe { self.0.as_mut() }
    }
}
