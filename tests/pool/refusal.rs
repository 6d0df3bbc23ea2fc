//! A pool that is refused a thread goes on with what it has, and asks again later.

use crate::blocking::meet_blocked;
use crate::common::*;
use std::time::Duration;

/// Tasks that block at once, and so the number of threads that a test here needs.
const BLOCKERS: usize = 10;

fn assert_counts_are_true(pool: &tines::Pool, threads: &Threads) {
    wait_until(|| {
        let metrics = pool.metrics();
        (metrics.threads + 1, metrics.blocked, metrics.live_tasks) == (threads.alive.now(), 0, 0)
    });
}

#[test]
fn build_fails_if_the_monitor_is_refused() {
    let threads = Threads::new();
    let error = threads.refuse(builder(2), |_| true).build().map(drop).unwrap_err();
    assert!(error.to_string().contains(Threads::REFUSAL), "{error}");
    assert_eq!(threads.requested.get(), 1);
}

#[test]
fn a_single_refusal_of_any_thread_is_made_up_for() {
    run_cases(pairs(PARALLELISMS, 1..=BLOCKERS), |(n, refused)| {
        let threads = Threads::new();
        // With no thread to spare, a count that is not rolled back leaves the meeting one short.
        let settings = builder(n).max_spares(BLOCKERS - n);
        let pool = threads.refuse(settings, move |number| number == refused).build().unwrap();
        wait_all(meet_blocked(&pool, BLOCKERS));
        assert_eq!(threads.refused.get(), 1);
        assert_counts_are_true(&pool, &threads);
    });
}

#[test]
fn growth_resumes_when_threads_are_allowed_again() {
    run_cases(pairs(PARALLELISMS, 2..=BLOCKERS), |(n, first_refused)| {
        let (threads, allowed) = (Threads::new(), Flag::new());
        let refuses = with!(allowed => move |number| number >= first_refused && !allowed.is_set());
        let pool = threads.refuse(builder(n).max_spares(BLOCKERS - n), refuses).build().unwrap();
        let blockers = meet_blocked(&pool, BLOCKERS);
        wait_until(|| threads.refused.get() >= 2);
        allowed.set();
        wait_all(blockers);
        assert_counts_are_true(&pool, &threads);
    });
}

#[test]
fn one_worker_is_enough_for_every_kind_of_work() {
    run_cases(pairs(PARALLELISMS, JoinKind::BOTH), |(n, join_kind)| {
        let pool = Threads::new().refuse(builder(n), |number| number > 1).build().unwrap();
        let task = move || async move {
            tines::block_on_managed(|| std::thread::sleep(NEGATIVE_CHECK_DELAY / 10));
            let computed = tines::spawn_compute(|| 1).await.unwrap();
            let called = tines::spawn_blocking(|| 1).await.unwrap();
            let waited_for = tines::block_on(tines::spawn(async { 1 })).unwrap();
            join_kind.tree(100, &|| {}).await + computed + called + waited_for
        };
        assert_eq!(wait_all((0..4).map(|_| pool.spawn(task()))), [103; 4]);
    });
}

#[test]
fn without_any_worker_handles_name_the_cause_and_joins_run_on_the_caller() {
    watchdog(|| {
        let (threads, allowed) = (Threads::new(), Flag::new());
        let refuses = with!(allowed => move |number| number > 0 && !allowed.is_set());
        let pool = threads.refuse(builder(2), refuses).build().unwrap();
        for join_kind in JoinKind::BOTH {
            assert_eq!(pool.block_on(join_kind.tree(100, &|| {})), 100);
        }
        for handle in [pool.spawn(async {}), pool.spawn_blocking(|| {}), pool.spawn_compute(|| {})]
        {
            let error = wait(handle).unwrap_err();
            assert!(!error.is_panic() && error.to_string().contains(Threads::REFUSAL), "{error}");
        }
        allowed.set();
        // The monitor may still be failing queued tasks, and take the next one with them.
        wait_until(|| wait(pool.spawn(async {})).is_ok());
        assert_counts_are_true(&pool, &threads);
    });
}

#[test]
fn a_spawner_that_blocks_costs_no_slot() {
    run_cases([2, 8], |n| {
        let settings = builder(n)
            .max_spares(0)
            .thread_spawner(|thread, body| tines::block_on_managed(|| thread.spawn(body)));
        let pool = settings.build().unwrap();
        for _ in 0..3 {
            spawn_and_wait(&pool, async move {
                let meeting = SpinBarrier::new(n);
                sync_tree(n as u64, &|| meeting.wait())
            });
        }
    });
}

#[test]
fn blocking_producers_leave_a_thread_for_their_consumer_when_threads_are_refused() {
    watchdog(|| {
        let threads = Threads::new();
        let pool = threads.refuse(builder(2), |number| number >= 64).build().unwrap();
        let (sender, receiver) = async_channel::bounded(1);
        for index in 0..200 {
            pool.spawn_blocking(with!(sender => move || sender.send_blocking(index).unwrap()));
        }
        drop(sender);
        wait_until(|| threads.refused.get() > 0);
        let mut received: Vec<_> = spawn_and_wait(&pool, futures::StreamExt::collect(receiver));
        received.sort_unstable();
        assert_eq!(received, Vec::from_iter(0..200));
    });
}

