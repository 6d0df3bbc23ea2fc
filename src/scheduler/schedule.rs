//! Which queue a spawned, woken or yielded task goes to.

use super::current::{self, WorkerContext};
use crate::config::Priority;
use crate::context::task_header::{Runnable, TaskHeader, TaskKind};
use crate::instrument::Runtime;
use crate::policy::queue_selection::QueueClass;
use crate::registry::Registry;
use crate::registry::local_queues::try_push;
use crate::registry::notify::notify_local_work;
use async_task::{ScheduleInfo, WithInfo};
use crossbeam_deque::Worker;
use std::panic::Location;
use std::sync::atomic::Ordering::Relaxed;

/// async-task's schedule function. It runs on any thread and under other people's locks, so it
/// never panics and never drops the task.
#[inline]
pub(crate) fn schedule(task: Runnable, info: ScheduleInfo) {
    current::with(|worker| match worker.filter(|worker| worker.registry().owns(task.metadata())) {
        Some(worker) if info.woken_while_running => requeue_yielded(worker, task),
        Some(worker) => schedule_woken(worker, task),
        None => schedule_remote(task),
    });
}

#[inline(never)]
fn schedule_remote(task: Runnable) {
    match Registry::of_task(task.metadata()) {
        Some(registry) => registry.inject(task, false),
        // Not reached: the monitor keeps a pool alive for as long as it has a task.
        None => std::mem::forget(task),
    }
}

/// Whether a task that has not used up a slice belongs in this worker's own queues.
#[inline]
fn is_local(worker: &WorkerContext<'_>, task: &TaskHeader) -> bool {
    task.priority == Priority::Normal
        && matches!(task.kind, TaskKind::Async | TaskKind::Internal)
        && worker.thread().has_slot()
}

#[inline]
pub(crate) fn schedule_spawned(worker: &WorkerContext<'_>, task: Runnable) {
    if !is_local(worker, task.metadata()) {
        return worker.registry().inject(task, false);
    }
    let local = worker.local();
    // The cell is cheaper than a deque's last item. It holds a spawn only while no other is queued.
    let unplaced = match local.queues.spawned.is_empty() {
        true => local.queues.next.try_put(task).err(),
        false => Some(task),
    };
    let had_next_spawned = local.is_next_spawned.replace(unplaced.is_none());
    if let Some(task) = unplaced {
        if had_next_spawned && let Some(older) = local.queues.next.take() {
            push_spawned(worker, older);
        }
        push_spawned(worker, task);
    }
    notify_local_work(worker.registry(), worker.thread());
}

#[inline]
fn push_spawned(worker: &WorkerContext<'_>, task: Runnable) {
    worker.local().fresh_spawn_count.update(|count| count.saturating_add(1));
    push_local(worker, &worker.local().queues.spawned, task);
}

#[inline]
fn schedule_woken(worker: &WorkerContext<'_>, task: Runnable) {
    if !is_local(worker, task.metadata()) {
        return worker.registry().inject(task, false);
    }
    let queues = &worker.local().queues;
    match queues.next.try_put(task) {
        Ok(()) => worker.local().is_next_spawned.set(false),
        Err(task) => push_local(worker, &queues.woken, task),
    }
    notify_local_work(worker.registry(), worker.thread());
}

/// Runs as the last step of the task's own poll.
#[inline]
fn requeue_yielded(worker: &WorkerContext<'_>, task: Runnable) {
    if !is_local(worker, task.metadata()) || task.metadata().slice_history().is_long() {
        return worker.registry().inject(task, true);
    }
    // No notification is needed, because the worker takes a task in return.
    push_local(worker, &worker.local().queues.woken, task);
}

/// Queues a task behind the worker's other woken and yielded tasks.
pub(crate) fn schedule_last(worker: &WorkerContext<'_>, task: Runnable) {
    requeue_yielded(worker, task);
    notify_local_work(worker.registry(), worker.thread());
}

#[inline]
pub(super) fn push_local(worker: &WorkerContext<'_>, queue: &Worker<Runnable>, task: Runnable) {
    if let Err(task) = try_push(queue, task) {
        std::hint::cold_path();
        worker.registry().inject_into(QueueClass::Overflow, task);
    }
}

/// A job for a worker that is no task of the user's. The caller must queue it.
pub(crate) fn create_internal_task(
    registry: &Registry,
    priority: Priority,
    job: impl FnOnce(&WorkerContext<'_>) + Send + 'static,
) -> Runnable {
    registry.queued_internal_task_count.fetch_add(1, Relaxed);
    create_uncounted_task(registry, priority, |worker| {
        worker.registry().queued_internal_task_count.fetch_sub(1, Relaxed);
        job(worker);
    })
}

/// An internal task for a queue that `measure_contention` may not count.
pub(crate) fn create_uncounted_task(
    registry: &Registry,
    priority: Priority,
    job: impl FnOnce(&WorkerContext<'_>) + Send + 'static,
) -> Runnable {
    let shard =
        registry.get_shard(current::with(|worker| worker.map_or(0, |worker| worker.thread().id)));
    let header = TaskHeader::new(
        shard,
        TaskKind::Internal,
        priority,
        Location::caller(),
        Runtime::default(),
    );
    let future = |_: &TaskHeader| async {
        current::with(|worker| job(worker.expect("only workers run internal tasks")));
    };
    let (runnable, task) =
        async_task::Builder::new().metadata(header).spawn(future, WithInfo(schedule));
    task.detach();
    runnable
}
