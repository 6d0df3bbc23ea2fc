//! Blocking calls leave one thread for async tasks, while threads start, are refused and retire.

use super::mock_pool::MockPool;
use super::{explore_both_orders, spawn};
use crate::policy::admission::{Admission, BlockingCounts, WorkKind};
use crate::registry::notify::spawn_idle_worker;
use crate::registry::thread_status::State;
use crate::registry::transitions::*;
use std::sync::Arc;

const MAX_PREEMPTIONS: usize = 2;

fn try_acquire(pool: &MockPool) -> bool {
    try_acquire_blocking_permit(pool, Admission::blocking_call_limit)
}

/// A pool of two threads, one of which is in a blocking call.
fn create_pool_with_one_call(max_spares: Option<usize>) -> Arc<MockPool> {
    let pool = MockPool::new(1, max_spares, WorkKind::BlockingTask);
    pool.add_worker(State::Blocked);
    assert!(try_acquire(&pool));
    assert_eq!(pool.threads.admission().blocking, BlockingCounts { calls: 1, started_threads: 2 });
    pool
}

#[test]
fn call_limit_excludes_thread_that_is_then_refused() {
    for max_spares in [None, Some(2)] {
        explore_both_orders(MAX_PREEMPTIONS, move || {
            let pool = create_pool_with_one_call(max_spares);
            pool.thread_quota.set(0);
            let monitor = spawn(&pool, |pool| (0..2).all(|_| spawn_idle_worker(&**pool)));
            assert!(!try_acquire(&pool));
            monitor.join().unwrap();
        });
    }
}

#[test]
fn concurrent_calls_share_no_thread() {
    explore_both_orders(MAX_PREEMPTIONS, || {
        let pool = create_pool_with_one_call(None);
        pool.thread_quota.set(1);
        let other = spawn(&pool, |pool| try_acquire(pool));
        let permit_count = usize::from(try_acquire(&pool)) + usize::from(other.join().unwrap());
        // Both may have given up while the one new thread was starting.
        assert_eq!(permit_count + usize::from(try_acquire(&pool)), 1);
    });
}

/// The last thread that `max_spares` allows is starting, so the call is not admitted meanwhile.
#[test]
fn started_thread_reaches_queued_call() {
    explore_both_orders(MAX_PREEMPTIONS, || {
        let pool = create_pool_with_one_call(Some(2));
        pool.assert_new_work_is_notified(|| assert!(spawn_idle_worker(&*pool)));
    });
}

#[test]
fn call_limit_excludes_thread_that_retires() {
    explore_both_orders(MAX_PREEMPTIONS, || {
        let pool = MockPool::new(1, None, WorkKind::BlockingTask);
        let [_, _, spare] =
            [State::Blocked, State::Blocked, State::Searching].map(|state| pool.add_worker(state));
        transition_to_idle(&*pool, spare.thread());
        pool.thread_quota.set(0);
        assert!(try_acquire(&pool));
        let caller = spawn(&pool, |pool| try_acquire(pool));
        // Mirrors `park_until_notified`, whose next attempt depends on the real clock.
        let is_retired = pool.threads.try_retire(&mut pool.threads.lock(), spare.thread().id);
        let has_permit = caller.join().unwrap();
        assert_ne!(is_retired, has_permit);
    });
}
