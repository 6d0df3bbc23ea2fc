//! Waking threads for work, and granting free permits to waiters.
//!
//! **The invariant:** while admitted work is queued and a slot is free, some thread is searching,
//! or none is available. Two mirrored sequences keep it, each with a `SeqCst` fence in the middle:
//!
//! | Function | Follows | Then checks |
//! |---|---|---|
//! | [`notify_new_work`] | publishing work | for a free slot with no searcher |
//! | [`notify_if_work_pending`] | freeing a permit, or ending a search | the same, and for work |
//!
//! One of the two sees the other's store, so no timeout is needed.
//!
//! A worker that runs tiny tasks while no searcher is needed may *suppress* the first sequence for
//! its own queues. The second then ends the suppression, and pays for both sides with a heavy fence.

use super::thread_state::ThreadState;
use super::thread_status::{Counter, State};
use super::thread_table::{TableState, ThreadTable};
use crate::policy::admission::{Admission, WorkKind};
use crate::sync::{Relaxed, SeqCst, fence};
use crate::sys::fence as asymmetric;

/// What the idle protocol needs from a pool. The loom models implement it over a mock queue.
pub(crate) trait Pool {
    fn threads(&self) -> &ThreadTable;

    /// Some queued work that `admission` admits. After `None`, later work is sure to notify.
    fn find_pending_work(&self, admission: &Admission) -> Option<WorkKind>;

    /// Moves the tasks of a thread that has no slot to a global queue.
    fn release_local_tasks(&self, thread: &ThreadState);

    /// Starts a thread that calls `begin_worker`, or else calls `record_spawn_failure`. One call of
    /// `record_spawn_success` precedes both `begin_worker` and a successful return.
    fn start_thread(&self, id: usize);

    /// Unparks the monitor if it has no timeout.
    fn notify_monitor(&self);
}

#[inline]
pub(crate) fn notify_new_work(pool: &impl Pool, kind: WorkKind) {
    // Pairs with the fence in `notify_if_work_pending`.
    fence(SeqCst);
    if pool.threads().needs_searcher() {
        wake_if_admitted(pool, kind);
    }
}

/// `notify_new_work`, for a task that `thread` has pushed to its own queues.
#[inline]
pub(crate) fn notify_local_work(pool: &impl Pool, thread: &ThreadState) {
    // Pairs with the heavy fence in `end_suppression`.
    asymmetric::light();
    if !thread.is_notification_suppressed.load(Relaxed) {
        notify_new_work(pool, WorkKind::AsyncTask);
    }
}

/// Only a thread that holds a slot calls it, for itself.
pub(crate) fn suppress_notifications(threads: &ThreadTable, thread: &ThreadState) {
    if asymmetric::is_asymmetric() && !thread.is_notification_suppressed.load(Relaxed) {
        thread.is_notification_suppressed.swap(true, Relaxed);
        // Pairs with the fence in `notify_if_work_pending`.
        fence(SeqCst);
        if threads.needs_searcher() {
            thread.is_notification_suppressed.swap(false, Relaxed);
        }
    }
}

/// Returns true if a task may have been pushed without a notification. It is visible now.
fn end_suppression(threads: &ThreadTable) -> bool {
    let flags = threads.listed().map(|thread| &thread.is_notification_suppressed);
    let was_suppressed =
        flags.filter(|flag| flag.load(Relaxed) && flag.swap(false, Relaxed)).count() > 0;
    // If even the heavy fence's fallback is denied, the monitor's retake finds the task.
    if was_suppressed {
        let _ = asymmetric::heavy();
    }
    was_suppressed
}

#[cold]
#[inline(never)]
fn wake_if_admitted(pool: &impl Pool, kind: WorkKind) {
    if pool.threads().admission().admits(kind) {
        wake_or_spawn_worker(pool, kind);
    }
}

pub(crate) fn notify_if_work_pending(pool: &impl Pool) {
    let threads = pool.threads();
    // Pairs with the fence in `notify_new_work`, and with this one on other threads.
    fence(SeqCst);
    admit_waiters(threads, |state| !state.was_last_slot_for_waiter);
    if threads.needs_searcher() {
        let wake_for_work = || {
            if let Some(kind) = pool.find_pending_work(&threads.admission()) {
                wake_or_spawn_worker(pool, kind);
            }
        };
        wake_for_work();
        // The work that was found may be of a kind for which no thread starts.
        if threads.needs_searcher() && end_suppression(threads) {
            wake_for_work();
        }
        admit_waiters(threads, |_| true);
    }
}

