//! An `Arc` that costs one store until some thread needs it.

use crate::sync::{AcqRel, Acquire, Arc, AtomicPtr, Relaxed};
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr;

pub(crate) struct LazyArc<T>(AtomicPtr<T>, PhantomData<Arc<T>>);

impl<T> LazyArc<T> {
    #[inline(always)]
    pub(crate) fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()), PhantomData)
    }

    /// Threads that race here may each call `init`; all of them get the one value that won.
    fn get_ptr_or_init(&self, init: impl FnOnce() -> T) -> *const T {
        // Pairs with the exchange below.
        let mut value = self.0.load(Acquire);
        if value.is_null() {
            let created = Arc::into_raw(Arc::new(init())).cast_mut();
            value = match self.0.compare_exchange(value, created, AcqRel, Acquire) {
                Ok(_) => created,
                Err(winner) => {
                    // SAFETY: `created` came from `into_raw` and was never shared.
                    drop(unsafe { Arc::from_raw(created) });
                    winner
                }
            };
        }
        value
    }

    pub(crate) fn get_or_init(&self, init: impl FnOnce() -> T) -> Arc<T> {
        // SAFETY: the cell owns one count for as long as it is borrowed, and keeps it.
        Arc::clone(&ManuallyDrop::new(unsafe { Arc::from_raw(self.get_ptr_or_init(init)) }))
    }

    /// Like `get_or_init`, without changing the reference count.
    pub(crate) fn get_ref_or_init(&self, init: impl FnOnce() -> T) -> &T {
        // SAFETY: the cell owns one count for as long as it is borrowed.
        unsafe { &*self.get_ptr_or_init(init) }
    }

    pub(crate) fn get(&self) -> Option<Arc<T>> {
        self.is_initialized()
            .then(|| self.get_or_init(|| unreachable!("only `take` empties the cell")))
    }

    /// Borrows the value, without changing its reference count.
    #[inline(always)]
    pub(crate) fn get_ref(&self) -> Option<&T> {
        // SAFETY: the cell owns one count for as long as it is borrowed. The load pairs with the
        // exchange that fills the cell.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    #[inline(always)]
    pub(crate) fn is_initialized(&self) -> bool {
        !self.0.load(Relaxed).is_null()
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn take(&mut self) -> Option<Arc<T>> {
        let value = self.0.load(Relaxed);
        self.0.store(ptr::null_mut(), Relaxed);
        // SAFETY: the count that the cell owned moves to the caller.
        (!value.is_null()).then(|| unsafe { Arc::from_raw(value) })
    }

    #[cold]
    #[inline(never)]
    fn clear(&mut self) {
        drop(self.take());
    }
}

impl<T> Drop for LazyArc<T> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.is_initialized() {
            self.clear();
        }
    }
}
