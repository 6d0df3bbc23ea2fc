//! A joiner's wait for the thread that runs its child.

use super::current::WorkerContext;
use super::steal::{StolenFork, steal_fork};
use crate::instrument::{Activity, runtime};
use crate::panic::AbortOnUnwind;
use crate::policy::admission::WorkKind;
use crate::policy::constants::MAX_SPIN;
use crate::registry::counters::Statistic;
use crate::registry::notify::notify_if_work_pending;
use crate::registry::transitions::{transition_from_joining, transition_to_joining};
use crate::sync::backoff::Backoff;
use crate::sync::latch::Latch;
use std::sync::atomic::Ordering::Relaxed;
use std::{iter, thread};

/// The other children of the join that waits. They may be woken meanwhile, and the joiner may be
/// the only thread left to poll them.
pub(crate) trait Siblings {
    fn are_ready(&self) -> bool {
        false
    }

    /// Never unwinds.
    fn poll(&self, _worker: &WorkerContext<'_>) {}
}

/// A join whose children never suspend.
impl Siblings for () {}

/// Waits for `latch`, and meanwhile runs only what the join waits for. Unrelated work could need a
/// lock that is held further down this stack, or delay the join without bound.
pub(crate) fn wait_for_latch(worker: &WorkerContext<'_>, latch: &Latch, siblings: &dyn Siblings) {
    let state = worker.thread();
    // The thief borrows from this stack, so nothing may cut the wait short.
    let guard = AbortOnUnwind;
    let _activity = worker.enter_activity(Activity::Joining);
    let outer_thief_id = state.awaited_thief_id.swap(latch.steal_hints()[0], Relaxed);
    while !latch.is_set() {
        let fork = spin_for_fork(worker, latch).or_else(|| park_for_fork(worker, latch, siblings));
        if let Some(fork) = fork {
            state.counters.increment(Statistic::Helps);
            fork.run(worker);
        } else if !latch.is_set() && !thread::panicking() {
            siblings.poll(worker);
        }
    }
    state.awaited_thief_id.store(outer_thief_id, Relaxed);
    std::mem::forget(guard);
}

fn spin_for_fork(worker: &WorkerContext<'_>, latch: &Latch) -> Option<StolenFork> {
    let mut backoff = Backoff::new(worker.registry().limit_spin(MAX_SPIN));
    while !latch.is_set() {
        let fork = steal_descendant(worker, latch);
        if fork.is_some() || !backoff.pause(|| latch.is_set()) {
            return fork;
        }
    }
    None
}

/// Releases the thread's permit, and parks until the latch is set or there is something to help with.
fn park_for_fork(
    worker: &WorkerContext<'_>,
    latch: &Latch,
    siblings: &dyn Siblings,
) -> Option<StolenFork> {
    let (registry, state) = (worker.registry(), worker.thread());
    let has_ready_sibling = || siblings.are_ready() && !thread::panicking();
    // Registering first lets a fork claim this thread before the free slot goes to another.
    if has_ready_sibling() || !latch.register_waiter(state.id) {
        return None;
    }
    // A worker that is refused an index can now pass the work to this thread.
    worker.task_context().extensions().limit.inspect(|limit| limit.retry_refused_work());
    state.is_waiting.store(true, Relaxed);
    let old_state = transition_to_joining(registry, state);
    let mut fork = None;
    while fork.is_none() && !has_ready_sibling() && latch.register_waiter(state.id) {
        let admission = registry.threads.admission();
        if admission.counts.running() < registry.config.parallelism + admission.counts.searching
            || !admission.may_start_thread(WorkKind::AsyncTask)
        {
            // Once the stacks are armed, a later fork claims this thread. This finds an earlier one.
            registry.arm_fork_stacks();
            fork = steal_descendant(worker, latch);
        }
        if fork.is_none() {
            // A fork that claimed this thread, and was not stolen, has woken no worker.
            notify_if_work_pending(registry);
            state.counters.increment(Statistic::Parks);
            runtime::run_park(|| state.parker.park());
        }
    }
    latch.unregister_waiter(state.id);
    transition_from_joining(registry, state, old_state);
    state.is_waiting.store(false, Relaxed);
    fork
}

/// Follows the chain of thieves. It is only a hint: `steal_fork` checks the descent.
fn steal_descendant(worker: &WorkerContext<'_>, latch: &Latch) -> Option<StolenFork> {
    // Code that helped would see a panic in progress that is not its own.
    if thread::panicking() {
        return None;
    }
    let (threads, own_id) = (&worker.registry().threads, worker.thread().id);
    let [thief_id, claimer_id] = latch.steal_hints();
    let chain = iter::successors(Some(thief_id), |&id| {
        Some(threads.get(id).awaited_thief_id.load(Relaxed))
            .filter(|&next| next != id && next != own_id)
    });
    // Stale links can form a cycle.
    (chain.take(threads.listed_count() + 1).chain((claimer_id != thief_id).then_some(claimer_id)))
        .find_map(|id| steal_fork(worker, threads.get(id), Some(latch)))
}
