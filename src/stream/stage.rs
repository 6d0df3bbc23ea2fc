//! One parallel stage. Its workers are children of an async scope, and each takes item after item.

use super::channel::{Channel, NextStep};
use crate::fork::AsyncScope;
use crate::raw::child_waker::wake_preempted;
use crate::scheduler::cancellation::{cancel_nearest_flag, is_nearest_flag_set};
use crate::scheduler::global;
use crate::scheduler::preemption::should_yield;
use futures::Stream;
use pin_project::pin_project;
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError, TryLockError};
use std::task::{Context, Poll, ready};

/// `S` is the source, `M` makes a call from an item, and `H` handles the error of a call.
pub(super) struct Stage<S, M, H, T> {
    /// Only the worker that has claimed the source polls it. A cancellation takes it.
    source: Mutex<Option<Pin<Box<S>>>>,
    create_call: M,
    on_error: H,
    channel: Arc<Channel<T>>,
}

/// A worker's reference to its stage. If the worker is dropped unfinished, it closes the channel and
/// drops the source, since a blocked call may be waiting for something that the source owns.
struct StageGuard<S, M, H, T> {
    stage: Arc<Stage<S, M, H, T>>,
    is_finished: bool,
}

impl<S, M, H, T> Drop for StageGuard<S, M, H, T> {
    fn drop(&mut self) {
        if self.is_finished {
            return;
        }
        self.stage.channel.close();
        // The binding drops the source after the lock is released.
        let _source = match self.stage.source.try_lock() {
            Ok(mut source) => source.take(),
            Err(TryLockError::Poisoned(error)) => error.into_inner().take(),
            // The worker that holds the lock then finds the channel closed, and ends up here.
            Err(TryLockError::WouldBlock) => None,
        };
    }
}

/// Maps `source` into `channel`. The first error cancels `scope`, and goes to `on_error`.
pub(super) fn spawn_stage<'env, S, M, F, H, T, E>(
    scope: &AsyncScope<'env>,
    source: S,
    create_call: M,
    on_error: H,
    channel: Arc<Channel<T>>,
) where
    S: Stream + Send + 'env,
    M: FnOnce(S::Item) -> F + Clone + Send + Sync + 'env,
    F: Future<Output = Result<T, E>> + Send + 'env,
    H: Fn(E) + Send + Sync + 'env,
    T: Send + 'env,
{
    let source = Mutex::new(Some(Box::pin(source)));
    Worker::spawn(scope, Arc::new(Stage { source, create_call, on_error, channel }));
}

#[pin_project]
struct Worker<'env, S, M, F, H, T> {
    scope: AsyncScope<'env>,
    guard: StageGuard<S, M, H, T>,
    /// The result of the last `claim_source`.
    step: NextStep,
    #[pin]
    call: Option<F>,
    /// Of the item of `call`.
    index: usize,
}

impl<'env, S, M, F, H, T, E> Worker<'env, S, M, F, H, T>
where
    S: Stream + Send + 'env,
    M: FnOnce(S::Item) -> F + Clone + Send + Sync + 'env,
    F: Future<Output = Result<T, E>> + Send + 'env,
    H: Fn(E) + Send + Sync + 'env,
    T: Send + 'env,
{
    /// Spawns the standby worker.
    fn spawn(scope: &AsyncScope<'env>, stage: Arc<Stage<S, M, H, T>>) {
        let (worker_scope, guard) = (scope.clone(), StageGuard { stage, is_finished: false });
        scope.spawn_detached(|| Self {
            scope: worker_scope,
            guard,
            step: NextStep::Wait,
            call: None,
            index: 0,
        });
    }

    /// Starts the call for the next item. Returns false if the worker must exit.
    #[inline(never)]
    fn poll_source(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<bool> {
        let mut this = self.project();
        let stage = &this.guard.stage;
        let mut lock = stage.source.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(source) = &mut *lock else { return Poll::Ready(false) };
        let Some(item) = ready!(source.as_mut().poll_next(cx)) else {
            stage.channel.mark_exhausted();
            this.guard.is_finished = true;
            return Poll::Ready(false);
        };
        let may_have_more = source.size_hint().1 != Some(0);
        drop(lock);
        let Some((index, needs_standby)) = stage.channel.release_source(may_have_more) else {
            return Poll::Ready(false);
        };
        if needs_standby {
            Self::spawn(this.scope, this.guard.stage.clone());
        }
        // The source may have blocked until the scope was cancelled.
        if is_nearest_flag_set() {
            return Poll::Ready(false);
        }
        *this.index = index;
        this.call.set(Some(this.guard.stage.create_call.clone()(item)));
        Poll::Ready(true)
    }

    /// Calls [`Channel::claim_source`]. The worker yields only between items.
    #[inline(never)]
    fn claim_source(self: Pin<&mut Self>, output: Option<T>, cx: &Context<'_>) {
        let this = self.project();
        let is_standby = output.is_none();
        let must_yield =
            !is_standby && (is_nearest_flag_set() || global::with_worker(should_yield));
        let finished = output.map(|output| (*this.index, output));
        *this.step =
            this.guard.stage.channel.claim_source(finished, is_standby, must_yield, cx.waker());
        if must_yield && *this.step == NextStep::Wait {
            wake_preempted(cx.waker());
        }
    }
}

impl<'env, S, M, F, H, T, E> Future for Worker<'env, S, M, F, H, T>
where
    S: Stream + Send + 'env,
    M: FnOnce(S::Item) -> F + Clone + Send + Sync + 'env,
    F: Future<Output = Result<T, E>> + Send + 'env,
    H: Fn(E) + Send + Sync + 'env,
    T: Send + 'env,
{
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if self.step == NextStep::Wait {
            self.as_mut().claim_source(None, cx);
        }
        loop {
            match self.step {
                NextStep::Wait => return Poll::Pending,
                NextStep::Exit => {
                    self.project().guard.is_finished = true;
                    return Poll::Ready(());
                }
                NextStep::PollSource => {}
            }
            if self.call.is_none() && !ready!(self.as_mut().poll_source(cx)) {
                return Poll::Ready(());
            }
            let mut this = self.as_mut().project();
            let call = this.call.as_mut().as_pin_mut().expect("`poll_source` has started a call");
            let output = match ready!(call.poll(cx)) {
                Ok(output) => output,
                Err(error) => {
                    if cancel_nearest_flag() {
                        (this.guard.stage.on_error)(error);
                    }
                    return Poll::Ready(());
                }
            };
            // `output` is a local by now, so a panic of the call's destructor drops it.
            this.call.set(None);
            self.as_mut().claim_source(Some(output), cx);
        }
    }
}
