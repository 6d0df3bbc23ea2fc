//! Queued jobs, and the latch that counts those of one scope.

#![allow(unsafe_code)]

use std::any::Any;
use std::iter;
use std::mem::MaybeUninit;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use crossbeam_deque::{Injector, Steal};
use crossbeam_utils::CachePadded;

use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicBool, AtomicUsize};
use crate::sync::thread::{self, Thread};
use crate::sync::{Mutex, lock_mutex};

pub(crate) type Payload = Box<dyn Any + Send>;
pub(crate) type Closure = Box<dyn FnOnce() + Send>;

/// A queue that gives jobs FIFO order although each is started by a token on a LIFO deque.
pub(crate) type FifoQueue = Arc<Injector<Job>>;

pub(crate) enum Job {
    /// Keeps its pool running, and reports a panic to the pool's handler.
    Detached(Closure),
    Scoped(ScopedJob),
    /// Stands for the oldest job of this queue.
    FifoToken(FifoQueue),
}

pub(crate) fn catch_panic<T>(f: impl FnOnce() -> T) -> Result<T, Payload> {
    panic::catch_unwind(AssertUnwindSafe(f))
}

/// Repeats `steal` until it succeeds or finds the queue empty.
pub(crate) fn retry_steal(steal: impl FnMut() -> Steal<Job>) -> Option<Job> {
    iter::repeat_with(steal).find(|attempt| !attempt.is_retry())?.success()
}

/// Holds a small closure, or the box of a larger one. Freeing a box on the thief's thread would
/// cost more than the rest of a spawn (`rayon-core/built/scope`).
type ClosureStorage = MaybeUninit<[usize; 5]>;

/// A closure that may borrow, and the latch that keeps its borrows alive. It must be run.
pub(crate) struct ScopedJob {
    storage: ClosureStorage,
    /// Moves the closure out of `storage` and calls it.
    call: unsafe fn(*const ClosureStorage),
    latch: *const CountLatch,
}

// SAFETY: the closure is `Send`, and the pointer stands for a reference to a `Sync` value.
unsafe impl Send for ScopedJob {}

impl ScopedJob {
    /// # Safety
    /// `latch` is not set, and both it and the borrows of `closure` stay valid until it is set.
    #[inline]
    pub(crate) unsafe fn new<F: FnOnce() + Send>(latch: &CountLatch, closure: F) -> Self {
        let is_small = size_of::<F>() <= size_of::<ClosureStorage>()
            && align_of::<F>() <= align_of::<ClosureStorage>();
        latch.pending_count.fetch_add(1, Relaxed);
        // SAFETY: each value fits the storage.
        unsafe {
            match is_small {
                true => Self::store_closure(latch, closure),
                false => Self::store_closure(latch, Box::new(closure)),
            }
        }
    }

    /// # Safety
    /// `F` is within the size and alignment of `ClosureStorage`.
    #[inline]
    unsafe fn store_closure<F: FnOnce()>(latch: &CountLatch, closure: F) -> Self {
        let mut storage = ClosureStorage::uninit();
        // SAFETY: the caller's obligation.
        unsafe { storage.as_mut_ptr().cast::<F>().write(closure) };
        // SAFETY: `run` passes the storage that holds the `F`, once.
        Self { storage, call: |storage| unsafe { storage.cast::<F>().read()() }, latch }
    }

    #[inline]
    pub(crate) fn run(self) {
        let Self { storage, call, latch } = self;
        // SAFETY: this job's count keeps the latch, and so the closure's borrows, alive.
        unsafe {
            catch_panic(|| call(&storage)).unwrap_or_else(|payload| (*latch).record_panic(payload));
            CountLatch::decrement(latch);
        }
    }
}

/// Counts the body of a scope and its unfinished jobs, and holds their first panic.
pub(crate) struct CountLatch {
    pending_count: CachePadded<AtomicUsize>,
    /// Separate from the count, so that the last job can read `waiter` before the latch is freed.
    is_set: AtomicBool,
    waiter: Thread,
    panic: Mutex<Option<Payload>>,
}

impl CountLatch {
    /// Creates a latch with a count of one, for the calling thread to wait on.
    pub(crate) fn new() -> Self {
        Self {
            pending_count: CachePadded::new(AtomicUsize::new(1)),
            is_set: AtomicBool::new(false),
            waiter: thread::current(),
            panic: Mutex::new(None),
        }
    }

    #[inline]
    pub(crate) fn is_set(&self) -> bool {
        // Pairs with the store in `decrement`.
        self.is_set.load(Acquire)
    }

    /// # Safety
    /// The caller gives up one count that it holds. The latch may be freed before this returns.
    #[inline]
    pub(crate) unsafe fn decrement(this: *const Self) {
        // SAFETY: the latch lives until `is_set` is stored, which is the last access.
        unsafe {
            // Pairs with itself, so that the last decrement follows the writes of every job.
            if (*this).pending_count.fetch_sub(1, AcqRel) == 1 {
                let waiter = (*this).waiter.clone();
                // Pairs with the load in `is_set`.
                (*this).is_set.store(true, Release);
                waiter.unpark();
            }
        }
    }

    #[cold]
    fn record_panic(&self, payload: Payload) {
        let mut first_panic = lock_mutex(&self.panic);
        if first_panic.is_none() {
            *first_panic = Some(payload);
        }
    }

    pub(crate) fn take_panic(&self) -> Option<Payload> {
        lock_mutex(&self.panic).take()
    }
}
