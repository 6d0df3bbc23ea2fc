//! A concurrency limit bounds the threads in a computation, and gives each a unique index.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Duration;

use tines::{
    ConcurrencyLimit, block_on, block_on_managed, current_worker_index, fork_join, join, join_all,
    par, with_concurrency_limit, yield_now,
};

use crate::common::{
    Counter, Flag, Gauge, NEGATIVE_CHECK_DELAY, Threads, build_pool, builder, compute_for,
    each_pool, in_own_process, wait_all,
};
use crate::support::{fail, fails, on_each_pool, on_pool};

/// Fails if two threads have the same index at once, or one has an index that is out of range.
struct IndexChecker(Vec<AtomicBool>);

impl IndexChecker {
    fn new(limit: usize) -> Self {
        Self((0..limit).map(|_| AtomicBool::new(false)).collect())
    }

    fn block_briefly(&self) {
        let index = current_worker_index().unwrap();
        assert!(!self.0[index].swap(true, SeqCst), "two threads hold index {index}");
        block_on_managed(|| thread::sleep(Duration::from_micros(300)));
        assert_eq!(current_worker_index(), Some(index));
        self.0[index].store(false, SeqCst);
    }
}

/// Calls `leaf` for `count` children of each kind of fork in turn.
fn run_each_fork_kind(count: usize, leaf: &(impl Fn() + Sync)) {
    par::for_each(0..count, |_| leaf());
    tines::scope(|s| (0..count).for_each(|_| s.spawn(leaf)));
    block_on(join_all((0..count).map(async |_| leaf())));
    let call_after_wake = async |_| {
        yield_now().await;
        leaf();
    };
    block_on(join_all((0..count).map(call_after_wake)));
    let call_in_stream = async |_| {
        leaf();
        Ok::<(), ()>(())
    };
    block_on(tines::try_map(0..count, count, call_in_stream)).unwrap();
}

#[test]
fn blocked_threads_keep_unique_indices() {
    on_each_pool(|_| {
        for limit in [1, 3] {
            let checker = IndexChecker::new(limit);
            with_concurrency_limit(limit, || run_each_fork_kind(30, &|| checker.block_briefly()));
        }
    });
}

#[test]
fn every_index_is_used_when_leaves_block() {
    on_each_pool(|_| {
        let barrier = Barrier::new(5);
        let wait_at_barrier = || _ = block_on_managed(|| barrier.wait());
        with_concurrency_limit(5, || run_each_fork_kind(5, &wait_at_barrier));
    });
}

#[test]
fn index_is_none_outside_limit_and_in_spawned_task() {
    on_each_pool(|_| {
        assert_eq!(current_worker_index(), None);
        with_concurrency_limit(usize::MAX, || {
            assert_eq!(current_worker_index(), Some(0));
            assert_eq!(build_pool(1).install(current_worker_index), Some(0));
            assert_eq!(block_on(tines::spawn(async { current_worker_index() })).unwrap(), None);
        });
    });
}

#[test]
fn inner_limit_also_obeys_outer_limit() {
    on_each_pool(|_| {
        let gauge = Gauge::new();
        let run_inner = |_| {
            let checker = IndexChecker::new(2);
            let run_leaf = |_| (gauge.enter(), checker.block_briefly()).1;
            with_concurrency_limit(2, || par::for_each(0..10, run_leaf));
        };
        with_concurrency_limit(3, || par::for_each(0..10, run_inner));
        assert!(gauge.peak() <= 3, "{} threads", gauge.peak());
    });
}

#[test]
fn shared_limit_covers_tasks_and_outside_callers() {
    each_pool(|pool| {
        let state = Arc::new((ConcurrencyLimit::new(2), IndexChecker::new(2)));
        let run = move || {
            let (limit, checker) = &*state;
            limit.enter(|| par::for_each(0..5, |_| limit.enter(|| checker.block_briefly())));
        };
        thread::scope(|threads| {
            (0..4).for_each(|_| _ = threads.spawn(|| pool.install(&run)));
            wait_all((0..10).map(|_| pool.spawn_compute(run.clone())));
        });
    });
}