/// The last worker looks for work while the monitor's retry is inside the spawner.
#[test]
fn thread_that_is_still_starting_is_not_left_for_async_tasks() {
    const WORKER_COUNT: usize = 4;
    watchdog(|| {
        let (threads, call_count) = (Threads::new(), Counter::new());
        let [is_last_worker_busy, is_retrying, may_refuse] = [(); 3].map(|()| Flag::new());
        let refuses = with!(is_last_worker_busy, is_retrying, may_refuse => move |number| {
            let is_monitor = std::thread::current().name().is_some_and(|n| n.ends_with("monitor"));
            if number > WORKER_COUNT && is_monitor && is_last_worker_busy.is_set() {
                is_retrying.set();
                may_refuse.sleep();
            }
            number > WORKER_COUNT
        });
        let pool = threads.refuse(builder(2), refuses).build().unwrap();
        let (sender, receiver) = async_channel::bounded(1);
        sender.send_blocking(()).unwrap();
        let spawn_producer = || {
            pool.spawn_blocking(with!(sender, call_count => move || {
                call_count.increment();
                sender.send_blocking(()).unwrap();
            }))
        };
        for expected_count in 1..WORKER_COUNT {
            spawn_producer();
            wait_until(|| call_count.get() == expected_count);
        }
        spawn_producer();
        wait_until(|| threads.refused.get() > 0);
        let last_task = with!(is_retrying => async move {
            is_last_worker_busy.set();
            is_retrying.sleep();
        });
        spawn_and_wait(&pool, last_task);
        std::thread::sleep(NEGATIVE_CHECK_DELAY);
        let started_count = call_count.get();
        may_refuse.set();
        assert_eq!(started_count, WORKER_COUNT - 1);
        drop(sender);
        assert_eq!(spawn_and_wait(&pool, futures::StreamExt::count(receiver)), WORKER_COUNT + 1);
    });
}

#[test]
fn spare_that_blocking_calls_leave_for_async_tasks_does_not_retire() {
    const PRODUCER_COUNT: usize = 3;
    watchdog(|| {
        let (threads, is_refusing) = (Threads::new(), Flag::new());
        let refuses = with!(is_refusing => move |_| is_refusing.is_set());
        let settings = builder(1).keep_alive(Duration::ZERO);
        let pool = threads.refuse(settings, refuses).build().unwrap();
        let (sender, receiver) = async_channel::bounded(1);
        sender.send_blocking(()).unwrap();
        for _ in 0..PRODUCER_COUNT {
            pool.spawn_blocking(with!(sender => move || sender.send_blocking(()).unwrap()));
        }
        drop(sender);
        wait_until(|| pool.metrics().blocked == PRODUCER_COUNT);
        std::thread::sleep(NEGATIVE_CHECK_DELAY);
        is_refusing.set();
        assert_eq!(spawn_and_wait(&pool, futures::StreamExt::count(receiver)), PRODUCER_COUNT + 1);
        wait_until(|| pool.metrics().threads == 1);
    });
}

#[test]
fn blocking_call_starts_one_spare_although_the_spawner_outlasts_keep_alive() {
    watchdog(|| {
        let request_count = Counter::new();
        let spawner = with!(request_count => move |thread: std::thread::Builder, body| {
            request_count.increment();
            thread.spawn(body).inspect(|_| std::thread::sleep(NEGATIVE_CHECK_DELAY))
        });
        let pool = builder(1).keep_alive(Duration::ZERO).thread_spawner(spawner).build().unwrap();
        let count_in_call = wait(pool.spawn_blocking(move || request_count.get())).unwrap();
        // The monitor, the worker and the spare.
        assert_eq!(count_in_call, 3);
    });
}

#[test]
fn pool_terminates_although_its_spawner_loses_the_monitor() {
    run_cases(["before build returns", "after build returns"], |timing| {
        let (request_count, is_built) = (Counter::new(), Flag::new());
        let settings = builder(2).thread_spawner(with!(is_built => move |thread, body| {
            match (request_count.increment(), timing) {
                (1, "before build returns") => thread.spawn(|| ()),
                (1, _) => thread.spawn(with!(is_built => move || {
                    is_built.sleep();
                    drop(body);
                })),
                _ => thread.spawn(body),
            }
        }));
        let pool = settings.build().unwrap();
        is_built.set();
        assert_eq!(spawn_and_wait(&pool, async { 1 }), 1);
        pool.shutdown(TEST_TIMEOUT).unwrap();
    });
}

#[test]
fn worker_whose_wrapper_panics_before_body_is_replaced() {
    run_cases(PARALLELISMS, |parallelism| {
        let request_count = Counter::new();
        let settings = builder(parallelism).thread_spawner(move |thread, body| {
            // The first request is for the monitor.
            let is_first_worker = request_count.increment() == 2;
            thread.spawn(move || if is_first_worker { panic_with_label("wrapper") } else { body() })
        });
        assert_eq!(spawn_and_wait(&settings.build().unwrap(), async { 1 }), 1);
    });
}
