//! Every change of a thread's status. Each function also does the notification that its change
//! needs, so callers have no obligation left.
//!
//! ```text
//!          ┌──────────► Blocked ─────► WaitingToResume ─► Resumed ─┐
//!          │                                                       │
//! Idle ◄─► Searching ◄─► Running ◄─────────────────────────────────┤
//!          │                                                       │
//!          └──────────► WaitingToCompute ─► Computing ◄─► Joining ─┘
//! ```
//!
//! Only the thread itself calls them, except where noted.

use super::counters::Statistic;
use super::notify::{Pool, notify_if_work_pending, spawn_idle_worker};
use super::thread_state::{LocalState, ThreadState};
use super::thread_status::{Counter, State, Status};
use super::thread_table::ThreadTable;
use crate::policy::admission::{Admission, WorkKind};
use crate::policy::constants::STANDSTILL_INTERVAL;
use crate::sync::Relaxed;
use std::time::{Duration, Instant};

/// Finishes a transition that may have given up a slot or another permit.
fn release_permit(pool: &impl Pool, thread: &ThreadState) {
    pool.release_local_tasks(thread);
    notify_if_work_pending(pool);
}

// Outside callers.

/// Registers an outside caller. It takes a free slot, and never waits for one.
#[inline]
pub(crate) fn begin_external(pool: &impl Pool) -> Box<LocalState> {
    let threads = pool.threads();
    let mut state = threads.lock();
    let thread = threads.register(&mut state, true);
    threads.list(&mut state, thread);
    let local = state.take_local_state(thread.id);
    drop(state);
    if !threads.try_acquire(thread, State::Running) {
        threads.set_state(thread, State::Resumed);
    }
    pool.notify_monitor();
    local
}

#[inline]
pub(crate) fn end_external(pool: &impl Pool, local: Box<LocalState>) {
    let (threads, thread) = (pool.threads(), local.thread());
    thread.request_notifications();
    threads.set_state(thread, State::Idle);
    pool.release_local_tasks(thread);
    threads.unregister(&mut threads.lock(), local);
    notify_if_work_pending(pool);
}

// Workers.

/// The first call of a new pool thread. It must call `park_until_notified` next.
pub(crate) fn begin_worker(threads: &ThreadTable, id: usize) -> Box<LocalState> {
    threads.lock().take_local_state(id)
}

/// The last call of a pool thread, after `park_until_notified` has returned false.
pub(crate) fn end_worker(pool: &impl Pool, local: Box<LocalState>) {
    let threads = pool.threads();
    threads.unregister(&mut threads.lock(), local);
    // Until now it counted towards the thread limit, although it was unavailable.
    notify_if_work_pending(pool);
}

/// Counts thread `id` as started, and lifts the cap of an earlier refusal. Any thread may call it.
pub(crate) fn record_spawn_success(pool: &impl Pool, id: usize) {
    let threads = pool.threads();
    let mut state = threads.lock();
    let was_capped = !threads.admission().may_start_thread(WorkKind::AsyncTask);
    threads.mark_started(&mut state, id);
    threads.is_spawn_refused.store(false, Relaxed);
    drop(state);
    if was_capped {
        notify_if_work_pending(pool);
    }
}

/// Undoes the start of thread `id`, from the thread that tried to start it.
pub(crate) fn record_spawn_failure(pool: &impl Pool, id: usize) {
    let threads = pool.threads();
    let mut state = threads.lock();
    threads.is_spawn_refused.store(true, Relaxed);
    threads.set_state(threads.get(id), State::Idle);
    state.remove_idle(id);
    let local = state.take_local_state(id);
    threads.unregister(&mut state, local);
    drop(state);
    notify_if_work_pending(pool);
}

