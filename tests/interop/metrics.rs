//! The counters of `Metrics`.

use std::time::{Duration, Instant};

use tines::{Handle, WorkerMetrics, fork_join};

use crate::common::*;

/// Far less than the monitor's tick.
const BRIEF: Duration = Duration::from_micros(300);

fn total<T: std::iter::Sum>(pool: &Handle, counter: fn(&WorkerMetrics) -> T) -> T {
    pool.metrics().workers.iter().map(counter).sum()
}

fn busy(pool: &Handle) -> Duration {
    total(pool, |worker| worker.busy)
}

fn await_still_busy_time(pool: &Handle) {
    wait_until(|| {
        let before = busy(pool);
        std::thread::sleep(NEGATIVE_CHECK_DELAY);
        busy(pool) == before
    });
}

#[test]
fn a_fresh_pool_has_a_zeroed_entry_for_each_slot() {
    each_pool(|pool| {
        assert_eq!(pool.metrics().workers, vec![WorkerMetrics::default(); pool.parallelism()]);
    });
}

#[test]
fn every_poll_is_counted_once() {
    each_pool(|pool| {
        wait_all((0..100).map(|_| pool.spawn(tines::yield_now())));
        assert_eq!(total(&pool, |worker| worker.polls), 200);
        wait_until(|| total(&pool, |worker| worker.parks) > 0);
    });
}

#[test]
fn computations_that_follow_each_other_are_counted_too() {
    each_pool(|pool| {
        wait_all((0..1000).map(|_| pool.spawn_compute(|| {})).collect::<Vec<_>>());
        assert_eq!(total(&pool, |worker| worker.polls), 1000);
    });
}

#[test]
fn a_thief_counts_a_steal_and_its_joiner_a_help() {
    watchdog(|| {
        let pool = pool_without_spares(2);
        let helped = Flag::new();
        let thief = || fork_join(|| helped.spin(), || helped.set());
        pool.block_on(JoinKind::Sync.join_stolen(|| (), thief));
        assert_eq!(total(&pool, |worker| worker.steals), 1);
        assert_eq!(total(&pool, |worker| worker.helps), 1);
    });
}

#[test]
fn queued_tasks_show_as_depth_and_as_live() {
    watchdog(|| {
        let pool = pool_without_spares(1);
        let metrics = spawn_and_wait(&pool, async {
            (0..5).for_each(|_| drop(tines::spawn(async {})));
            Handle::current().metrics()
        });
        assert_eq!((metrics.workers[0].queue_depth, metrics.live_tasks), (5, 6));
        wait(pool.quiescent());
        assert_eq!((pool.metrics().workers[0].queue_depth, pool.metrics().live_tasks), (0, 0));
    });
}

#[test]
fn busy_time_is_right_for_one_short_run() {
    let runs: [fn(&Handle); 3] = [
        |pool| spawn_and_wait(pool, async { compute_for(BRIEF) }),
        |pool| wait(pool.spawn_compute(|| compute_for(BRIEF))).unwrap(),
        |pool| pool.install(|| compute_for(BRIEF)),
    ];
    run_cases(runs, |run_case| {
        let (pool, start) = (pool_without_spares(1), Instant::now());
        run_case(&pool);
        await_still_busy_time(&pool);
        let busy = busy(&pool);
        assert!(BRIEF <= busy && busy <= start.elapsed() - NEGATIVE_CHECK_DELAY, "{busy:?}");
    });
}

#[test]
fn busy_time_grows_during_a_poll() {
    watchdog(|| {
        let pool = build_pool(1);
        let release = occupy_workers(&pool, 1);
        let before = busy(&pool);
        std::thread::sleep(BRIEF);
        assert!(busy(&pool) > before);
        release.set();
    });
}

#[test]
fn a_long_outside_call_counts_after_any_number_of_tiny_ones() {
    run_cases([1, 2, 100], |tiny_calls| {
        let pool = build_pool(1);
        (0..tiny_calls).for_each(|_| pool.install(|| ()));
        let before = busy(&pool);
        pool.install(|| spin_until(|| busy(&pool) > before + BRIEF));
        await_still_busy_time(&pool);
    });
}

#[test]
fn busy_time_stands_still_during_a_wait_and_goes_on_after_it() {
    let waits: [fn(&Flag); 3] = [
        Flag::block,
        |flag| tines::block_on(flag.suspend()),
        |flag| wait(JoinKind::Sync.join_stolen(|| (), || flag.block())).0,
    ];
    run_cases(waits, |wait_for| {
        let (pool, release) = (build_pool(2), Flag::new());
        let flag = release.clone();
        let task = pool.spawn(async move { (wait_for(&flag), compute_for(BRIEF)) });
        wait_until(|| pool.metrics().blocked > 0);
        await_still_busy_time(&pool);
        let before = busy(&pool);
        release.set();
        wait(task).unwrap();
        wait_until(|| busy(&pool) >= before + BRIEF);
    });
}

#[test]
fn busy_time_never_goes_back() {
    each_pool(|pool| {
        let mut last = Duration::ZERO;
        for _ in 0..2000 {
            pool.spawn(async {});
            let now = busy(&pool);
            assert!(now >= std::mem::replace(&mut last, now));
        }
    });
}
