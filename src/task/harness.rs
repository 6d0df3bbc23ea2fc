//! What async-task polls: the user's future, wrapped so that it can be cancelled and never unwinds.

use super::error::JoinError;
use crate::context::task_context::InheritedState;
use crate::context::task_header::{TaskHeader, TaskKind};
use crate::instrument::runtime;
use crate::panic::{self, Payload};
use crate::registry::Registry;
use crate::scheduler::current::{self, WorkerContext};
use crate::scheduler::preemption::{ParentContext, must_cancel, poll_with_slice};
use pin_project::pin_project;
use std::pin::Pin;
use std::task::{Context, Poll};

#[pin_project]
pub(super) struct Harness<'task, F> {
    /// Emptied before the harness finishes, since async-task aborts if a destructor panics.
    #[pin]
    future: Option<F>,
    header: &'task TaskHeader,
}

impl<'task, F> Harness<'task, F> {
    #[inline]
    pub(super) fn new(future: F, header: &'task TaskHeader) -> Self {
        Self { future: Some(future), header }
    }
}

impl<F: Future> Future for Harness<'_, F> {
    type Output = TaskOutput<F::Output>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.advance(cx, false)
    }
}

impl<F: Future> Harness<'_, F> {
    /// `is_entered` means that the thread has entered the task's runtime, and has its budget.
    #[inline(never)]
    fn advance(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        is_entered: bool,
    ) -> Poll<TaskOutput<F::Output>> {
        let header = self.header;
        current::with(
            #[inline(always)]
            |worker| match worker {
                Some(worker) if is_entered || needs_no_runtime(worker, header) => {
                    self.poll_on_worker(worker, cx)
                }
                _ => self.advance_in_runtime(cx),
            },
        )
    }

    #[inline(never)]
    fn advance_in_runtime(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<TaskOutput<F::Output>> {
        let mut polled = Poll::Pending;
        run_in_runtime(self.header, &mut |is_on_worker| {
            polled = match is_on_worker {
                true => self.as_mut().advance(cx, true),
                false => Poll::Ready(self.as_mut().cancel()),
            };
        });
        polled
    }

    #[inline(always)]
    fn poll_on_worker(
        mut self: Pin<&mut Self>,
        worker: &WorkerContext<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<TaskOutput<F::Output>> {
        let header = self.header;
        let parent = ParentContext::Root(InheritedState { task: Some(header), cancel_flag: None });
        // The future may overwrite `cx`.
        let (mut history, waker) = (header.slice_history(), cx.waker());
        let polled = poll_with_slice(
            worker,
            parent,
            &mut history,
            cx,
            #[inline(always)]
            |cx| {
                if !must_cancel(worker.registry(), header) {
                    let future = self.as_mut().project().future.as_pin_mut();
                    let future = future.expect("a finished task is not polled");
                    match panic::catch(|| future.poll(cx)) {
                        Ok(Poll::Ready(output)) => return Poll::Ready(self.finish(Ok(output))),
                        Err(payload) => return Poll::Ready(self.fail(payload)),
                        #[allow(unsafe_code)]
                        // SAFETY: async-task polls the harness with the task's own waker.
                        Ok(Poll::Pending) => unsafe { header.register(waker) },
                    }
                    if !must_cancel(worker.registry(), header) {
                        return Poll::Pending;
                    }
                }
                Poll::Ready(self.cancel())
            },
        );
        if polled.is_ready() {
            header.unregister();
            worker.local().is_task_finished.set(true);
        } else {
            header.set_slice_history(history);
        }
        polled
    }

    #[inline(always)]
    fn finish(self: Pin<&mut Self>, result: Result<F::Output, JoinError>) -> TaskOutput<F::Output> {
        let mut this = self.project();
        this.header.owner.panics.guard(|| this.future.set(None));
        this.header.mark_finished();
        TaskOutput(Some(result))
    }

    #[cold]
    #[inline(never)]
    fn fail(self: Pin<&mut Self>, payload: Payload) -> TaskOutput<F::Output> {
        self.finish(Err(JoinError::panicked(payload)))
    }

    #[cold]
    #[inline(never)]
    fn cancel(self: Pin<&mut Self>) -> TaskOutput<F::Output> {
        let error = create_cancel_error(self.header);
        self.finish(Err(error))
    }
}

#[inline(always)]
fn needs_no_runtime(worker: &WorkerContext<'_>, header: &TaskHeader) -> bool {
    !(header.is_rejected() || header.runtime.is_set() || worker.registry().config.runtime.is_set())
}

/// Calls `step` once, inside the task's runtime. Its argument says whether a worker may poll the
/// task. A rejected task is dropped by its spawner, on any thread.
#[inline(never)]
fn run_in_runtime(header: &TaskHeader, step: &mut dyn FnMut(bool)) {
    let entered = header.runtime.enter();
    current::with(|worker| match worker.filter(|_| !header.is_rejected()) {
        Some(worker) if header.kind == TaskKind::Async => {
            runtime::run_with_budget(worker.is_outermost(), || step(true));
        }
        worker => step(worker.is_some()),
    });
    // A runtime's guard panics if the task has leaked one of its own.
    header.owner.panics.guard(|| {
        let _exited = entered;
    });
}

#[cold]
fn create_cancel_error(header: &TaskHeader) -> JoinError {
    match header.has_no_worker().then(|| Registry::of_task(header)).flatten() {
        Some(registry) => JoinError::no_worker(registry.handles.last_spawn_error.lock().clone()),
        None => JoinError::cancelled(),
    }
}

/// A task's result. If nobody claims it, its panic is reported, and so is its destructor's.
///
/// It is no larger than the result, so that a small one travels in registers.
pub(super) struct TaskOutput<T>(Option<Result<T, JoinError>>);

impl<T> TaskOutput<T> {
    #[inline]
    pub(super) fn claim(mut self) -> Result<T, JoinError> {
        self.0.take().expect("an output is claimed once")
    }
}

impl<T> Drop for TaskOutput<T> {
    #[inline]
    fn drop(&mut self) {
        match self.0.take() {
            None => {}
            Some(Ok(output)) => {
                panic::catch(|| drop(output)).unwrap_or_else(report_or_resume_panic)
            }
            Some(Err(error)) => error.try_into_panic().into_iter().for_each(report_or_resume_panic),
        }
    }
}

/// An output is dropped by the worker that has just finished the task, which must not unwind, or
/// else by the handle, which catches the panic for the task's pool.
#[cold]
fn report_or_resume_panic(payload: Payload) {
    current::with(|worker| match worker.filter(|worker| worker.local().is_task_finished.get()) {
        Some(worker) => worker.registry().config.panics.report(payload),
        None => std::panic::resume_unwind(payload),
    });
}
