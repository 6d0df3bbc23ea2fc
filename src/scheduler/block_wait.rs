//! How synchronous code waits for a future: the waits and yields of `block_on` and `scope`.

use super::current::{self, WorkerContext};
use super::handoff::{count_saturation, hand_off_slot, reacquire_permit};
use super::worker::{adapt_spin_budget, run_until_idle};
use crate::context::task_context::{InheritedState, TaskContext};
use crate::instrument::{Activity, Span, runtime};
use crate::policy::constants::STEAL_DELAY;
use crate::policy::queue_selection::ClassSet;
use crate::registry::notify::Pool;
use crate::registry::thread_status::{Counter, State};
use crate::registry::transitions::{
    acquire_compute_permit, set_compute_task, unregister_fallback_worker,
};
use crate::sync::backoff::spin_until;
use crate::sys::stack;
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

/// Like `block_until`, but keeps the permit for a moment if recent waits were short. A reply that is
/// on its way takes less time than giving up a slot and getting it back.
pub(crate) fn wait_for_wake(worker: &WorkerContext<'_>, is_woken: impl Fn() -> bool) {
    let spin = worker.registry().limit_spin(worker.local().spin_budget.get()).min(STEAL_DELAY);
    if !(worker.thread().queues.is_empty() && spin_until(spin, &is_woken)) {
        block_until(worker, is_woken);
    }
}

/// Parks without a permit until `is_woken`. Whoever makes that true unparks the thread.
///
/// At a hard bound, a pool thread runs tasks meanwhile, since they may be the ones that it waits
/// for. So does an outside caller that a joiner waits for, since that may be the pool's last thread.
pub(crate) fn block_until(worker: &WorkerContext<'_>, is_woken: impl Fn() -> bool) {
    let (registry, thread) = (worker.registry(), worker.thread());
    let is_pool_thread = current::is_owned_by(registry);
    let is_fallback_worker = match is_pool_thread {
        true => {
            stack::get_stack_pointer() - stack::get_stack_end()
                > registry.config.thread_stack_size() / 2
        }
        false => worker.task_context().latches().next().is_some(),
    };
    let is_in_call = thread.call_sequence.current().is_some();
    if is_pool_thread && !is_in_call {
        count_saturation(registry);
    }
    let was_computing = thread.status.load().is(State::Computing);
    let _activity =
        worker.enter_activity(if is_pool_thread { Activity::Blocked } else { Activity::Parked });
    let is_ready = || is_woken() || thread.status.load().is(State::Searching);
    let mut may_run_tasks = is_fallback_worker;
    loop {
        thread.is_waiting.store(true, Relaxed);
        hand_off_slot(worker, may_run_tasks);
        if !spin_until(registry.limit_spin(worker.local().spin_budget.get()), is_ready) {
            adapt_spin_budget(worker, || {
                while !is_ready() {
                    runtime::run_park(|| thread.parker.park());
                }
            });
        }
        if !(may_run_tasks && unregister_fallback_worker(&registry.threads, thread)) {
            break;
        }
        run_as_fallback_worker(worker, &is_woken);
        // One more round leaves the thread `Blocked`.
        may_run_tasks = !is_woken();
    }
    if !is_in_call {
        reacquire_permit(worker, was_computing);
    }
    thread.is_waiting.store(false, Relaxed);
}

/// Runs the worker loop on top of a waiting poll, whose per-thread state it saves and restores.
#[cold]
fn run_as_fallback_worker(worker: &WorkerContext<'_>, is_woken: &dyn Fn() -> bool) {
    let (registry, thread, local) = (worker.registry(), worker.thread(), worker.local());
    let (was_in_call, outer_task) =
        (thread.call_sequence.current().is_some(), thread.current_task.replace(None));
    let (was_finished, was_compute_task) =
        (local.is_task_finished.take(), thread.status.load().is_compute_task());
    set_compute_task(registry, thread, false);
    thread.call_sequence.end();
    thread.is_waiting.store(false, Relaxed);
    let _hidden = Span::hide_all();
    let context = TaskContext::root(worker.task_context().slice, InheritedState::default());
    worker.with_task_context(context, |worker| {
        runtime::run_unconstrained(|| run_until_idle(worker, is_woken))
    });
    if was_in_call {
        thread.call_sequence.begin();
    }
    set_compute_task(registry, thread, was_compute_task);
    thread.current_task.replace(outer_task);
    local.is_task_finished.set(was_finished);
}

/// Between two polls of a future that has yielded: lets queued tasks run, since it may be yielding
/// until one of them has. `is_long` means that it yielded because its slice was over.
pub(crate) fn yield_slot(worker: &WorkerContext<'_>, is_long: bool) {
    let (registry, thread) = (worker.registry(), worker.thread());
    let threads = &registry.threads;
    if threads.counts.get(Counter::Searching) > 0 || !registry.has_queued_tasks() {
        return;
    }
    if is_long {
        acquire_compute_permit(registry, thread);
    } else if registry.queues.find_nonempty().intersects(ClassSet::COMPUTE) {
        set_compute_task(registry, thread, false);
    }
    let is_in_the_way = thread.has_slot() || threads.needs_searcher();
    if is_in_the_way && registry.find_pending_work(&threads.admission()).is_some() {
        // There is nothing to wait for, unless no other thread is available. It then runs a few
        // tasks itself, since the first may be an internal task of its own joins.
        let check_count = Cell::new(0);
        let has_slot = || thread.has_slot() || thread.status.load().is(State::Searching);
        block_until(worker, || !has_slot() || check_count.replace(check_count.get() + 1) >= 4);
    }
}