#[test]
fn refused_work_starts_when_index_is_released() {
    type RunPair = fn(&(dyn Fn() + Sync), &(dyn Fn() + Sync));
    let run_pair: [RunPair; 3] = [
        |a, b| _ = fork_join(a, b),
        |a, b| tines::scope(|s| (s.spawn(b), a()).1),
        |a, b| {
            let yield_and_call = async |f: &(dyn Fn() + Sync)| (yield_now().await, f()).1;
            block_on(join(yield_and_call(a), yield_and_call(b)));
        },
    ];
    each_pool(move |pool| {
        for run_pair in run_pair {
            let (limit, barrier) = (ConcurrencyLimit::new(2), Barrier::new(2));
            let (is_held, arrival_count) = (Flag::new(), Counter::new());
            let arrive = || (arrival_count.increment(), block_on_managed(|| barrier.wait())).1;
            let hold_index = || {
                is_held.set();
                block_on_managed(|| crate::common::wait_until(|| arrival_count.get() > 0));
                block_on_managed(|| thread::sleep(NEGATIVE_CHECK_DELAY));
                assert_eq!(arrival_count.get(), 1);
            };
            thread::scope(|threads| {
                threads.spawn(|| pool.install(|| limit.enter(hold_index)));
                is_held.sleep();
                pool.install(|| limit.enter(|| run_pair(&|| _ = arrive(), &|| _ = arrive())));
            });
        }
    });
}

#[test]
fn parked_joiner_runs_fork_that_no_other_thread_may_steal() {
    on_each_pool(|_| {
        let (is_stolen, has_run) = (Flag::new(), Flag::new());
        let run_thief = || {
            is_stolen.set();
            // Gives the joiner time to park.
            compute_for(NEGATIVE_CHECK_DELAY);
            fork_join(|| has_run.block(), || has_run.set());
        };
        with_concurrency_limit(2, || fork_join(|| is_stolen.block(), run_thief));
    });
}

#[test]
fn forks_after_limit_can_be_stolen() {
    on_each_pool(|_| {
        let sleep = || block_on_managed(|| thread::sleep(NEGATIVE_CHECK_DELAY));
        with_concurrency_limit(1, || fork_join(sleep, || ()));
        let is_stolen = Flag::new();
        fork_join(|| is_stolen.block(), || is_stolen.set());
    });
}

#[test]
fn enter_at_waits_for_its_index() {
    each_pool(|pool| {
        let (limit, checker) = (ConcurrencyLimit::new(3), IndexChecker::new(3));
        let visit_index = |index| {
            limit.enter_at(index, || {
                assert_eq!(limit.enter(current_worker_index), Some(index));
                checker.block_briefly();
            });
        };
        pool.install(|| par::for_each(0..30, |n| visit_index(n % 3)));
    });
}

#[test]
fn panic_releases_indices() {
    on_pool(2, || {
        let limit = ConcurrencyLimit::new(2);
        let barrier = Barrier::new(2);
        let wait_at_barrier = || _ = block_on_managed(|| barrier.wait());
        let wait_and_fail = |_| {
            wait_at_barrier();
            fail()
        };
        assert!(fails(|| limit.enter(|| par::for_each(0..2, wait_and_fail))));
        limit.enter(|| fork_join(wait_at_barrier, wait_at_barrier));
    });
}

#[test]
fn waiting_tasks_add_few_threads() {
    // The pool replaces sleeping threads when the process leaves the CPU idle.
    in_own_process(|| {
        let (threads, limit) = (Threads::new(), Arc::new(ConcurrencyLimit::new(2)));
        let pool = threads.watch(builder(2)).build().unwrap();
        wait_all((0..300).map(|_| {
            let limit = limit.clone();
            pool.spawn(async move { limit.enter(|| compute_for(Duration::from_millis(1))) })
        }));
        assert!(threads.alive.peak() <= 16, "{} threads", threads.alive.peak());
    });
}

#[test]
#[should_panic(expected = "`limit` must be at least 1")]
fn limit_of_zero_panics() {
    with_concurrency_limit(0, || ());
}

#[test]
#[should_panic(expected = "`index` 2 is not below the limit 2")]
fn index_out_of_range_panics() {
    ConcurrencyLimit::new(2).enter_at(2, || ());
}
