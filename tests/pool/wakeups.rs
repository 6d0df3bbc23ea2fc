//! Workers wake when there is work for them, and only then.

use std::thread;
use std::time::Duration;

use tines::{Handle, spawn};

use crate::common::*;

/// Submits tasks at moments that catch workers at every stage of going to sleep.
pub fn submit_with_random_pauses(pool: &Handle, tasks: u64, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    for index in 0..tasks {
        compute_for(Duration::from_micros(random.u64(0..=100)));
        assert_eq!(spawn_and_wait(pool, async move { index }), index);
    }
}

#[test]
pub fn no_outside_submission_is_missed() {
    run_cases(PARALLELISMS, |n| submit_with_random_pauses(&pool_without_spares(n), 2000, 1));
}

#[test]
fn no_submission_to_a_fresh_pool_is_missed() {
    run_cases(PARALLELISMS, |n| {
        for seed in 0..100 {
            submit_with_random_pauses(&pool_without_spares(n), 3, seed);
        }
    });
}

#[test]
fn no_submission_is_missed_while_one_worker_is_occupied() {
    run_cases([2, 8], |n| {
        let pool = pool_without_spares(n);
        let release = occupy_workers(&pool, 1);
        submit_with_random_pauses(&pool, 1000, 2);
        release.set();
    });
}

#[test]
fn no_submission_from_several_threads_is_missed() {
    run_cases(PARALLELISMS, |n| {
        let pool = &pool_without_spares(n);
        thread::scope(|scope| {
            for seed in 0..3 {
                scope.spawn(move || submit_with_random_pauses(pool, 500, seed));
            }
        });
    });
}

#[test]
fn a_spawned_task_runs_while_its_spawner_computes() {
    run_cases([2, 8], |n| {
        spawn_and_wait(&pool_without_spares(n), async {
            for _ in 0..50 {
                let ran = Flag::new();
                let other = spawn(with!(ran => async move { ran.set() }));
                ran.spin();
                other.await.unwrap();
            }
        });
    });
}

#[test]
fn a_woken_task_runs_while_its_waker_computes() {
    run_cases([2, 8], |n| {
        let pool = pool_without_spares(n);
        for _ in 0..10 {
            let (go, ran) = (Flag::new(), Flag::new());
            let other = pool.spawn(with!(go, ran => async move {
                go.suspend().await;
                ran.set();
            }));
            thread::sleep(NEGATIVE_CHECK_DELAY / 10);
            spawn_and_wait(&pool, async move {
                go.set();
                ran.spin();
            });
            wait(other).unwrap();
        }
    });
}

#[test]
fn workers_start_on_demand() {
    watchdog(|| {
        let threads = Threads::new();
        let pool = threads.watch(builder(64)).build().unwrap();
        assert_eq!(threads.requested.get(), 1, "only the monitor starts with the pool");
        spawn_and_wait(&pool, async {});
        assert!((2..8).contains(&threads.requested.get()));
    });
}

#[test]
fn two_tasks_that_bounce_a_message_rarely_wake_a_thread() {
    run_cases([(1, 100_000), (2, 1_000_000), (8, 100_000)], |(n, messages)| {
        let pool = build_pool(n);
        let (ping, pinged) = async_channel::bounded(1);
        let (pong, ponged) = async_channel::bounded(1);
        let echo = pool.spawn(async move {
            while let Ok(message) = pinged.recv().await {
                pong.send(message).await.unwrap();
            }
        });
        spawn_and_wait(&pool, async move {
            for message in 0..messages / 2 {
                ping.send(message).await.unwrap();
                assert_eq!(ponged.recv().await, Ok(message));
            }
        });
        wait(echo).unwrap();
        let wakeups = pool.metrics().wakeups;
        assert!(wakeups < messages / 10, "{wakeups} wake-ups");
    });
}

/// The context switches so far of each thread whose name starts with `prefix`.
#[cfg(target_os = "linux")]
fn context_switches(prefix: &str) -> Vec<String> {
    let threads = std::fs::read_dir("/proc/self/task").unwrap();
    threads
        .filter_map(|entry| std::fs::read_to_string(entry.ok()?.path().join("status")).ok())
        .filter(|status| status.starts_with(&format!("Name:\t{prefix}")))
        .map(|status| status.lines().filter(|line| line.contains("ctxt_switches")).collect())
        .collect()
}

/// This also shows that no timed park covers up a lost wake-up in the tests above.
#[test]
#[cfg(target_os = "linux")]
fn no_thread_of_an_idle_pool_wakes() {
    const WORKERS: usize = 32;
    watchdog(|| {
        let pool = builder(WORKERS).thread_name("idle").build().unwrap();
        occupy_workers(&pool, WORKERS).set();
        spawn_and_wait(&pool, async {
            tines::block_on_managed(|| thread::sleep(NEGATIVE_CHECK_DELAY))
        });
        let _suspended = pool.spawn(std::future::pending::<()>());
        wait_until(|| {
            let before = context_switches("idle-");
            assert!(before.len() > WORKERS, "the threads retired before they fell quiet");
            thread::sleep(Duration::from_millis(1100));
            context_switches("idle-") == before
        });
    });
}
