//! The implicit pool borrows the threads of the current `tines` pool.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use rayon::prelude::*;

use crate::common::{
    Counter, Flag, Threads, build_pool, builder, each_pool, occupy_workers, pool_without_spares,
    spawn_and_wait, thread_name, wait_all, wait_until, watchdog,
};
use crate::run_stolen;

#[test]
fn caller_and_workers_of_current_pool_run_the_work() {
    watchdog(|| {
        let pool = builder(2).thread_name("host").build().unwrap();
        let (caller, thief) =
            pool.install(|| rayon::scope(|_| (thread_name(), run_stolen(thread_name))));
        assert_eq!(caller, thread_name());
        assert!(thief.starts_with("host"), "{thief}");
    });
}

#[test]
fn caller_finishes_alone_while_every_worker_is_busy() {
    watchdog(|| {
        let pool = pool_without_spares(2);
        let release = occupy_workers(&pool, 2);
        pool.install(|| {
            assert_eq!((0..1000).into_par_iter().sum::<u32>(), 499_500);
            let run_count = Counter::new();
            rayon::in_place_scope(|s| s.spawn(|s| s.spawn(|_| _ = run_count.increment())));
            assert_eq!(run_count.get(), 1);
        });
        release.set();
    });
}

#[test]
fn indices_are_unique_with_outside_callers_and_blocking_leaves() {
    each_pool(|pool| {
        let is_held: Arc<[_]> = (0..pool.parallelism()).map(|_| AtomicBool::new(false)).collect();
        let check_indices = move || {
            (0..20).into_par_iter().for_each(|_| {
                let index = rayon::current_thread_index().unwrap();
                assert!(!is_held[index].swap(true, SeqCst), "two threads hold index {index}");
                tines::block_on_managed(|| thread::sleep(Duration::from_micros(200)));
                assert_eq!(rayon::current_thread_index(), Some(index));
                is_held[index].store(false, SeqCst);
            });
        };
        thread::scope(|threads| {
            (0..6).for_each(|_| _ = threads.spawn(|| pool.install(&check_indices)));
            let spawn_task = |check: Box<dyn FnOnce() + Send>| pool.spawn(async { check() });
            wait_all((0..10).map(|_| spawn_task(Box::new(check_indices.clone()))));
        });
    });
}

#[test]
fn in_place_scope_body_can_wait_for_its_job() {
    each_pool(|pool| {
        let wait_for_job = || {
            let has_run = Flag::new();
            rayon::in_place_scope(|s| {
                assert_eq!(rayon::current_thread_index(), None);
                s.spawn(|_| has_run.set());
                has_run.sleep();
            });
        };
        pool.install(wait_for_job);
        spawn_and_wait(&pool, async move { wait_for_job() });
    });
}

#[test]
fn job_spawned_by_caller_runs_after_caller_leaves() {
    each_pool(|pool| {
        let (sender, receiver) = mpsc::channel();
        pool.install(|| rayon::scope(|_| rayon::spawn(move || sender.send(1).unwrap())));
        assert_eq!(receiver.recv(), Ok(1));
    });
}

#[test]
fn jobs_and_broadcasts_run_after_pool_is_dropped() {
    // They move to the global pool.
    crate::common::in_own_process(|| {
        let handle = build_pool(2).handle();
        let (sender, receiver) = mpsc::channel();
        handle.install(|| rayon::spawn(move || sender.send(1).unwrap()));
        assert_eq!(receiver.recv(), Ok(1));
        assert_eq!(handle.install(|| rayon::broadcast(|context| context.index())), [0, 1]);
    });
}

#[test]
fn short_task_runs_while_rayon_holds_every_index() {
    watchdog(|| {
        let (pool, started_count, release) = (build_pool(2), Counter::new(), Flag::new());
        let spawn_rayon_task = |_| {
            let (started_count, release) = (started_count.clone(), release.clone());
            pool.spawn(async move {
                started_count.increment();
                (0..100).into_par_iter().for_each(|_| release.spin());
            })
        };
        let tasks: Vec<_> = (0..4).map(spawn_rayon_task).collect();
        wait_until(|| started_count.get() == 4);
        spawn_and_wait(&pool, async {});
        release.set();
        wait_all(tasks);
    });
}

#[test]
fn blake3_from_300_tasks_hashes_correctly_on_few_threads() {
    // The pool replaces sleeping threads when the process leaves the CPU idle.
    crate::common::in_own_process(|| {
        let mut bytes = vec![0; (1 << 19) + 300];
        fastrand::Rng::with_seed(1).fill(&mut bytes);
        let (bytes, threads) = (Arc::<[u8]>::from(bytes), Threads::new());
        let pool = threads.watch(builder(2)).build().unwrap();
        let hashes = wait_all((0..300).map(|offset| {
            let bytes = bytes.clone();
            pool.spawn(
                async move { blake3::Hasher::new().update_rayon(&bytes[offset..]).finalize() },
            )
        }));
        assert!(hashes.into_iter().eq((0..300).map(|offset| blake3::hash(&bytes[offset..]))));
        assert!(threads.alive.peak() <= 16, "{} threads", threads.alive.peak());
    });
}
