//! Cooperative preemption: when the joins of a poll yield, for a time slice or a cancellation.
//!
//! Joins read no clock. They test a flag of their thread, which the monitor sets at each tick, and
//! so does short work that arrives at a full pool. The first to notice decides for the whole tree.

use super::cancellation::{is_cancelled_outside_pool, with_max_level};
use super::current::{self, WorkerContext};
use crate::config::Priority;
use crate::context::cancel_flag::CancelSource;
use crate::context::cancel_token::CancelLevel;
use crate::context::slice::Slice;
use crate::context::task_context::{InheritedState, TaskContext};
use crate::context::task_header::TaskHeader;
use crate::instrument::runtime::{self, CallerGuard};
use crate::policy::constants::MAX_TURN_POLLS;
use crate::policy::queue_selection::{ClassSet, QueueClass};
use crate::policy::time_slice::{Contention, SliceHistory, TimeSlice};
use crate::raw::frame_cache;
use crate::registry::Registry;
use crate::registry::thread_state::{CHECK_AT_NEXT_JOIN, CHECK_REQUESTED};
use crate::registry::thread_status::Counter;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::task::{Context, Poll};
use std::time::Instant;

/// Whether a join should leave its next child for a later poll.
#[inline(always)]
pub(crate) fn should_yield(worker: &WorkerContext<'_>) -> bool {
    worker.thread().yield_check.load(Relaxed) != 0 && check_preemption(worker)
}

#[cold]
#[inline(never)]
fn check_preemption(worker: &WorkerContext<'_>) -> bool {
    let (registry, context) = (worker.registry(), worker.task_context());
    // Pairs with `request_yield_check`: this sees the reason for a request, or leaves the flag set.
    let check = worker.thread().yield_check.swap(0, Acquire);
    // Outside the lock of the slice, since it may notify joins.
    let scope = context.cancel_scope();
    let cancel_level = scope.get_level();
    if cancel_level == CancelLevel::Drop {
        worker.thread().request_yield_check();
        return true;
    }
    let mut state = context.slice.state.lock();
    if state.as_ref().is_some_and(|slice| slice.request().is_some()) {
        worker.thread().yield_check.fetch_max(check, Relaxed);
        return true;
    }
    let (now, history) = (Instant::now(), context.slice.history);
    // A short poll's first join has nothing to decide, and scans no queues.
    let mut contention = match state.is_some() || history.is_long() {
        true => measure_contention(registry, context.inherited.priority()),
        false => Contention::default(),
    };
    if cancel_level == CancelLevel::Yield {
        // A request holds up the whole task, so a cancelled part of it only shortens the slice.
        contention.has_queued_work = true;
        contention.is_cancelled = scope.task.is_some_and(CancelSource::is_cancelled);
    }
    publish_tree_priority(worker, contention);
    let must_yield = match &mut *state {
        Some(slice) => slice.check(now, contention),
        None => {
            if state.insert(TimeSlice::start(now, history, contention)).is_preemptible() {
                registry.preemptible_poll_count.fetch_add(1, Relaxed);
            }
            false
        }
    };
    drop(state);
    if must_yield {
        registry.request_yield_checks();
    }
    registry.monitor.request_alert();
    frame_cache::trim_full_cache();
    must_yield
}

/// Lets workers that are busy with less important work steal this tree's forks.
fn publish_tree_priority(worker: &WorkerContext<'_>, contention: Contention) {
    let priority = worker.task_context().inherited.priority();
    worker.thread().tree_priority.store(Some(priority));
    match priority {
        Priority::High => worker.registry().fork_hints.set(QueueClass::HighFork, true),
        Priority::Normal if contention.has_queued_work => {
            worker.registry().fork_hints.set(QueueClass::NormalFork, true)
        }
        _ => {}
    }
}

fn measure_contention(registry: &Registry, priority: Priority) -> Contention {
    let threads = &registry.threads;
    let classes = registry.find_admitted_classes(|| threads.admission());
    let mut short_classes = classes.without(ClassSet::LONG);
    short_classes.iter().for_each(|class| short_classes.set(class, class.priority() >= priority));
    let local_count: usize = threads.listed().map(|thread| thread.queues.len()).sum();
    let short_count = registry.queues.count_tasks(short_classes)
        + if QueueClass::Spawned.priority() >= priority { local_count } else { 0 };
    // A tree that yielded to its own internal tasks would never make progress.
    let internal_count = registry.queued_internal_task_count.load(Relaxed);
    let has_no_searcher = threads.counts.get(Counter::Searching) == 0;
    Contention {
        is_cancelled: false,
        has_short_work: has_no_searcher && short_count > internal_count,
        has_queued_work: registry.queues.count_tasks(classes) + local_count > internal_count,
    }
}

