//! The primitives of the idle protocol and the latch, which the loom models replace.

use std::sync::PoisonError;
#[cfg(not(all(test, rayon_core_loom)))]
pub(crate) use std::{
    sync::{Mutex, MutexGuard, atomic},
    thread,
};

#[cfg(all(test, rayon_core_loom))]
pub(crate) use loom::{
    sync::{Mutex, MutexGuard, atomic},
    thread,
};

/// Locks a mutex whose value stays valid across a panic.
pub(crate) fn lock_mutex<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `f`, and aborts the process if it panics. For code that borrowed jobs rely on to finish.
pub(crate) fn abort_on_panic<T>(f: impl FnOnce() -> T) -> T {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(f)).unwrap_or_else(|_payload| {
        std::process::abort();
    })
}
