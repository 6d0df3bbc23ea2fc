//! Waits that can often be skipped: Java's `ManagedBlocker`.

use super::managed::block_on_managed;
use std::sync::mpsc::{Receiver, RecvError, TryRecvError};
use std::sync::{LockResult, Mutex, MutexGuard, TryLockError};

/// A wait that can tell, without blocking, whether it is needed. See [`managed_block`].
///
/// References to std's [`Mutex`] and [`Receiver`] implement it.
pub trait ManagedBlocker {
    /// What the wait gives.
    type Output;

    /// Returns the output if no wait is needed; [`block`](Self::block) is then not called.
    fn try_release(&mut self) -> Option<Self::Output> {
        None
    }

    /// Waits for the output.
    fn block(self) -> Self::Output;
}

/// Like [`block_on_managed`], but first asks the blocker whether it has to wait at all.
///
/// ```
/// let counter = std::sync::Mutex::new(0);
/// *tines::managed_block(&counter).unwrap() += 1;
/// ```
#[track_caller]
#[inline]
pub fn managed_block<B: ManagedBlocker>(mut blocker: B) -> B::Output {
    match blocker.try_release() {
        Some(output) => output,
        None => block_on_managed(|| blocker.block()),
    }
}

impl<'a, T: ?Sized> ManagedBlocker for &'a Mutex<T> {
    type Output = LockResult<MutexGuard<'a, T>>;

    fn try_release(&mut self) -> Option<Self::Output> {
        match self.try_lock() {
            Ok(guard) => Some(Ok(guard)),
            Err(TryLockError::Poisoned(error)) => Some(Err(error)),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    fn block(self) -> Self::Output {
        self.lock()
    }
}

impl<T> ManagedBlocker for &Receiver<T> {
    type Output = Result<T, RecvError>;

    fn try_release(&mut self) -> Option<Self::Output> {
        match self.try_recv() {
            Ok(message) => Some(Ok(message)),
            Err(TryRecvError::Disconnected) => Some(Err(RecvError)),
            Err(TryRecvError::Empty) => None,
        }
    }

    fn block(self) -> Self::Output {
        self.recv()
    }
}
