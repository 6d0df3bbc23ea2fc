//! An `Arc` that one thread clones and drops without atomic instructions.
//!
//! Inside [`with_cache`], a dropped clone leaves its reference count in a thread-local cache, and a
//! new clone takes a count from there.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr;
use std::sync::Arc;

thread_local! {
    /// The address of an `Arc`'s value, and how many of its counts the cache owns.
    static CACHE: (Cell<usize>, Cell<usize>) = const { (Cell::new(0), Cell::new(0)) };
}

/// Caches the counts of `arc` on this thread while `f` runs.
#[inline]
pub(crate) fn with_cache<T, R>(arc: &Arc<T>, f: impl FnOnce() -> R) -> R {
    struct RestoreGuard<'a, T>(&'a Arc<T>, (usize, usize));
    impl<T> Drop for RestoreGuard<'_, T> {
        fn drop(&mut self) {
            for _ in 0..replace_cache(self.1).1 {
                // SAFETY: the cache owned this count of the `Arc`.
                unsafe { Arc::decrement_strong_count(Arc::as_ptr(self.0)) };
            }
        }
    }
    let _restore = RestoreGuard(arc, replace_cache((Arc::as_ptr(arc).addr(), 0)));
    f()
}

#[inline]
fn replace_cache((address, count): (usize, usize)) -> (usize, usize) {
    CACHE.with(|cache| (cache.0.replace(address), cache.1.replace(count)))
}

pub(crate) struct CachedArc<T>(ManuallyDrop<Arc<T>>);

impl<T> CachedArc<T> {
    #[inline(always)]
    pub(crate) fn new(arc: &Arc<T>) -> Self {
        Self(ManuallyDrop::new(CACHE.with(|(address, count)| {
            if address.get() != Arc::as_ptr(arc).addr() || count.get() == 0 {
                return arc.clone();
            }
            count.set(count.get() - 1);
            // SAFETY: `with_cache` keeps its `Arc` alive, so an equal address is the same
            // allocation. The copy takes over one of the cache's counts.
            unsafe { ptr::read(arc) }
        })))
    }
}

impl<T> Deref for CachedArc<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

/// Takes `arc` by value, so that a `CachedArc` that might be dropped can stay in a register.
#[inline(never)]
fn release<T>(_arc: Arc<T>) {}

impl<T> Drop for CachedArc<T> {
    #[inline(always)]
    fn drop(&mut self) {
        // The value of a zero-sized `T` lies at the end of its allocation, and so may share its
        // address with another.
        const { assert!(size_of::<T>() > 0) };
        if CACHE.with(|(address, _)| address.get()) == Arc::as_ptr(&self.0).addr() {
            CACHE.with(|(_, count)| count.set(count.get() + 1));
        } else {
            // SAFETY: the field is not used again.
            release(unsafe { ManuallyDrop::take(&mut self.0) });
        }
    }
}
