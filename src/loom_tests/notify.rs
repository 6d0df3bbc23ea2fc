//! While admitted work is queued and a slot is free, a thread is searching. Each model races new
//! work against one transition that frees a slot, a permit or a thread.

use super::mock_pool::MockPool;
use super::{explore, explore_both_orders, spawn};
use crate::config::DEFAULT_MAX_SPARES;
use crate::policy::admission::{Admission, WorkKind};
use crate::registry::notify::spawn_idle_worker;
use crate::registry::thread_state::ThreadState;
use crate::registry::thread_status::{Counter, State};
use crate::registry::transitions::*;
use std::time::Duration;

const MAX_PREEMPTIONS: usize = 3;

/// The only worker is in `state`, and calls `transition`.
fn race_new_work(parallelism: usize, state: State, transition: fn(&MockPool, &ThreadState)) {
    explore_both_orders(MAX_PREEMPTIONS, move || {
        let pool = MockPool::with_parallelism(parallelism);
        let worker = pool.add_worker(state);
        pool.assert_new_work_is_notified(|| transition(&pool, worker.thread()));
    });
}

#[test]
fn worker_going_idle_notifies() {
    race_new_work(1, State::Searching, transition_to_idle);
}

#[test]
fn searcher_that_finds_work_wakes_next_searcher() {
    race_new_work(2, State::Searching, transition_from_searching);
}

#[test]
fn blocked_thread_releases_slot() {
    race_new_work(1, State::Running, MockPool::block);
}

#[test]
fn joiner_releases_slot() {
    race_new_work(1, State::Running, |pool, thread| _ = transition_to_joining(pool, thread));
}

#[test]
fn thief_of_long_work_releases_slot() {
    race_new_work(1, State::Running, transition_to_computing);
}

#[test]
fn long_poll_releases_slot() {
    race_new_work(1, State::Running, acquire_compute_permit);
}

#[test]
fn compute_task_releases_slot() {
    race_new_work(1, State::Running, |pool, thread| {
        assert!(try_acquire_compute_task_permit(&pool.threads));
        transition_to_compute_task(pool, thread);
    });
}

#[test]
fn retake_releases_slot() {
    race_new_work(1, State::Running, |pool, thread| {
        assert!(retake(pool, thread, thread.status.load(), State::Blocked));
    });
}

#[test]
fn thread_without_slot_ends_poll() {
    race_new_work(1, State::Computing, MockPool::finish_poll);
}

#[test]
fn outside_caller_releases_slot() {
    explore_both_orders(MAX_PREEMPTIONS, || {
        let pool = MockPool::with_parallelism(1);
        pool.assert_new_work_is_notified(|| end_external(&*pool, begin_external(&*pool)));
    });
}

#[test]
fn local_tasks_stay_reachable_after_owner_is_unlisted() {
    explore(0, || {
        for unlist in [MockPool::block, MockPool::finish_poll] {
            let pool = MockPool::with_parallelism(1);
            let worker = pool.add_worker(State::Running);
            pool.push_local();
            unlist(&pool, worker.thread());
            pool.assert_work_has_searcher();
        }

        let pool = MockPool::with_parallelism(1);
        let caller = begin_external(&*pool);
        pool.push_local();
        end_external(&*pool, caller);
        pool.assert_work_has_searcher();
    });
}

#[test]
fn released_blocking_permit_reaches_queued_call() {
    explore_both_orders(MAX_PREEMPTIONS, || {
        let pool = MockPool::new(1, Some(1), WorkKind::BlockingTask);
        assert!(try_acquire_blocking_permit(&*pool, Admission::blocking_call_limit));
        pool.assert_new_work_is_notified(|| release_blocking_permit(&*pool));
    });
}

/// Only the first release notifies. The searcher that it wakes must pass the second permit on.
#[test]
fn second_released_blocking_permit_reaches_queued_call() {
    explore_both_orders(MAX_PREEMPTIONS, || {
        let pool = MockPool::new(2, Some(2), WorkKind::BlockingTask);
        let try_acquire = || try_acquire_blocking_permit(&*pool, Admission::blocking_call_limit);
        let searcher = pool.add_searcher();
        assert!(try_acquire() && try_acquire());
        (0..2).for_each(|_| pool.inject());
        release_blocking_permit(&*pool);
        let releaser = spawn(&pool, |pool| release_blocking_permit(&**pool));
        assert!(try_acquire() && pool.try_pop());
        transition_from_searching(&*pool, searcher.thread());
        releaser.join().unwrap();
        pool.assert_work_has_searcher();
    });
}

