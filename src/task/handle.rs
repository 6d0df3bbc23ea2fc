//! The awaiting end of a task.

use super::abort::AbortHandle;
use super::error::JoinError;
use super::harness::TaskOutput;
use crate::context::task_header::TaskHeader;
use crate::instrument::TaskId;
use crate::scheduler::preemption::poll_cooperative;
use async_task::Task;
use futures::future::FusedFuture;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

/// Awaits a task's result, on any executor. Dropping it lets the task run on.
///
/// It resolves only after the task's future has been dropped, and all its forks have stopped.
pub struct JoinHandle<T> {
    /// Only the destructor takes it. The pool never drops a runnable of a task, but runs it to its
    /// cancellation, so awaiting it cannot panic.
    task: Option<Task<TaskOutput<T>, TaskHeader>>,
}

impl<T> JoinHandle<T> {
    #[inline]
    pub(super) fn new(task: Task<TaskOutput<T>, TaskHeader>) -> Self {
        Self { task: Some(task) }
    }

    #[inline]
    fn get_task(&self) -> &Task<TaskOutput<T>, TaskHeader> {
        self.task.as_ref().expect("a live handle has its task")
    }

    #[inline]
    fn get_header(&self) -> &TaskHeader {
        self.get_task().metadata()
    }

    /// The task's id, as [dumps](crate::Handle::dump_tasks) and [stalls](crate::Stall) show it.
    #[inline]
    pub fn id(&self) -> TaskId {
        self.get_header().id
    }

    /// A cloneable handle that can abort the task while this one is awaited or after it is dropped.
    pub fn abort_handle(&self) -> AbortHandle {
        AbortHandle { id: self.id(), link: TaskHeader::get_or_create_link(self.get_task(), None) }
    }

    /// Cancels the task: its future is dropped at its next `await` or [`join`](crate::join()).
    ///
    /// Synchronous code is not interrupted, but sees [`is_cancelled`](crate::is_cancelled). A task
    /// that finishes all the same keeps its result.
    ///
    /// ```
    /// let task = tines::spawn(std::future::pending::<()>());
    /// task.abort();
    /// assert!(tines::block_on(task).unwrap_err().is_cancelled());
    /// ```
    pub fn abort(&self) {
        self.get_header().mark_aborted()();
    }

    /// Whether awaiting the handle would return at once.
    pub fn is_finished(&self) -> bool {
        self.get_task().is_finished()
    }

    pub(crate) fn is_rejected(&self) -> bool {
        self.get_header().is_rejected()
    }

    /// Makes dropping the handle [`abort`](Self::abort) the task.
    #[must_use = "dropping the handle aborts the task"]
    pub fn abort_on_drop(self) -> Self {
        self.get_header().set_aborts_on_drop();
        self
    }

    /// Like `poll`, but never a yield point.
    #[inline]
    pub(super) fn poll_result(&mut self, cx: &mut Context<'_>) -> Poll<Result<T, JoinError>> {
        let unclaimed = self.task.as_mut().filter(|task| !task.metadata().is_claimed());
        let task = unclaimed.expect("JoinHandle polled after it gave its result");
        let output = ready!(Pin::new(&mut *task).poll(cx));
        task.metadata().mark_claimed();
        Poll::Ready(output.claim())
    }
}

impl<T> Future for JoinHandle<T> {
    type Output = Result<T, JoinError>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        ready!(poll_cooperative(cx));
        self.poll_result(cx)
    }
}

impl<T> FusedFuture for JoinHandle<T> {
    fn is_terminated(&self) -> bool {
        self.get_header().is_claimed()
    }
}

impl<T> Drop for JoinHandle<T> {
    #[inline]
    fn drop(&mut self) {
        let Some(task) = self.task.take() else { return };
        // Detaching is cheaper than dropping, which would first try to cancel.
        if task.metadata().is_claimed() { task.detach() } else { release_unclaimed(task) }
    }
}

/// Drops the task's output, if it has one.
fn release_unclaimed<T>(task: Task<TaskOutput<T>, TaskHeader>) {
    if task.metadata().aborts_on_drop() {
        task.metadata().mark_aborted()();
    }
    task.metadata().owner.panics.clone().guard(|| task.detach());
}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinHandle")
            .field("id", &self.id())
            .field("is_finished", &self.is_finished())
            .finish()
    }
}
