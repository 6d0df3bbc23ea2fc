//! The state machine that every async join shares: unstarted, suspended, done.
//!
//! A small recursive future is inlined into the join that starts it, where its state is known, and
//! a leaf then costs no call. So a join's `poll` is one call that is never inlined, and shows the
//! optimiser that only a pending join has anything to drop.

use super::child_set::ChildFuture;
use super::suspended::SuspendedChildren;
use crate::raw::child_waker::is_first_poll_waker;
use crate::raw::cold_box::ColdBox;
use crate::scheduler::cancellation::with_waker_boundary;
use crate::scheduler::current::{self, WorkerContext};
use crate::scheduler::global;
use futures::future::FusedFuture;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

/// The unstarted children of one kind of join.
pub(super) trait Join: Sized {
    /// What remains of a child that the first poll does not finish.
    type Child: ChildFuture;
    /// The outputs so far.
    type Partial;
    type Output;

    /// Performs the first poll.
    fn start(self, worker: &WorkerContext<'_>) -> Result<Self::Output, Box<SuspendedJoin<Self>>>;
    fn store_output(partial: &mut Self::Partial, output: <Self::Child as Future>::Output);
    fn into_partial(output: Self::Output) -> Self::Partial;
    /// Every child has finished.
    fn into_output(partial: Self::Partial) -> Self::Output;
}

pub(super) struct SuspendedJoin<J: Join> {
    /// Declared first, since the children may point into `partial` until they are dropped.
    pub(super) children: SuspendedChildren<J::Child>,
    partial: J::Partial,
}

impl<J: Join> SuspendedJoin<J> {
    #[cold]
    #[inline(never)]
    pub(super) fn new(children: SuspendedChildren<J::Child>, partial: J::Partial) -> Box<Self> {
        Box::new(Self { children, partial })
    }

    /// Drops the unfinished children.
    pub(super) fn into_partial(self) -> J::Partial {
        drop(self.children);
        self.partial
    }
}

pub(super) enum JoinState<J: Join> {
    Unstarted(J),
    Suspended(ColdBox<SuspendedJoin<J>>),
    Done,
}

impl<J: Join> JoinState<J> {
    /// Calls `advance`, which is never inlined, and leaves the state `Done` unless it is pending.
    #[inline(always)]
    pub(super) fn poll_outlined<T>(
        &mut self,
        advance: impl FnOnce(&mut Self) -> Poll<T>,
    ) -> Poll<T> {
        /// Restates for the optimiser that a join which has finished or panicked is `Done`.
        struct ResetOnDrop<'a, J: Join>(&'a mut JoinState<J>);
        impl<J: Join> Drop for ResetOnDrop<'_, J> {
            #[inline(always)]
            fn drop(&mut self) {
                mem::forget(mem::replace(self.0, JoinState::Done));
            }
        }
        let reset = ResetOnDrop(self);
        let polled = advance(reset.0);
        if polled.is_pending() {
            mem::forget(reset);
        }
        polled
    }

    /// The rare paths return straight to the caller. If they shared a result with the usual one, it
    /// would pass through memory and stall.
    #[inline(always)]
    pub(super) fn advance<T>(
        &mut self,
        worker: &WorkerContext<'_>,
        waker: &Waker,
        map_output: impl FnOnce(J::Output) -> T,
    ) -> Poll<T> {
        let suspended = match mem::replace(self, Self::Done) {
            Self::Unstarted(join) => match join.start(worker) {
                Ok(output) => return Poll::Ready(map_output(output)),
                Err(suspended) => suspended,
            },
            Self::Suspended(suspended) => Self::resume(suspended.into_inner(), worker),
            Self::Done => panic!("join polled after it finished"),
        };
        self.finish_or_suspend(suspended, waker, map_output)
    }

    #[cold]
    #[inline(never)]
    fn resume(
        mut suspended: Box<SuspendedJoin<J>>,
        worker: &WorkerContext<'_>,
    ) -> Box<SuspendedJoin<J>> {
        suspended.children.poll_ready(worker);
        suspended
    }

    #[cold]
    #[inline(never)]
    fn finish_or_suspend<T>(
        &mut self,
        mut suspended: Box<SuspendedJoin<J>>,
        waker: &Waker,
        map_output: impl FnOnce(J::Output) -> T,
    ) -> Poll<T> {
        let SuspendedJoin { children, partial } = &mut *suspended;
        if children.poll_completion(waker, |output| J::store_output(partial, output)).is_ready() {
            return Poll::Ready(map_output(J::into_output(suspended.into_partial())));
        }
        *self = Self::Suspended(ColdBox::new(suspended));
        Poll::Pending
    }

    /// Enters the global pool or grows the stack, if necessary. If that panics, the children are
    /// dropped here, since `poll_outlined` would leak them.
    #[inline(always)]
    pub(super) fn with_worker<T>(
        &mut self,
        f: impl FnOnce(&mut Self, &WorkerContext<'_>) -> T,
    ) -> T {
        let mut state = mem::replace(self, Self::Done);
        let result = global::with_worker(|worker| f(&mut state, worker));
        *self = state;
        result
    }

    pub(super) fn is_done(&self) -> bool {
        matches!(self, Self::Done)
    }
}

/// A join that waits for every child, and gives its outputs to the zero-sized function `F`.
pub(super) struct JoinFuture<J: Join, F> {
    state: JoinState<J>,
    map_output: F,
}

impl<J: Join, F: FnOnce(J::Output) -> T + Copy, T> JoinFuture<J, F> {
    #[inline(always)]
    pub(super) fn new(join: J, map_output: F) -> Self {
        Self { state: JoinState::Unstarted(join), map_output }
    }

    /// `is_checked` means that the cancellation scope already accounts for `waker`.
    #[inline(never)]
    fn advance(
        state: &mut JoinState<J>,
        waker: &Waker,
        map_output: F,
        is_checked: bool,
    ) -> Poll<T> {
        current::with_checked(
            #[inline(always)]
            |worker| match worker {
                Some(worker) if is_first_poll_waker(waker) || is_checked => {
                    state.advance(worker, waker, map_output)
                }
                _ => Self::advance_unchecked(state, waker, map_output),
            },
        )
    }

    /// The path of a tree's root, and of a join in a resumed child.
    #[cold]
    #[inline(never)]
    fn advance_unchecked(state: &mut JoinState<J>, waker: &Waker, map_output: F) -> Poll<T> {
        state.with_worker(|state, worker| {
            with_waker_boundary(worker, waker, || Self::advance(state, waker, map_output, true))
        })
    }
}

/// The children are pinned in their frames.
impl<J: Join, F> Unpin for JoinFuture<J, F> {}

impl<J: Join, F: FnOnce(J::Output) -> T + Copy, T> Future for JoinFuture<J, F> {
    type Output = T;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        let Self { state, map_output } = self.get_mut();
        state.poll_outlined(|state| Self::advance(state, cx.waker(), *map_output, false))
    }
}

impl<J: Join, F: FnOnce(J::Output) -> T + Copy, T> FusedFuture for JoinFuture<J, F> {
    fn is_terminated(&self) -> bool {
        self.state.is_done()
    }
}
