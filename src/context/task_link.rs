//! The part of a task that abort handles share. It is allocated only for a task that has a name or
//! an abort handle.

use crate::sync::Mutex;
use std::ptr::NonNull;
use std::sync::Arc;

/// `H` is the task's header.
pub(crate) struct TaskLink<H> {
    pub(super) name: Option<Arc<str>>,
    /// Set while the header is alive. Unlike a waker, it does not keep the task's memory.
    header: Mutex<Option<NonNull<H>>>,
}

// SAFETY: the pointer only ever gives shared references to the header.
unsafe impl<H: Sync> Send for TaskLink<H> {}
// SAFETY: as for `Send`.
unsafe impl<H: Sync> Sync for TaskLink<H> {}

impl<H> TaskLink<H> {
    /// # Safety
    /// `header` is neither moved nor dropped until `detach` has returned.
    pub(super) unsafe fn new(header: &H, name: Option<Arc<str>>) -> Self {
        Self { name, header: Mutex::new(Some(NonNull::from(header))) }
    }

    #[inline(never)]
    pub(super) fn detach(&self) {
        *self.header.lock() = None;
    }

    /// Calls `f` unless the header is gone. `f` must not drop the header, which would deadlock.
    pub(crate) fn with_header<R>(&self, f: impl FnOnce(&H) -> R) -> Option<R> {
        let header = self.header.lock();
        // SAFETY: `detach` waits for the lock, so the header is alive.
        header.map(|header| f(unsafe { header.as_ref() }))
    }
}
