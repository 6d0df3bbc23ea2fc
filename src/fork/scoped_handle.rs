//! The channel that carries the output of one child of an async scope.

use crate::scheduler::cancellation::is_cancelled_for_drop;
use crate::sync::Mutex;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::{fmt, mem};

enum OutputState<T> {
    Pending(Option<Waker>),
    Ready(T),
    /// The child was dropped unfinished.
    Cancelled,
    Taken,
}

type OutputSlot<T> = Arc<Mutex<OutputState<T>>>;

/// The output of a child of [`AsyncScope::spawn`](crate::AsyncScope::spawn).
///
/// Dropping the handle lets the child run on. The handle may outlive the scope.
///
/// # Panics
/// If it is polled after it gave the output, or if the child was dropped unfinished and the caller
/// is not being cancelled with it.
pub struct ScopedJoinHandle<T>(OutputSlot<T>);

/// Cancels the handle if it is dropped without an output.
pub(super) struct OutputSender<T>(Option<OutputSlot<T>>);

pub(super) fn create_channel<T>() -> (OutputSender<T>, ScopedJoinHandle<T>) {
    let slot = Arc::new(Mutex::new(OutputState::Pending(None)));
    (OutputSender(Some(slot.clone())), ScopedJoinHandle(slot))
}

impl<T> OutputSender<T> {
    /// Creates a sender that has no handle.
    pub(super) fn detached() -> Self {
        Self(None)
    }

    /// `None` means that the child was cancelled. Only the first call has an effect.
    pub(super) fn send(&mut self, output: Option<T>) {
        let Some(slot) = self.0.take() else { return };
        let state = output.map_or(OutputState::Cancelled, OutputState::Ready);
        let previous_state = mem::replace(&mut *slot.lock(), state);
        if let OutputState::Pending(Some(waker)) = previous_state {
            waker.wake();
        }
    }
}

impl<T> Drop for OutputSender<T> {
    fn drop(&mut self) {
        self.send(None);
    }
}

impl<T> ScopedJoinHandle<T> {
    /// Whether the child has finished or been dropped.
    pub fn is_finished(&self) -> bool {
        !matches!(*self.0.lock(), OutputState::Pending(_))
    }

    pub(super) fn into_output(self) -> Option<T> {
        match mem::replace(&mut *self.0.lock(), OutputState::Taken) {
            OutputState::Ready(output) => Some(output),
            _ => None,
        }
    }
}

impl<T> Future for ScopedJoinHandle<T> {
    type Output = T;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        let mut new_waker = None;
        loop {
            let mut state = self.0.lock();
            match &mut *state {
                // Foreign wakers are cloned and dropped outside the lock.
                OutputState::Pending(_) if new_waker.is_none() => {
                    drop(state);
                    new_waker = Some(cx.waker().clone());
                }
                OutputState::Pending(waker) => {
                    mem::swap(waker, &mut new_waker);
                    return Poll::Pending;
                }
                OutputState::Ready(_) => match mem::replace(&mut *state, OutputState::Taken) {
                    OutputState::Ready(output) => return Poll::Ready(output),
                    _ => unreachable!("the state is locked"),
                },
                OutputState::Cancelled => {
                    drop(state);
                    assert!(
                        is_cancelled_for_drop(),
                        "`ScopedJoinHandle` awaited for a child that its scope dropped unfinished"
                    );
                    return Poll::Pending;
                }
                OutputState::Taken => panic!("`ScopedJoinHandle` polled after it gave its output"),
            }
        }
    }
}

impl<T> fmt::Debug for ScopedJoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScopedJoinHandle").field("is_finished", &self.is_finished()).finish()
    }
}
