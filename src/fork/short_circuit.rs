//! Joins that one child can end early. Each poll runs beneath a new cancel flag, so the nearest
//! flag of a child is that of its join.

use super::child::{HeapChild, LazyChild};
use super::join_future::{Join, JoinState};
use crate::context::cancel_flag::CancelFlag;
use crate::raw::child_waker::WakerNode;
use crate::raw::frame::FirstPoll;
use crate::scheduler::cancellation::{
    cancel_nearest_flag, get_max_inherited_level, is_nearest_flag_set, with_cancel_flag,
};
use crate::scheduler::current::{self, WorkerContext};
use crate::sync::Arc;
use futures::future::FusedFuture;
use pin_project::pin_project;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

/// A join of [`Cancelling`] children. The function `F` gets `Ok` with every output, or
/// `Err` with the outputs so far if a child cancelled the others.
///
/// With `SHARES_FLAG`, it must be a direct child of another `ShortCircuit`, and uses that one's flag.
pub(super) struct ShortCircuit<J: Join, F, const SHARES_FLAG: bool = false> {
    state: JoinState<J>,
    resolve: F,
}

impl<J: Join, F: FnOnce(Result<J::Output, J::Partial>) -> T + Copy, T, const SHARES_FLAG: bool>
    ShortCircuit<J, F, SHARES_FLAG>
{
    #[inline(always)]
    pub(super) fn new(join: J, resolve: F) -> Self {
        Self { state: JoinState::Unstarted(join), resolve }
    }

    #[inline(never)]
    fn advance(state: &mut JoinState<J>, waker: &Waker, resolve: F) -> Poll<T> {
        current::with_checked(
            #[inline(always)]
            |worker| {
                let Some(worker) = worker else {
                    return Self::enter_and_advance(state, waker, resolve);
                };
                let parent = worker.task_context().inherited.cancel_flag;
                if SHARES_FLAG {
                    let flag = parent.expect("the enclosing join has a flag");
                    return Self::advance_beneath(state, worker, flag, waker).map(resolve);
                }
                let flag = CancelFlag::new(parent, get_max_inherited_level(worker, waker));
                let polled = with_cancel_flag(
                    worker,
                    &flag,
                    #[inline(always)]
                    |worker| Self::advance_beneath(state, worker, &flag, waker),
                );
                polled.map(resolve)
            },
        )
    }

    #[cold]
    #[inline(never)]
    fn enter_and_advance(state: &mut JoinState<J>, waker: &Waker, resolve: F) -> Poll<T> {
        state.with_worker(|state, _| Self::advance(state, waker, resolve))
    }

    /// `flag` is the nearest flag of `worker`.
    #[inline(always)]
    fn advance_beneath(
        state: &mut JoinState<J>,
        worker: &WorkerContext<'_>,
        flag: &CancelFlag<'_>,
        waker: &Waker,
    ) -> Poll<Result<J::Output, J::Partial>> {
        match (state.advance(worker, waker, |output| output), flag.is_set()) {
            (Poll::Ready(output), false) => Poll::Ready(Ok(output)),
            (Poll::Ready(output), true) => Poll::Ready(Err(J::into_partial(output))),
            (Poll::Pending, false) => Poll::Pending,
            (Poll::Pending, true) => Self::drop_children(
                state,
                worker.task_context().cancel_scope().is_superseded(),
                waker,
            ),
        }
    }

    /// `is_superseded` means that an outer cancellation came first. It may have caused the child's
    /// error, as by dropping the other end of a channel, so the join stays pending.
    #[cold]
    #[inline(never)]
    fn drop_children(
        state: &mut JoinState<J>,
        is_superseded: bool,
        waker: &Waker,
    ) -> Poll<Result<J::Output, J::Partial>> {
        match mem::replace(state, JoinState::Done) {
            JoinState::Suspended(suspended) if is_superseded => {
                suspended.children.mark_incomplete(waker);
                *state = JoinState::Suspended(suspended);
                Poll::Pending
            }
            JoinState::Suspended(suspended) => {
                Poll::Ready(Err(suspended.into_inner().into_partial()))
            }
            _ => unreachable!("a pending join is suspended"),
        }
    }
}

/// The children are pinned in their frames.
impl<J: Join, F, const SHARES_FLAG: bool> Unpin for ShortCircuit<J, F, SHARES_FLAG> {}

impl<J: Join, F: FnOnce(Result<J::Output, J::Partial>) -> T + Copy, T, const SHARES_FLAG: bool>
    Future for ShortCircuit<J, F, SHARES_FLAG>
{
    type Output = T;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        let Self { state, resolve } = self.get_mut();
        state.poll_outlined(|state| Self::advance(state, cx.waker(), *resolve))
    }
}