/// Ends a poll, and the `spawn_compute` call if it was one. Returns false if the thread has lost its
/// slot and none is free. It must then go on with another transition.
pub(crate) fn transition_to_searching(pool: &impl Pool, thread: &ThreadState) -> bool {
    let threads = pool.threads();
    thread.request_notifications();
    let old = thread.status.load();
    if old.is(State::Running)
        && !old.is_compute_task()
        && threads.try_change_status(thread, (old, old.with_state(State::Searching)), None)
    {
        return true;
    }
    if old.is(State::Computing) {
        threads.return_count.fetch_add(1, Relaxed);
    }
    // Giving up every permit first lets the slot be its own, or that of a waking thread.
    threads.update_status(thread, None, |status| {
        status.with_state(State::Idle).with_compute_task(false)
    });
    let has_slot = threads.try_acquire(thread, State::Searching)
        || (cancel_wake(threads) && threads.try_acquire(thread, State::Searching));
    if has_slot {
        notify_if_work_pending(pool);
        pool.notify_monitor();
    }
    has_slot
}

pub(crate) fn transition_from_searching(pool: &impl Pool, thread: &ThreadState) {
    pool.threads().set_state(thread, State::Running);
    notify_if_work_pending(pool);
}

/// Frees the slot of a thread that has not woken yet, which the kernel often queues behind a busy
/// core. The caller notifies afterwards.
fn cancel_wake(threads: &ThreadTable) -> bool {
    let mut state = threads.lock();
    let is_open = !state.is_closed;
    let Some(id) = state.waking_thread.take_if(|_| is_open) else { return false };
    threads.set_state(threads.get(id), State::Idle);
    state.push_idle(id);
    true
}

/// The worker must call `park_until_notified` next.
pub(crate) fn transition_to_idle(pool: &impl Pool, thread: &ThreadState) {
    let threads = pool.threads();
    thread.request_notifications();
    thread.counters.increment(Statistic::Parks);
    pool.release_local_tasks(thread);
    let mut state = threads.lock();
    threads.set_state(thread, State::Idle);
    threads.unlist(&mut state, thread);
    // It is on the idle list before the last check for work, which may thus wake it again.
    state.push_idle(thread.id);
    drop(state);
    notify_if_work_pending(pool);
}

/// Returns true when the thread is `Searching` again, and false when it must exit.
pub(crate) fn park_until_notified(
    threads: &ThreadTable,
    thread: &ThreadState,
    keep_alive: Duration,
) -> bool {
    let mut retires_at = None;
    loop {
        let has_expired = retires_at.is_some_and(|deadline| Instant::now() >= deadline);
        let mut state = threads.lock();
        if thread.status.load().is(State::Searching) {
            state.waking_thread.take_if(|id| *id == thread.id);
            threads.list(&mut state, thread);
            return true;
        }
        if state.is_closed || (has_expired && threads.try_retire(&mut state, thread.id)) {
            state.remove_idle(thread.id);
            return false;
        }
        let is_core = state.is_core(thread.id);
        drop(state);
        if has_expired {
            retires_at = Instant::now().checked_add(keep_alive.max(STANDSTILL_INTERVAL));
        } else if !is_core && retires_at.is_none() {
            retires_at = Instant::now().checked_add(keep_alive);
        }
        thread.parker.park_until(retires_at);
    }
}

/// Makes idle threads exit, and starts no more. Any thread may call it.
pub(crate) fn close(threads: &ThreadTable) {
    let mut state = threads.lock();
    state.is_closed = true;
    let mut idle = std::mem::take(&mut state.idle_core_threads);
    idle.extend(state.idle_spares.drain(..));
    drop(state);
    idle.into_iter().for_each(|id| threads.get(id).parker.unpark());
}

// Blocking.

/// With `is_fallback_worker`, the thread may be made `Searching` until `unregister_fallback_worker`.
pub(crate) fn transition_to_blocked(
    pool: &impl Pool,
    thread: &ThreadState,
    is_fallback_worker: bool,
) {
    let threads = pool.threads();
    thread.request_notifications();
    let old = threads.set_state(thread, State::Blocked);
    pool.release_local_tasks(thread);
    // `Metrics::blocked` finds an outside caller's managed call through the list.
    let stays_listed =
        thread.forks.has_forks() || (old.is_external() && thread.call_sequence.current().is_some());
    if is_fallback_worker || !stays_listed {
        let mut state = threads.lock();
        state.fallback_workers.extend(is_fallback_worker.then_some(thread.id));
        if !stays_listed {
            threads.unlist(&mut state, thread);
        }
    }
    notify_if_work_pending(pool);
}