/// Grants free permits to the threads that wait for one, in order.
#[inline]
fn admit_waiters(threads: &ThreadTable, may_take_slot: fn(&TableState) -> bool) {
    let counts = &threads.counts;
    let is_free = |permit| counts.get(permit) < threads.parallelism;
    let can_resume = counts.get(Counter::WaitingToResume) > 0
        && (is_free(Counter::Resumed) || is_free(Counter::Slots));
    if !(can_resume || (counts.get(Counter::WaitingToCompute) > 0 && is_free(Counter::Computing))) {
        return;
    }
    let (mut state, mut admitted) = (threads.lock(), Vec::new());
    while let Some(thread) = state.resume_waiters.front().map(|&id| threads.get(id)) {
        if !threads.try_acquire(thread, State::Resumed) {
            if !(may_take_slot(&state) && threads.try_acquire(thread, State::Running)) {
                break;
            }
            state.was_last_slot_for_waiter = true;
        }
        admitted.extend(state.resume_waiters.pop_front());
    }
    let try_admit = |id: &mut usize| threads.try_acquire(threads.get(*id), State::Computing);
    while let Some(id) = state.compute_waiters.pop_front_if(try_admit) {
        state.compute_admission_count += 1;
        admitted.push(id);
    }
    drop(state);
    admitted.into_iter().for_each(|id| threads.get(id).parker.unpark());
}

/// Gives a slot to an idle, new or fallback thread, which counts as searching from then on.
#[cold]
fn wake_or_spawn_worker(pool: &impl Pool, kind: WorkKind) {
    let threads = pool.threads();
    let mut state = threads.lock();
    if state.is_closed || !threads.needs_searcher() {
        return;
    }
    let admission = threads.admission();
    let has_idle_thread = !(state.idle_core_threads.is_empty() && state.idle_spares.is_empty());
    let is_new = !has_idle_thread && admission.may_start_thread(kind);
    let has_fallback = !state.fallback_workers.is_empty()
        && admission.limits.is_hard_bound()
        && !admission.may_start_thread(WorkKind::AsyncTask);
    // Whoever takes the last slot meanwhile notifies when it frees the slot.
    let has_slot = (has_idle_thread || is_new || has_fallback)
        && threads.counts.try_increment(Counter::Slots, threads.parallelism);
    if !has_slot {
        drop(state);
        return pool.notify_monitor();
    }
    let thread = match state.idle_core_threads.pop().or_else(|| state.idle_spares.pop_back()) {
        Some(id) => threads.get(*state.waking_thread.insert(id)),
        None if is_new => threads.register(&mut state, false),
        None => threads.get(state.fallback_workers.pop().expect("checked above")),
    };
    threads
        .update_status(thread, Some(Counter::Slots), |status| status.with_state(State::Searching));
    state.was_last_slot_for_waiter = false;
    state.wakeup_count += 1;
    drop(state);
    match is_new {
        true => pool.start_thread(thread.id),
        false => thread.parker.unpark(),
    }
    pool.notify_monitor();
}

/// Starts a thread that parks until there is work, whether or not the last one was refused.
/// Returns false if the pool is closed.
pub(crate) fn spawn_idle_worker(pool: &impl Pool) -> bool {
    let threads = pool.threads();
    let mut state = threads.lock();
    let mut admission = threads.admission();
    admission.limits.is_spawn_refused = false;
    let is_open = !state.is_closed;
    if is_open && admission.may_start_thread(WorkKind::AsyncTask) {
        let id = threads.register(&mut state, false).id;
        state.push_idle(id);
        drop(state);
        pool.start_thread(id);
    }
    is_open
}

/// Call when a woken child or a blocked thread's fork is pending. If no worker is available, only
/// a parked joiner can run it.
pub(crate) fn unpark_joiners_if_out_of_threads(threads: &ThreadTable) {
    if threads.admission().may_start_thread(WorkKind::AsyncTask) {
        return;
    }
    let state = threads.lock();
    let is_out_of_threads = state.idle_core_threads.is_empty() && state.idle_spares.is_empty();
    drop(state);
    if is_out_of_threads {
        unpark_joiners(threads);
    }
}

pub(crate) fn unpark_joiners(threads: &ThreadTable) {
    let joiners = threads.listed().filter(|thread| thread.status.load().is(State::Joining));
    joiners.for_each(|joiner| joiner.parker.unpark());
}
