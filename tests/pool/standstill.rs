//! With `max_spares` unset, a pool grows past 256 spares only while no blocking call returns.

use std::cell::Cell;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use async_io::Timer;
use tines::{block_on, block_on_managed};

use crate::common::*;

#[test]
fn tasks_that_hold_blocking_connections_across_timers_finish() {
    run_cases([300, 2000], |task_count| {
        let (pool, connections, all_spawned) =
            (build_pool(2), ConnectionPool::new(10), Flag::new());
        let run_query = || {
            with!(connections, all_spawned => async move {
                let _connection = block_on_managed(|| connections.acquire_connection());
                all_spawned.suspend().await;
                Timer::after(Duration::from_millis(1)).await;
            })
        };
        let tasks: Vec<_> = (0..task_count).map(|_| pool.spawn(run_query())).collect();
        wait_until(|| pool.metrics().blocked >= 2 + 256);
        all_spawned.set();
        assert_eq!(wait_all(tasks).len(), task_count);
    });
}

#[test]
fn blocking_consumer_that_is_queued_behind_700_producers_runs() {
    watchdog(|| {
        let (pool, (sender, receiver)) = (build_pool(2), mpsc::sync_channel(1));
        for index in 0..700 {
            pool.spawn_blocking(with!(sender => move || sender.send(index).unwrap()));
        }
        drop(sender);
        let mut received = wait(pool.spawn_blocking(|| Vec::from_iter(receiver))).unwrap();
        received.sort_unstable();
        assert_eq!(received, Vec::from_iter(0..700));
    });
}

#[test]
fn tasks_that_block_on_a_semaphore_finish_without_nesting() {
    thread_local! {
        static IS_WAITING: Cell<bool> = const { Cell::new(false) };
    }
    watchdog(|| {
        let (pool, semaphore) = (build_pool(2), Arc::new(async_lock::Semaphore::new(10)));
        let (started, all_started) = (Counter::new(), Flag::new());
        let create_task = || {
            with!(semaphore, started, all_started => async move {
                let is_nested = IS_WAITING.replace(true);
                if started.increment() == 1000 {
                    all_started.set();
                }
                block_on(async {
                    let _permit = semaphore.acquire().await;
                    all_started.suspend().await;
                    Timer::after(Duration::from_millis(1)).await;
                });
                IS_WAITING.set(false);
                is_nested
            })
        };
        let is_nested = wait_all((0..1000).map(|_| pool.spawn(create_task())));
        assert!(!is_nested.contains(&true), "a task ran on the stack of a waiting task");
    });
}

#[test]
fn calls_that_keep_returning_get_at_most_256_spares() {
    watchdog(|| {
        let threads = Threads::new();
        let pool = threads.watch(builder(2)).build().unwrap();
        let sleep = || async { block_on_managed(|| thread::sleep(Duration::from_millis(30))) };
        wait_all((0..6000).map(|_| pool.spawn(sleep())));
        assert!(threads.get_peak_worker_count() <= 2 + 256, "{threads:?}");
    });
}

/// Blocks 50 more tasks than `settings` has threads for, and checks that the pool stops growing.
fn assert_hard_bound(settings: tines::Builder, spare_count: usize) {
    let (threads, release) = (Threads::new(), Flag::new());
    let pool = threads.watch(settings).stack_size(256 << 10).build().unwrap();
    let thread_count = pool.parallelism() + spare_count;
    let _release = OnDrop::new(|| release.set());
    let block = || pool.spawn(with!(release => async move { release.block() }));
    let tasks: Vec<_> = (0..thread_count + 50).map(|_| block()).collect();
    wait_until(|| pool.metrics().blocked >= thread_count);
    // Long enough for the monitor to detect a standstill.
    thread::sleep(25 * NEGATIVE_CHECK_DELAY);
    release.set();
    wait_all(tasks);
    assert_eq!(threads.get_peak_worker_count(), thread_count);
}

#[test]
fn explicit_max_spares_is_a_hard_bound() {
    watchdog(|| assert_hard_bound(builder(2).max_spares(256), 256));
}

#[test]
fn default_hard_bound_is_4096_spares() {
    in_own_process(|| assert_hard_bound(builder(2), 4096));
}