/// Returns true if the thread was given a slot meanwhile, and is `Searching`.
pub(crate) fn unregister_fallback_worker(threads: &ThreadTable, thread: &ThreadState) -> bool {
    let mut state = threads.lock();
    state.fallback_workers.retain(|&id| id != thread.id);
    threads.list(&mut state, thread);
    thread.status.load().is(State::Searching)
}

/// Takes a permit for a thread whose blocking call has returned, and waits for one if none is free.
/// The monitor ends the wait by retaking the permits of stuck threads.
pub(crate) fn transition_from_blocked(pool: &impl Pool, thread: &ThreadState, was_computing: bool) {
    let threads = pool.threads();
    threads.return_count.fetch_add(1, Relaxed);
    threads.ensure_listed(thread);
    let try_acquire_in_order = |state, waiters| {
        (thread.status.load().is_external() || threads.counts.get(waiters) == 0)
            && threads.try_acquire(thread, state)
    };
    let is_admitted = (was_computing
        && try_acquire_in_order(State::Computing, Counter::WaitingToCompute))
        || threads.try_acquire(thread, State::Running)
        || try_acquire_in_order(State::Resumed, Counter::WaitingToResume);
    pool.notify_monitor();
    if is_admitted {
        // Forks may have been held back by the number of blocked threads.
        notify_if_work_pending(pool);
    } else {
        wait_for_permit(pool, thread, State::WaitingToResume);
    }
}

fn wait_for_permit(pool: &impl Pool, thread: &ThreadState, waiting: State) {
    let threads = pool.threads();
    let mut state = threads.lock();
    threads.set_state(thread, waiting);
    match waiting {
        State::WaitingToResume => state.resume_waiters.push_back(thread.id),
        _ => state.compute_waiters.push_back(thread.id),
    }
    drop(state);
    release_permit(pool, thread);
    while thread.status.load().is(waiting) {
        thread.parker.park();
    }
    pool.notify_monitor();
}

/// Takes one of `limit` permits for a blocking call that must not exhaust the spares.
#[inline]
pub(crate) fn try_acquire_blocking_permit(
    pool: &impl Pool,
    limit: impl Fn(&Admission) -> usize,
) -> bool {
    let threads = pool.threads();
    let Some(previous) = threads.blocking_permits.try_add_call(limit(&threads.admission())) else {
        return false;
    };
    !previous.is_at_reserve() || try_start_reserve_thread(pool, previous.calls + 1, limit)
}

/// Starts threads until they outnumber `call_count`, or else releases the caller's permit. A refusal
/// then shows before the calls have taken every thread, and not when the last one blocks.
#[cold]
fn try_start_reserve_thread(
    pool: &impl Pool,
    call_count: usize,
    limit: impl Fn(&Admission) -> usize,
) -> bool {
    loop {
        let admission = pool.threads().admission();
        if call_count > limit(&admission) {
            release_blocking_permit(pool);
            return false;
        }
        let needs_thread = call_count >= admission.blocking.started_threads
            && admission.may_start_thread(WorkKind::AsyncTask);
        if !(needs_thread && spawn_idle_worker(pool)) {
            return true;
        }
    }
}

/// Any thread may call it.
#[inline]
pub(crate) fn release_blocking_permit(pool: &impl Pool) {
    let threads = pool.threads();
    // Below the limit, each queued call has notified for itself. The limit is read second, because
    // it may drop at any moment, whereas whoever raises it notifies.
    if threads.blocking_permits.remove_call() >= threads.admission().blocking_call_limit() {
        notify_if_work_pending(pool);
    }
}

// Computing.

/// Takes the permit of a `spawn_compute` call, which `transition_to_compute_task` or
/// `release_compute_task_permit` must consume.
pub(crate) fn try_acquire_compute_task_permit(threads: &ThreadTable) -> bool {
    threads.counts.try_increment(Counter::ComputeTasks, threads.admission().compute_task_limit())
}

