//! The state that the workers of one stage share with each other and with its consumer.
//!
//! A worker that can take no item becomes the *standby* worker, or exits if there is one. A worker
//! that takes an item wakes or spawns the standby, so the next item starts even if this one blocks.
//! The number of workers therefore follows the calls in progress.

use super::buffer::ReorderBuffer;
use crate::scheduler::cancellation::is_cancelled_for_drop;
use crate::scheduler::preemption::poll_cooperative;
use crate::sync::{Mutex, MutexGuard};
use futures::Stream;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::{fmt, mem};

pub(super) struct Channel<T>(Mutex<State<T>>);

struct State<T> {
    buffer: ReorderBuffer<T>,
    source: SourceStatus,
    /// The standby worker exists: it is waiting, or is queued to run.
    has_standby: bool,
    standby_waker: Option<Waker>,
    consumer_waker: Option<Waker>,
    /// A cancellation or a panic has dropped a worker.
    is_closed: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum SourceStatus {
    Free,
    /// One worker is polling it.
    Claimed,
    Exhausted,
}

/// What a worker does next.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum NextStep {
    PollSource,
    /// Return `Pending`, as the standby worker.
    Wait,
    Exit,
}

impl<T> State<T> {
    fn can_take_item(&self) -> bool {
        !self.is_closed && self.source == SourceStatus::Free && self.buffer.has_capacity()
    }

    fn is_finished(&self) -> bool {
        self.source == SourceStatus::Exhausted && !self.buffer.has_running_calls()
    }
}

/// Unlocks `state`, and wakes the standby worker and the consumer if they can advance.
#[inline]
fn unlock_and_wake<T>(mut state: MutexGuard<'_, State<T>>) {
    let (mut consumer_waker, mut standby_waker) = (None, None);
    if state.consumer_waker.is_some()
        && (state.buffer.has_output() || state.is_finished() || state.is_closed)
    {
        consumer_waker = state.consumer_waker.take();
    }
    if state.standby_waker.is_some()
        && (state.can_take_item() || state.source == SourceStatus::Exhausted)
    {
        standby_waker = state.standby_waker.take();
    }
    drop(state);
    if let Some(waker) = consumer_waker {
        waker.wake();
    }
    if let Some(waker) = standby_waker {
        waker.wake();
    }
}

impl<T> Channel<T> {
    /// The first worker starts as the standby.
    pub(super) fn new(buffer: ReorderBuffer<T>) -> Arc<Self> {
        Arc::new(Self(Mutex::new(State {
            buffer,
            source: SourceStatus::Free,
            has_standby: true,
            standby_waker: None,
            consumer_waker: None,
            is_closed: false,
        })))
    }

    /// Stores the output of a worker's last call, and claims the source for it if possible.
    ///
    /// A worker that `must_yield` claims nothing. If it gets `Wait`, it has to wake itself.
    pub(super) fn claim_source(
        &self,
        finished: Option<(usize, T)>,
        is_standby: bool,
        must_yield: bool,
        waker: &Waker,
    ) -> NextStep {
        let mut state = self.0.lock();
        if let Some((index, output)) = finished {
            state.buffer.store_output(index, output);
        }
        if is_standby {
            (state.has_standby, state.standby_waker) = (false, None);
        }
        let step = if state.can_take_item() && !must_yield {
            state.source = SourceStatus::Claimed;
            NextStep::PollSource
        } else if state.source == SourceStatus::Exhausted || state.has_standby {
            NextStep::Exit
        } else {
            // `waker` is a child's, so its clone runs no foreign code under the lock.
            (state.has_standby, state.standby_waker) = (true, (!must_yield).then(|| waker.clone()));
            NextStep::Wait
        };
        unlock_and_wake(state);
        step
    }

    /// Releases the source after it gave an item. Returns the item's index, and whether the caller
    /// must spawn a standby worker; or `None` if the channel is closed.
    pub(super) fn release_source(&self, may_have_more: bool) -> Option<(usize, bool)> {
        let mut state = self.0.lock();
        if state.is_closed {
            return None;
        }
        state.source = SourceStatus::Free;
        let index = state.buffer.reserve_index();
        // Even at the limit, since a cancellation drops the source by dropping the standby.
        let needs_standby = may_have_more && !mem::replace(&mut state.has_standby, true);
        unlock_and_wake(state);
        Some((index, needs_standby))
    }

    pub(super) fn mark_exhausted(&self) {
        let mut state = self.0.lock();
        state.source = SourceStatus::Exhausted;
        unlock_and_wake(state);
    }

    pub(super) fn close(&self) {
        let mut state = self.0.lock();
        state.is_closed = true;
        unlock_and_wake(state);
    }

    pub(super) fn take_collected(&self) -> Vec<T> {
        self.0.lock().buffer.take_collected()
    }
}

/// The outputs of a [`ParallelMap`](super::ParallelMap), as its consumer receives them.
///
/// If it outlives its pipeline, it gives the outputs that were ready and then ends. So does a
/// cancelled pipeline whose consumer waits under [`block_on`](crate::block_on); there,
/// [`is_cancelled`](crate::is_cancelled) tells that end from the end of the source.
#[must_use = "streams do nothing unless they are polled"]
pub struct Outputs<T>(pub(super) Arc<Channel<T>>);

impl<T> Stream for Outputs<T> {
    type Item = T;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        ready!(poll_cooperative(cx));
        // Foreign wakers are cloned and dropped outside the lock.
        let mut new_waker = None;
        loop {
            let mut state = self.0.0.lock();
            if let Some(output) = state.buffer.pop_output() {
                unlock_and_wake(state);
                return Poll::Ready(Some(output));
            }
            if state.is_finished() {
                return Poll::Ready(None);
            }
            if state.is_closed {
                drop(state);
                // A cancelled consumer must not mistake this for the end of the source.
                return if is_cancelled_for_drop() { Poll::Pending } else { Poll::Ready(None) };
            }
            if new_waker.is_some() {
                mem::swap(&mut state.consumer_waker, &mut new_waker);
                return Poll::Pending;
            }
            drop(state);
            new_waker = Some(cx.waker().clone());
        }
    }
}

impl<T> fmt::Debug for Outputs<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outputs").finish_non_exhaustive()
    }
}