impl<J: Join, F: FnOnce(Result<J::Output, J::Partial>) -> T + Copy, T, const SHARES_FLAG: bool>
    FusedFuture for ShortCircuit<J, F, SHARES_FLAG>
{
    fn is_terminated(&self) -> bool {
        self.state.is_done()
    }
}

/// Decides which outputs of a child cancel its siblings. A panic always does.
pub(crate) trait Trigger<T>: Copy + Send + Unpin {
    fn should_cancel(self, output: &T) -> bool;
}

#[derive(Clone, Copy)]
pub(super) struct OnErr;

#[derive(Clone, Copy)]
pub(super) struct OnOk;

impl<T, E> Trigger<Result<T, E>> for OnErr {
    #[inline(always)]
    fn should_cancel(self, output: &Result<T, E>) -> bool {
        output.is_err()
    }
}

impl<T, E> Trigger<Result<T, E>> for OnOk {
    #[inline(always)]
    fn should_cancel(self, output: &Result<T, E>) -> bool {
        output.is_ok()
    }
}

/// Cancels for every output, or for none.
impl<T> Trigger<T> for bool {
    #[inline(always)]
    fn should_cancel(self, _output: &T) -> bool {
        self
    }
}

/// Wraps a [`LazyChild`] of a [`ShortCircuit`], or an `Option` of a future.
///
/// The output is `None` if a sibling cancelled the join first. So an error that a child returns only
/// because it saw the cancellation never hides the error that caused it.
#[pin_project]
pub(super) struct Cancelling<C, R> {
    #[pin]
    child: C,
    trigger: R,
}

impl<C, R> Cancelling<C, R> {
    #[inline(always)]
    pub(super) fn new(child: C, trigger: R) -> Self {
        Self { child, trigger }
    }
}

impl<L: LazyChild, R: Trigger<L::Output>> LazyChild for Cancelling<L, R> {
    type Output = Option<L::Output>;
    type Future = Cancelling<Option<L::Future>, R>;

    #[inline(always)]
    fn into_future(self) -> Self::Future {
        let frame = run_unless_cancelled(
            #[inline(always)]
            || self.child.into_future(),
        );
        Cancelling::new(frame, self.trigger)
    }

    #[inline(always)]
    fn first_poll(self) -> FirstPoll<Self::Future> {
        match run_unless_cancelled(
            #[inline(always)]
            || self.child.first_poll(),
        ) {
            None => Ok(None),
            Some(Ok(output)) => Ok(filter_output(output, self.trigger)),
            Some(Err((frame, node))) => Err((Cancelling::new(Some(frame), self.trigger), node)),
        }
    }
}

impl<F: Future, R: Trigger<F::Output>> Cancelling<Option<F>, R> {
    /// Calls `poll` unless the join is cancelled. `Err` means that the future is pending. Otherwise
    /// the future is dropped here, so that a panic of its destructor cancels the siblings too.
    #[inline(always)]
    fn advance<P>(
        self: Pin<&mut Self>,
        poll: impl FnOnce(Pin<&mut F>) -> Result<F::Output, P>,
    ) -> Result<Option<F::Output>, P> {
        let mut this = self.project();
        let polled = run_unless_cancelled(
            #[inline(always)]
            || {
                let Some(future) = this.child.as_mut().as_pin_mut() else { return Ok(None) };
                // An error cancels the siblings before the drop can cause errors of theirs.
                let output = filter_output(poll(future)?, *this.trigger);
                this.child.set(None);
                Ok(output)
            },
        );
        polled.unwrap_or(Ok(None))
    }
}

impl<F: Future, R: Trigger<F::Output>> Future for Cancelling<Option<F>, R> {
    type Output = Option<F::Output>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let polled = self.advance(|future| match future.poll(cx) {
            Poll::Ready(output) => Ok(output),
            Poll::Pending => Err(()),
        });
        polled.map_or(Poll::Pending, Poll::Ready)
    }
}

impl<H: HeapChild, R: Trigger<H::Output>> HeapChild for Cancelling<Option<H>, R> {
    #[inline(always)]
    fn first_poll(self: Pin<&mut Self>) -> Result<Self::Output, Arc<WakerNode>> {
        self.advance(H::first_poll)
    }
}

#[inline(always)]
fn filter_output<T>(output: T, trigger: impl Trigger<T>) -> Option<T> {
    (!trigger.should_cancel(&output) || cancel_nearest_flag()).then_some(output)
}

/// A panic of `f` cancels the siblings.
#[inline(always)]
fn run_unless_cancelled<T>(f: impl FnOnce() -> T) -> Option<T> {
    struct CancelOnDrop;
    impl Drop for CancelOnDrop {
        #[cold]
        fn drop(&mut self) {
            cancel_nearest_flag();
        }
    }
    if is_nearest_flag_set() {
        return None;
    }
    let on_panic = CancelOnDrop;
    let result = f();
    mem::forget(on_panic);
    Some(result)
}