pub(crate) fn release_compute_task_permit(pool: &impl Pool) {
    pool.threads().counts.decrement(Counter::ComputeTasks);
    notify_if_work_pending(pool);
}

pub(crate) fn transition_to_compute_task(pool: &impl Pool, thread: &ThreadState) {
    let update = |status: Status| status.with_state(State::Computing).with_compute_task(true);
    pool.threads().update_status(thread, Some(Counter::ComputeTasks), update);
    release_permit(pool, thread);
}

/// Makes the thread count as a `spawn_compute` call, without waiting for a permit, or ends that.
pub(crate) fn set_compute_task(pool: &impl Pool, thread: &ThreadState, is_compute_task: bool) {
    if thread.status.load().is_compute_task() != is_compute_task {
        pool.threads()
            .update_status(thread, None, |status| status.with_compute_task(is_compute_task));
        notify_if_work_pending(pool);
    }
}

/// For a thief of long work, which was admitted when it stole.
pub(crate) fn transition_to_computing(pool: &impl Pool, thread: &ThreadState) {
    if matches!(thread.status.load().state(), State::Running | State::Resumed) {
        pool.threads().set_state(thread, State::Computing);
        release_permit(pool, thread);
    }
}

/// For synchronous work that has used up its slice: leaves the slot to short work, and waits for a
/// compute permit. A thread that has one gives it up while too many threads compute.
pub(crate) fn acquire_compute_permit(pool: &impl Pool, thread: &ThreadState) {
    let (threads, status) = (pool.threads(), thread.status.load());
    let has_waiters = !status.is_external() && threads.counts.get(Counter::WaitingToCompute) > 0;
    match status.state() {
        State::Running | State::Resumed
            if !has_waiters && threads.try_acquire(thread, State::Computing) =>
        {
            release_permit(pool, thread);
        }
        State::Running | State::Resumed => wait_for_permit(pool, thread, State::WaitingToCompute),
        State::Computing
            if !status.is_external()
                && threads.counts.get(Counter::Computing) > threads.parallelism =>
        {
            wait_for_permit(pool, thread, State::WaitingToCompute);
        }
        _ => {}
    }
}

// Joins.

/// Returns the state to pass to `transition_from_joining`.
pub(crate) fn transition_to_joining(pool: &impl Pool, thread: &ThreadState) -> State {
    thread.request_notifications();
    pool.threads().ensure_listed(thread);
    let old = pool.threads().set_state(thread, State::Joining);
    release_permit(pool, thread);
    old.state()
}

/// A joiner continues in place of its thief, so it does not wait for a permit.
pub(crate) fn transition_from_joining(pool: &impl Pool, thread: &ThreadState, old: State) {
    let threads = pool.threads();
    if old == State::Blocked && thread.call_sequence.current().is_some() {
        return transition_to_blocked(pool, thread, false);
    }
    if old == State::Computing {
        threads.set_state(thread, State::Computing);
    } else if !threads.try_acquire(thread, State::Running) {
        threads.set_state(thread, State::Resumed);
    }
    pool.notify_monitor();
    // Whoever claimed this joiner for a fork woke no worker.
    notify_if_work_pending(pool);
}

// The monitor.

/// Counts a stuck thread as `Blocked` or `Computing`, unless its status is no longer `old`. The
/// thread notices at the end of its call or poll.
pub(crate) fn retake(pool: &impl Pool, thread: &ThreadState, old: Status, state: State) -> bool {
    let is_retaken = (old.with_retaken_state(state))
        .is_some_and(|new| pool.threads().try_change_status(thread, (old, new), None));
    release_permit(pool, thread);
    is_retaken
}

/// Admits the first thread that waits for a compute permit, although none is free.
pub(crate) fn force_compute_admission(threads: &ThreadTable) {
    let mut state = threads.lock();
    let Some(thread) = state.compute_waiters.pop_front().map(|id| threads.get(id)) else { return };
    state.compute_admission_count += 1;
    threads.set_state(thread, State::Computing);
    drop(state);
    thread.parker.unpark();
}
