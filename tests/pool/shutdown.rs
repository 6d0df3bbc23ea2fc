//! `shutdown` drains a pool within a timeout, and `quiescent` waits for its tasks.

use std::future::pending;
use std::pin::pin;
use std::thread;
use std::time::{Duration, Instant};

use async_io::Timer;
use tines::{Handle, spawn, spawn_blocking, spawn_compute, yield_now};

use crate::blocking::meet_blocked;
use crate::common::*;

/// Waits until the pool turns outside work away.
fn wait_until_closed(pool: &Handle) {
    wait_until(|| wait(pool.spawn(async {})).is_err_and(|error| error.is_cancelled()));
}

#[test]
pub fn live_tasks_and_their_children_finish_while_outside_spawns_are_cancelled() {
    fn family(generations: u32, ran: Counter) {
        ran.increment();
        let Some(generations) = generations.checked_sub(1) else { return };
        let child = move || family(generations, ran);
        drop(spawn_blocking(child.clone()));
        drop(spawn_compute(child.clone()));
        tines::fork_join(
            || {},
            || {
                drop(spawn(async {
                    Timer::after(Duration::from_millis(1)).await;
                    child();
                }));
            },
        );
    }
    each_pool(|pool| {
        let (handle, closed, ran) = (pool.handle(), Flag::new(), Counter::new());
        let root = pool.spawn(with!(closed, ran => async move {
            closed.suspend().await;
            family(5, ran);
        }));
        let shutdown = thread::spawn(|| pool.shutdown(Duration::MAX));
        wait_until_closed(&handle);
        assert!(wait(handle.spawn_blocking(|| {})).unwrap_err().is_cancelled());
        assert!(wait(handle.spawn_compute(|| {})).unwrap_err().is_cancelled());
        closed.set();
        shutdown.join().unwrap().unwrap();
        assert_eq!(ran.get(), (0..=5).map(|generation| 3_usize.pow(generation)).sum());
        wait(root).unwrap();
    });
}

#[test]
fn the_pool_still_grows_spares_while_it_drains() {
    each_pool(|pool| {
        let (handle, closed) = (pool.handle(), Flag::new());
        let root = pool.spawn(with!(closed => async move {
            closed.suspend().await;
            meet_blocked(&Handle::current(), 12)
        }));
        let shutdown = thread::spawn(|| pool.shutdown(Duration::MAX));
        wait_until_closed(&handle);
        closed.set();
        shutdown.join().unwrap().unwrap();
        assert_eq!(wait_all(wait(root).unwrap()).len(), 12);
    });
}

#[test]
fn an_unused_pool_shuts_down() {
    run_cases(PARALLELISMS, |n| {
        let threads = Threads::new();
        threads.watch(builder(n)).build().unwrap().shutdown(Duration::MAX).unwrap();
        assert_eq!(threads.alive.now(), 0);
    });
}

#[test]
fn a_timeout_names_the_stuck_thread_and_cancels_the_other_tasks() {
    each_pool(|pool| {
        let (stuck_on, release) = (Log::new(), Flag::new());
        let stuck = pool.spawn_blocking(with!(stuck_on, release => move || {
            stuck_on.push(thread_name());
            release.sleep();
        }));
        let suspended = [(); 2].map(|()| pool.spawn(pending::<()>()));
        wait_until(|| !stuck_on.entries().is_empty());

        let start = Instant::now();
        let error = pool.shutdown(5 * NEGATIVE_CHECK_DELAY).unwrap_err();
        assert!(start.elapsed() >= 5 * NEGATIVE_CHECK_DELAY);
        let name = &stuck_on.entries()[0];
        assert_eq!(error.tasks(), 3);
        assert!(error.threads().contains(name), "{error:?}");
        assert!(error.to_string().contains(name) && error.to_string().contains('3'), "{error}");
        for task in suspended {
            assert!(wait(task).unwrap_err().is_cancelled());
        }
        assert!(!stuck.is_finished());
        release.set();
        drop(wait(stuck));
    });
}

#[test]
fn a_zero_timeout_never_waits_and_the_threads_exit_later() {
    run_cases(PARALLELISMS, |n| {
        let threads = Threads::new();
        let pool = threads.watch(builder(n).max_spares(0)).build().unwrap();
        let release = occupy_workers(&pool, n);
        let queued = pool.spawn(async {});
        let error = pool.shutdown(Duration::ZERO).unwrap_err();
        assert_eq!(error.tasks(), n + 1);
        release.set();
        assert!(wait(queued).unwrap_err().is_cancelled());
        wait_until(|| threads.alive.now() == 0);
    });
}

#[test]
fn shutdown_from_the_pools_own_task_returns() {
    run_cases(pairs(PARALLELISMS, [Duration::ZERO, NEGATIVE_CHECK_DELAY]), |(n, timeout)| {
        let (pool, outcomes) = (build_pool(n), Log::new());
        drop(wait(pool.handle().spawn(with!(outcomes => async move {
            outcomes.push(pool.shutdown(timeout).is_ok());
        }))));
        assert_eq!(outcomes.entries(), [false], "the caller's own thread has not exited");
    });
}

#[test]
fn an_outside_caller_inside_the_pool_waits_for_its_end() {
    run_cases(pairs(PARALLELISMS, [true, false]), |(n, drains)| {
        let threads = Threads::new();
        let pool = threads.watch(builder(n)).build().unwrap();
        pool.handle().block_on(async {
            let task = spawn(Timer::after(NEGATIVE_CHECK_DELAY));
            match drains {
                true => assert!(pool.shutdown(TEST_TIMEOUT).is_ok() && task.await.is_ok()),
                false => drop(pool),
            }
            assert_eq!(threads.alive.now(), 0);
        });
    });
}

#[test]
fn quiescent_waits_for_detached_suspended_and_blocking_tasks() {
    each_pool(|pool| {
        wait(pool.quiescent());
        for _ in 0..3 {
            let (go, finished) = (Flag::new(), Counter::new());
            drop(pool.spawn(with!(go, finished => async move {
                go.suspend().await;
                drop(spawn_blocking(move || {
                    thread::sleep(NEGATIVE_CHECK_DELAY / 4);
                    drop(spawn(async move {
                        yield_now().await;
                        finished.increment();
                    }));
                }));
            })));
            let (mut first, second) = (pin!(pool.quiescent()), pool.quiescent());
            thread::sleep(NEGATIVE_CHECK_DELAY / 4);
            assert!(poll_once(first.as_mut()).is_pending());
            assert_eq!(pool.metrics().live_tasks, 1);
            go.set();
            wait(futures::future::join(first, second));
            assert_eq!((finished.get(), pool.metrics().live_tasks), (1, 0));
        }
    });
}

#[test]
fn quiescent_misses_no_ending_and_sees_none_too_early() {
    each_pool(|pool| {
        let dropped = Counter::new();
        for round in 1..=1000 {
            let guard = dropped.on_drop();
            drop(pool.spawn(async move { drop(spawn(async move { drop(guard) })) }));
            wait(pool.quiescent());
            assert_eq!(dropped.get(), round);
        }
    });
}

#[test]
fn quiescent_resolves_when_the_pool_is_dropped() {
    each_pool(|pool| {
        let handle = pool.handle();
        drop(pool.spawn(pending::<()>()));
        wait(async { futures::join!(handle.quiescent(), async { drop(pool) }) });
        assert_eq!(handle.metrics().live_tasks, 0);
    });
}