#[test]
fn unused_compute_task_permit_reaches_queued_call() {
    explore_both_orders(MAX_PREEMPTIONS, || {
        let pool = MockPool::new(1, None, WorkKind::ComputeTask);
        assert!(try_acquire_compute_task_permit(&pool.threads));
        pool.assert_new_work_is_notified(|| release_compute_task_permit(&*pool));
    });
}

#[test]
fn yielded_compute_task_permit_reaches_queued_call() {
    explore_both_orders(MAX_PREEMPTIONS, || {
        let pool = MockPool::new(1, None, WorkKind::ComputeTask);
        let worker = pool.add_worker(State::Computing);
        set_compute_task(&*pool, worker.thread(), true);
        pool.assert_new_work_is_notified(|| set_compute_task(&*pool, worker.thread(), false));
    });
}

#[test]
fn joiner_that_ignores_claim_notifies_for_fork() {
    explore(0, || {
        let pool = MockPool::new(2, None, WorkKind::Fork);
        let joiner = pool.add_worker(State::Joining);
        pool.push_without_notification();
        transition_from_joining(&*pool, joiner.thread(), State::Running);
        pool.assert_work_has_searcher();
    });
}

#[test]
fn resumed_thread_notifies_for_fork_held_back_by_spare_limit() {
    explore(0, || {
        let pool = MockPool::new(2, None, WorkKind::BlockedFork);
        let blocked: Vec<_> =
            (0..DEFAULT_MAX_SPARES).map(|_| pool.add_worker(State::Blocked)).collect();
        pool.inject();
        assert_eq!(pool.threads.counts.get(Counter::Searching), 0);
        transition_from_blocked(&*pool, blocked[0].thread(), false);
        pool.assert_work_has_searcher();
    });
}

#[test]
fn retiring_spare_is_reused_or_replaced() {
    explore_both_orders(MAX_PREEMPTIONS, || {
        let pool = MockPool::new(1, Some(1), WorkKind::AsyncTask);
        let _core_thread = pool.add_worker(State::Blocked);
        let spare = pool.add_searcher();
        transition_to_idle(&*pool, spare.thread());
        pool.assert_new_work_is_notified(|| {
            if !park_until_notified(&pool.threads, spare.thread(), Duration::ZERO) {
                end_worker(&*pool, spare);
            }
        });
        assert_eq!(pool.threads.counts.get(Counter::PoolThreads), 2);
    });
}

/// The only worker waits in `block_on`, and no other thread can start.
fn race_fallback_worker(max_spares: Option<usize>) {
    explore_both_orders(MAX_PREEMPTIONS, move || {
        let pool = MockPool::new(1, max_spares, WorkKind::AsyncTask);
        let worker = pool.add_worker(State::Running);
        pool.thread_quota.set(0);
        pool.assert_new_work_is_notified(|| transition_to_blocked(&*pool, worker.thread(), true));
        assert!(unregister_fallback_worker(&pool.threads, worker.thread()));
        assert_eq!(pool.threads.counts.get(Counter::PoolThreads), 1);
    });
}

#[test]
fn fallback_worker_searches_at_hard_bound() {
    race_fallback_worker(Some(0));
}

#[test]
fn fallback_worker_searches_after_refused_thread() {
    race_fallback_worker(None);
}

/// Mirrors `block_until`, for a future that is woken just as the thread is given a slot.
#[test]
fn fallback_worker_that_stops_waiting_keeps_or_returns_slot() {
    explore_both_orders(MAX_PREEMPTIONS, || {
        let pool = MockPool::new(1, Some(0), WorkKind::AsyncTask);
        let worker = pool.add_worker(State::Running);
        let thread = worker.thread();
        transition_to_blocked(&*pool, thread, true);
        let producer = spawn(&pool, |pool| pool.inject());
        if unregister_fallback_worker(&pool.threads, thread) {
            transition_to_blocked(&*pool, thread, false);
        }
        transition_from_blocked(&*pool, thread, false);
        producer.join().unwrap();
        let counts = pool.threads.counts.snapshot();
        assert!(thread.has_slot());
        assert_eq!((counts.slots, counts.searching, counts.blocked), (1, 0, 0));
    });
}

#[test]
fn retry_after_refused_thread_notifies() {
    explore(0, || {
        let pool = MockPool::with_parallelism(1);
        pool.thread_quota.set(0);
        pool.inject();
        pool.assert_counts_are_zero();
        pool.thread_quota.set(1);
        spawn_idle_worker(&*pool);
        pool.assert_work_has_searcher();
    });
}