/// Makes a future that is always ready a yield point. On `Pending`, the task has been woken.
#[inline]
pub(crate) fn poll_cooperative(cx: &mut Context<'_>) -> Poll<()> {
    #[cold]
    #[inline(never)]
    fn poll_requested(worker: &WorkerContext<'_>, cx: &mut Context<'_>) -> Poll<()> {
        let count = &worker.local().forced_yield_count;
        if !check_preemption(worker) {
            return Poll::Ready(());
        }
        count.set(count.get() + 1);
        match count.get() {
            // A future beside a tree that uses up every slice must still get its turn.
            ..=2 => return Poll::Ready(()),
            3..MAX_TURN_POLLS => {
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
            // A poll that goes on after so many refusals is under a nested executor.
            _ => count.set(0),
        }
        let slice = worker.task_context().slice;
        slice.yield_request().into_iter().for_each(|request| slice.restart(request));
        worker.thread().yield_check.store(CHECK_AT_NEXT_JOIN, Relaxed);
        Poll::Ready(())
    }
    #[inline(never)]
    fn poll_outside_pool(cx: &mut Context<'_>) -> Poll<()> {
        if !is_cancelled_outside_pool(cx.waker()) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }
    current::with(
        #[inline(always)]
        |worker| match worker {
            Some(worker) if worker.thread().yield_check.load(Relaxed) == CHECK_REQUESTED => {
                poll_requested(worker, cx)
            }
            Some(_) => Poll::Ready(()),
            None => poll_outside_pool(cx),
        },
    )
}

/// Whether a task of `registry` has been aborted, or the pool dropped.
#[inline]
pub(crate) fn must_cancel(registry: &Registry, task: &TaskHeader) -> bool {
    task.is_aborted() || registry.is_cancelling()
}

/// Like `with_task_context`, for a context that may have another slice with its own decisions.
#[inline(always)]
pub(crate) fn with_other_slice<R>(
    worker: &WorkerContext<'_>,
    context: TaskContext<'_>,
    f: impl FnOnce(&WorkerContext<'_>) -> R,
) -> R {
    let yield_check = &worker.thread().yield_check;
    yield_check.store(CHECK_AT_NEXT_JOIN, Relaxed);
    let result = worker.with_task_context(context, f);
    yield_check.store(CHECK_AT_NEXT_JOIN, Relaxed);
    result
}

/// The context that a poll with a new slice starts from.
#[derive(Clone, Copy)]
pub(crate) enum ParentContext<'a> {
    Root(InheritedState<'a>),
    Current,
}

/// Gives one poll of a future a slice of its own, and updates the future's `history`.
#[inline(always)]
pub(crate) fn poll_with_slice<T>(
    worker: &WorkerContext<'_>,
    parent: ParentContext<'_>,
    history: &mut SliceHistory,
    cx: &mut Context<'_>,
    poll: impl FnOnce(&mut Context<'_>) -> Poll<T>,
) -> Poll<T> {
    struct SliceGuard<'a>(Slice, &'a WorkerContext<'a>, &'a mut SliceHistory);
    impl Drop for SliceGuard<'_> {
        #[inline(always)]
        fn drop(&mut self) {
            let finish = |slice| finish_slice(self.1, slice);
            *self.2 = self.0.state.get_mut().as_ref().map_or_else(SliceHistory::default, finish);
        }
    }
    let guard = SliceGuard(Slice::new(*history), worker, history);
    let context = match parent {
        ParentContext::Root(inherited) => TaskContext::root(&guard.0, inherited),
        ParentContext::Current => *worker.task_context(),
    };
    with_other_slice(
        worker,
        context.with_slice(&guard.0, Some(cx.waker())),
        #[inline(always)]
        |inner| match parent {
            ParentContext::Root(_) => poll(cx),
            // Synchronous code waits for this future, so no cancellation can drop it.
            ParentContext::Current => {
                with_max_level(inner, CancelLevel::Report, |_| poll_nested(worker, cx, poll))
            }
        },
    )
}

/// A poll for synchronous code that waits. tokio cannot renew its budget meanwhile, nor deliver a
/// wake that it has deferred.
#[inline]
fn poll_nested<T>(
    worker: &WorkerContext<'_>,
    cx: &mut Context<'_>,
    poll: impl FnOnce(&mut Context<'_>) -> Poll<T>,
) -> Poll<T> {
    let Some(caller) = CallerGuard::new() else { return poll(cx) };
    let waker = cx.waker();
    runtime::run_unconstrained(|| {
        let polled = match worker.has_runtime(worker.task_context()) && caller.can_deliver_wakes() {
            true => runtime::run_with_budget(false, || poll(cx)),
            false => poll(cx),
        };
        if polled.is_pending() && caller.has_any_deferred_wake() {
            waker.wake_by_ref();
        }
        polled
    })
}

#[cold]
#[inline(never)]
fn finish_slice(worker: &WorkerContext<'_>, slice: &TimeSlice) -> SliceHistory {
    if slice.is_preemptible() {
        worker.registry().preemptible_poll_count.fetch_sub(1, Relaxed);
    }
    worker.local().forced_yield_count.set(0);
    worker.thread().tree_priority.store(None);
    if !slice.is_used_up() {
        return SliceHistory::default();
    }
    worker.thread().remaining_polls.store(0, Relaxed);
    slice.finish(Instant::now())
}
