//! At the cap on spares nothing fails, and nothing exceeds the cap.

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use async_io::Timer;
use tines::{Pool, block_on, block_on_managed, spawn, try_block_on_managed};

use crate::common::*;

/// A pool, and a check that it never had more threads than its settings allow.
fn capped_pool(n: usize, spares: usize) -> (Pool, impl Fn()) {
    let threads = Threads::new();
    let settings = builder(n).max_spares(spares).keep_alive(Duration::MAX);
    let pool = threads.watch(settings).build().unwrap();
    let check = move || {
        let (peak, monitor) = (threads.alive.peak(), 1);
        assert!(peak <= n + spares + monitor, "{peak} threads");
    };
    (pool, check)
}

#[test]
fn a_hundred_blockers_finish_on_four_spares() {
    run_cases(PARALLELISMS, |n| {
        let ((pool, assert_within_cap), release) = (capped_pool(n, 4), Flag::new());
        let block = || pool.spawn(with!(release => async move { release.block() }));
        let blockers: Vec<_> = (0..100).map(|_| block()).collect();
        wait_until(|| pool.metrics().blocked == n + 4 && pool.metrics().saturations > 0);
        thread::sleep(NEGATIVE_CHECK_DELAY);
        release.set();
        wait_all(blockers);
        assert_within_cap();
    });
}

#[test]
fn tasks_that_block_on_their_children_finish_at_the_cap() {
    run_cases(pairs(PARALLELISMS, [0, 2]), |(n, spares)| {
        let (pool, assert_within_cap) = capped_pool(n, spares);
        let parent = |index| async move { block_on(spawn(async move { index })).unwrap() };
        assert!(wait_all((0..64).map(|index| pool.spawn(parent(index)))).into_iter().eq(0..64));
        assert_within_cap();
    });
}

#[test]
fn tasks_that_block_on_timers_finish_at_the_cap() {
    run_cases(pairs(PARALLELISMS, [0, 2]), |(n, spares)| {
        let (pool, assert_within_cap) = capped_pool(n, spares);
        let sleeper = || async { block_on(Timer::after(Duration::from_millis(2))) };
        wait_all((0..64).map(|_| pool.spawn(sleeper())));
        assert_within_cap();
    });
}

#[test]
fn a_block_on_at_the_cap_runs_a_task_that_arrives_later() {
    run_cases(pairs(PARALLELISMS, [0, 2]), |(n, spares)| {
        let (pool, assert_within_cap) = capped_pool(n, spares);
        let (waiting, go) = (Counter::new(), Flag::new());
        let waiter = || {
            with!(waiting, go => async move {
                waiting.increment();
                block_on(go.suspend());
            })
        };
        let waiters: Vec<_> = (0..n + spares).map(|_| pool.spawn(waiter())).collect();
        wait_until(|| waiting.get() == n + spares);
        thread::sleep(NEGATIVE_CHECK_DELAY);
        spawn_and_wait(&pool, async move { go.set() });
        wait_all(waiters);
        assert_within_cap();
    });
}

#[test]
fn waiters_at_the_cap_stack_up_only_to_a_bounded_depth() {
    watchdog(|| {
        let pool = builder(1).max_spares(0).stack_size(256 << 10).build().unwrap();
        let (nested, go) = (Gauge::new(), Flag::new());
        let waiter = || {
            with!(nested, go => async move {
                let _nested = nested.enter();
                block_on(go.suspend());
            })
        };
        let waiters: Vec<_> = (0..5000).map(|_| pool.spawn(waiter())).collect();
        wait_until(|| nested.now() > 1);
        thread::sleep(5 * NEGATIVE_CHECK_DELAY);
        go.set();
        wait_all(waiters);
        assert!(nested.peak() < 2500, "{} deep", nested.peak());
    });
}

#[test]
fn a_blocker_that_returns_with_a_contended_mutex_can_join_at_the_cap() {
    run_cases(pairs(PARALLELISMS, JoinKind::BOTH), |(n, join_kind)| {
        let (pool, assert_within_cap) = capped_pool(n, 1);
        let (mutex, locked, contenders) = (Arc::new(Mutex::new(0)), Flag::new(), Counter::new());
        let holder = pool.spawn(with!(mutex, locked, contenders => async move {
            let mut guard = block_on_managed(|| {
                let guard = mutex.lock().unwrap();
                locked.set();
                wait_until(|| contenders.get() == n);
                guard
            });
            *guard += wait(join_kind.tree(100, &|| {}));
        }));
        locked.sleep();
        wait_all((0..n).map(|_| {
            pool.spawn(with!(mutex, contenders => async move {
                contenders.increment();
                *mutex.lock().unwrap() += 1;
            }))
        }));
        wait(holder).unwrap();
        assert_eq!(*mutex.lock().unwrap(), 100 + n as u64);
        assert_within_cap();
    });
}

