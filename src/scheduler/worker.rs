//! The worker loop.

use super::current::WorkerContext;
use super::search::{Work, find_queued_work, pop_local_task, search};
use super::shutdown::notify_if_quiescent;
use crate::context::task_header::{Runnable, TaskKind};
use crate::instrument::Activity;
use crate::panic;
use crate::policy::constants::MAX_SPIN;
use crate::policy::queue_selection::ClassSet;
use crate::raw::frame_cache;
use crate::registry::counters::Statistic;
use crate::registry::thread_status::State;
use crate::registry::transitions::{
    park_until_notified, release_blocking_permit, set_compute_task, transition_from_searching,
    transition_to_compute_task, transition_to_idle, transition_to_searching,
};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

/// The life of a pool thread. Returns when it must exit.
pub(super) fn run_worker(worker: &WorkerContext<'_>) {
    let (registry, thread) = (worker.registry(), worker.thread());
    let park = || park_until_notified(&registry.threads, thread, registry.config.keep_alive);
    while adapt_spin_budget(worker, park) {
        worker.tracer().set_activity(Activity::Searching);
        run_until_idle(worker, || false);
        frame_cache::trim_idle_cache();
        worker.tracer().set_activity(Activity::Parked);
        transition_to_idle(registry, thread);
    }
    worker.tracer().set_activity(Activity::Detached);
}

/// Runs `park`. The thread spins before its next park only if its recent ones were short, so that
/// a pool with a trickle of work burns no CPU.
pub(super) fn adapt_spin_budget<R>(worker: &WorkerContext<'_>, park: impl FnOnce() -> R) -> R {
    let start = Instant::now();
    let result = park();
    let was_short = start.elapsed() < MAX_SPIN;
    worker.local().spin_budget.update(|budget| if was_short { MAX_SPIN } else { budget / 4 });
    result
}

/// Runs work until there is none, no slot is left, or `is_done`. The thread is `Searching` at the
/// start, and `Searching` or `Idle` at the end.
#[inline]
pub(super) fn run_until_idle(worker: &WorkerContext<'_>, is_done: impl Fn() -> bool) {
    let (registry, thread) = (worker.registry(), worker.thread());
    loop {
        // A deque operation may run another crate's deferred destructor, which may panic.
        let report = |payload| registry.config.panics.report(payload);
        let work = match panic::catch(|| search(worker, &is_done)).map_err(report) {
            Ok(Some(work)) => work,
            Ok(None) => return,
            Err(()) => continue,
        };
        transition_from_searching(registry, thread);
        registry.config.panics.guard(|| run_queued_work(worker, work, &is_done));
        let has_slot = transition_to_searching(registry, thread);
        notify_if_quiescent(registry);
        if !has_slot {
            let unused_polls = thread.remaining_polls.load(Relaxed);
            worker.local().selector.borrow_mut().end_turn(Instant::now(), unused_polls);
            return;
        }
    }
}

#[inline]
fn run_queued_work(worker: &WorkerContext<'_>, first: Work, is_done: &impl Fn() -> bool) {
    let thread = worker.thread();
    let may_continue = || thread.has_slot() && !is_done();
    let mut work = Some(first);
    while let Some(next) = work {
        run_work(worker, next);
        while thread.remaining_polls.load(Relaxed) > 0
            && may_continue()
            && let Some(task) = pop_local_task(worker)
        {
            run_task(worker, task);
        }
        work = may_continue().then(|| find_queued_work(worker)).flatten();
    }
}

fn run_work(worker: &WorkerContext<'_>, work: Work) {
    match work {
        Work::Task(task) => run_task(worker, task),
        Work::ComputeTask(task) => run_compute_tasks(worker, task),
        Work::BlockingTask(task) => {
            // An internal task takes the permit for a `run_blocking` call.
            let is_internal = task.metadata().kind == TaskKind::Internal;
            worker.local().has_blocking_permit.set(is_internal);
            run_task(worker, task);
            if !is_internal {
                release_blocking_permit(worker.registry());
            }
        }
        Work::Fork(fork) => {
            count_poll(worker);
            fork.run(worker);
        }
    }
}

/// Each call passes its permit to the next, for the rest of the turn, and beyond it while other
/// threads serve the slots.
fn run_compute_tasks(worker: &WorkerContext<'_>, first: Runnable) {
    let (registry, thread) = (worker.registry(), worker.thread());
    transition_to_compute_task(registry, thread);
    let (class, mut next) = (worker.local().turn_class.get(), Some(first));
    let is_needed_elsewhere = || {
        let other_classes = registry.queues.find_nonempty().without(ClassSet::of(&[class]));
        registry.threads.needs_searcher() || other_classes.intersects(ClassSet::COMPUTE)
    };
    while let Some(task) = next {
        run_task(worker, task);
        let status = thread.status.load();
        let may_continue = status.is(State::Computing)
            && status.is_compute_task()
            && (thread.remaining_polls.load(Relaxed) > 0 || !is_needed_elsewhere());
        next = may_continue.then(|| registry.queues.pop(class)).flatten();
    }
    // Without a slot, `transition_to_searching` follows and returns the permit.
    if thread.has_slot() {
        set_compute_task(registry, thread, false);
    }
}

#[inline(always)]
fn count_poll(worker: &WorkerContext<'_>) {
    let thread = worker.thread();
    thread.remaining_polls.store(thread.remaining_polls.load(Relaxed).saturating_sub(1), Relaxed);
    thread.counters.increment(Statistic::Polls);
}

#[inline(always)]
pub(super) fn run_task(worker: &WorkerContext<'_>, task: Runnable) {
    count_poll(worker);
    let (header, current_task) = (task.metadata(), &worker.thread().current_task);
    if header.kind != TaskKind::Internal {
        current_task.set(header.get_label());
    }
    let _activity = worker.enter_activity(Activity::Running);
    task.run();
    current_task.clear();
    // Counted only now, so that a quiescent pool has resolved all its handles.
    if worker.local().is_task_finished.take() {
        worker.thread().counters.increment(Statistic::FinishedTasks);
    }
}
