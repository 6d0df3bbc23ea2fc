//! Synchronization primitives, behind one facade over std and loom so that the models run the real
//! code.

pub(crate) mod backoff;
pub(crate) mod latch;
#[cfg(tines_loom)]
pub(crate) mod loom_mocks;
pub(crate) mod parker;

#[cfg(tines_loom)]
use loom::sync as imp;
#[cfg(not(tines_loom))]
use std::sync as imp;
use std::sync::PoisonError;

#[cfg(not(tines_loom))]
pub(crate) use event_listener::{Event, Listener, listener};
pub(crate) use imp::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU64, AtomicUsize, fence};
pub(crate) use imp::{Arc, MutexGuard};
#[cfg(tines_loom)]
pub(crate) use loom_mocks::event::{Event, Listener, listener};
pub(crate) use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

/// A mutex that ignores poison. No critical section leaves its data inconsistent on a panic.
#[derive(Debug, Default)]
pub(crate) struct Mutex<T>(imp::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(imp::Mutex::new(value))
    }

    #[inline]
    pub(crate) fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