#[test]
fn try_block_on_managed_hands_the_closure_back_while_no_spare_is_left() {
    run_cases(pairs(PARALLELISMS, [0, 2]), |(n, spares)| {
        let ((pool, _), release) = (capped_pool(n, spares), Flag::new());
        let attempt = || async { try_block_on_managed(|| 7).map_err(|full| full.into_inner()()) };
        let block =
            || with!(release => async move { try_block_on_managed(|| release.sleep()).is_ok() });
        let blockers: Vec<_> = (0..spares).map(|_| pool.spawn(block())).collect();
        wait_until(|| pool.metrics().blocked == spares);
        assert_eq!(spawn_and_wait(&pool, attempt()), Err(7));

        release.set();
        assert_eq!(wait_all(blockers), vec![true; spares]);
        assert_eq!(spawn_and_wait(&pool, attempt()), if spares == 0 { Err(7) } else { Ok(7) });
    });
}

#[test]
fn spawn_blocking_runs_no_more_calls_than_there_are_spares() {
    run_cases([(1, 1), (1, 4), (2, 0), (2, 4), (8, 0), (8, 4)], |(n, spares)| {
        let (pool, assert_within_cap) = capped_pool(n, spares);
        let (running, release) = (Gauge::new(), Flag::new());
        let call = || {
            with!(running, release => move || {
                let _running = running.enter();
                release.sleep();
            })
        };
        let calls: Vec<_> = (0..20).map(|_| pool.spawn_blocking(call())).collect();
        wait_until(|| running.now() == spares.max(1));
        thread::sleep(NEGATIVE_CHECK_DELAY);
        spawn_and_wait(&pool, async move { release.set() });
        wait_all(calls);
        assert_eq!(running.peak(), spares.max(1));
        assert_within_cap();
    });
}

#[test]
fn queued_blocking_calls_start_in_order() {
    run_cases(pairs(PARALLELISMS, [0, 1]), |(n, spares)| {
        let ((pool, _), order) = (capped_pool(n, spares), Log::new());
        let submit = with!(order => async move {
            let call = |index| with!(order => move || order.push(index));
            (0..100).map(|index| tines::spawn_blocking(call(index))).collect::<Vec<_>>()
        });
        wait_all(spawn_and_wait(&pool, submit));
        assert_eq!(order.entries(), Vec::from_iter(0..100));
    });
}

#[test]
fn a_blocking_call_does_not_take_the_last_worker_from_waiting_tasks() {
    watchdog(|| {
        let pool = pool_without_spares(1);
        let (release, task_ran) = (occupy_workers(&pool, 1), Flag::new());
        let call = pool.spawn_blocking(with!(task_ran => move || task_ran.is_set()));
        drop(pool.spawn(async move { task_ran.set() }));
        release.set();
        assert!(wait(call).unwrap());
    });
}

#[test]
fn an_aborted_or_panicking_call_gives_its_place_to_the_next() {
    run_cases(PARALLELISMS, |n| {
        let ((pool, _), release) = (capped_pool(n, 1), Flag::new());
        let panicking = pool.spawn_blocking(with!(release => move || {
            release.sleep();
            panic_with_label("call");
        }));
        let aborted = pool.spawn_blocking(|| ());
        let last = pool.spawn_blocking(|| 7);
        aborted.abort();
        release.set();
        assert!(wait(panicking).unwrap_err().is_panic());
        assert!(wait(aborted).unwrap_err().is_cancelled());
        assert_eq!(wait(last).unwrap(), 7);
    });
}

#[test]
fn an_outside_caller_that_the_last_worker_waits_for_runs_the_task_that_it_awaits() {
    watchdog(|| {
        let (outer, inner) = (Flag::new(), Flag::new());
        let on_the_worker = || {
            outer.set();
            let back_on_the_caller = || {
                inner.set();
                tines::block_on(tines::spawn(async { 7 })).unwrap()
            };
            tines::fork_join(|| inner.block(), back_on_the_caller).1
        };
        let pool = pool_without_spares(1);
        assert_eq!(pool.install(|| tines::fork_join(|| outer.block(), on_the_worker)).1, 7);
    });
}

#[test]
fn a_joiner_that_is_asleep_at_the_cap_runs_the_fork_of_its_blocked_thief() {
    watchdog(|| {
        let (stolen, helped) = (Flag::new(), Flag::new());
        let on_the_worker = || {
            let block_later = || {
                // The fork is made before the joiner sleeps, and the slot is freed after.
                stolen.set();
                compute_for(NEGATIVE_CHECK_DELAY / 4);
                helped.block();
            };
            let help = || {
                helped.set();
                thread::current().id()
            };
            tines::fork_join(block_later, help).1
        };
        let pool = pool_without_spares(1);
        let (_, helper) = pool.install(|| tines::fork_join(|| stolen.block(), on_the_worker));
        assert_eq!(helper, thread::current().id());
    });
}

#[test]
fn last_worker_runs_a_blocking_call_that_a_yielding_task_waits_for() {
    watchdog(|| {
        let output = spawn_and_wait(&pool_without_spares(1), async {
            let call = tines::spawn_blocking(|| 7);
            while !call.is_finished() {
                tines::yield_now().await;
            }
            call.await
        });
        assert_eq!(output.unwrap(), 7);
    });
}
