//! `run_blocking` borrows, and waits for a spare as a suspended future.

use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::thread;
use std::time::Duration;

use async_io::Timer;
use tines::{Handle, JoinHandle, run_blocking};

use crate::common::*;

/// Spawns a task that awaits `run_blocking(call)`, and returns once that future has suspended.
fn spawn_waiter(pool: &Handle, call: impl FnOnce() + Send + 'static) -> JoinHandle<()> {
    let is_suspended = Flag::new();
    let task = pool.spawn(with!(is_suspended => async move {
        let mut future = pin!(run_blocking(call));
        poll_fn(|context| {
            let poll = future.as_mut().poll(context);
            if poll.is_pending() {
                is_suspended.set();
            }
            poll
        })
        .await;
    }));
    wait_until(|| is_suspended.is_set());
    task
}

/// Spawns `task_count` tasks whose calls enter `running` and block until `release` is set.
fn spawn_calls(
    pool: &Handle,
    task_count: usize,
    running: &Gauge,
    release: &Flag,
) -> Vec<JoinHandle<()>> {
    let call = with!(running, release => move || {
        let _running = running.enter();
        release.sleep();
    });
    (0..task_count).map(|_| pool.spawn(run_blocking(call.clone()))).collect()
}

/// Returns a pool with one spare, and the flag that ends the call which occupies that spare.
fn build_saturated_pool(parallelism: usize) -> (tines::Pool, Flag) {
    let pool = builder(parallelism).max_spares(1).build().unwrap();
    let (running, release) = (Gauge::new(), Flag::new());
    spawn_calls(&pool, 1, &running, &release);
    wait_until(|| running.now() == 1);
    (pool, release)
}

#[test]
fn call_borrows_from_its_task_and_counts_as_blocked() {
    each_pool(|pool| {
        let values = spawn_and_wait(&pool, async {
            let mut values = vec![7];
            let blocked_count = run_blocking(|| {
                values.push(8);
                Handle::current().metrics().blocked
            });
            assert_eq!(blocked_count.await, 1);
            values
        });
        assert_eq!(values, [7, 8]);
    });
}

#[test]
fn call_runs_on_the_polling_thread_and_need_not_be_send() {
    each_pool(|pool| {
        let caller = Rc::new(thread::current().id());
        assert!(pool.block_on(run_blocking(|| *caller == thread::current().id())));
    });
}

#[test]
fn call_runs_under_a_foreign_executor() {
    in_own_process(|| assert_eq!(wait(run_blocking(|| 7)), 7));
}

#[test]
fn call_runs_on_a_pool_of_one_without_spares() {
    watchdog(|| {
        let pool = pool_without_spares(1);
        let outputs = wait_all((0..10).map(|index| pool.spawn(run_blocking(move || index))));
        assert_eq!(outputs, Vec::from_iter(0..10));
    });
}

#[test]
fn future_that_is_never_polled_drops_its_closure_without_calling_it() {
    each_pool(|pool| {
        let (call_count, drop_count) = (Counter::new(), Counter::new());
        let guard = drop_count.on_drop();
        pool.install(|| drop(run_blocking(|| (call_count.increment(), drop(guard)))));
        assert_eq!((call_count.get(), drop_count.get()), (0, 1));
    });
}

#[test]
fn at_most_max_spares_calls_run_and_other_tasks_are_answered() {
    run_cases([(1, 1), (1, 4), (2, 0), (2, 4), (8, 0), (8, 4)], |(parallelism, max_spares)| {
        let pool = builder(parallelism).max_spares(max_spares).build().unwrap();
        let (running, release) = (Gauge::new(), Flag::new());
        let tasks = spawn_calls(&pool, 30, &running, &release);
        wait_until(|| running.now() >= max_spares.max(1));
        thread::sleep(NEGATIVE_CHECK_DELAY);
        spawn_and_wait(&pool, async move { release.set() });
        wait_all(tasks);
        assert_eq!(running.peak(), max_spares.max(1));
    });
}

#[test]
fn queued_calls_hold_no_thread_and_delay_no_task() {
    watchdog(|| {
        let (threads, running, release) = (Threads::new(), Gauge::new(), Flag::new());
        let pool = threads.watch(builder(2)).build().unwrap();
        let tasks = spawn_calls(&pool, 3000, &running, &release);
        wait_until(|| running.now() >= 256);
        assert_eq!(spawn_and_wait(&pool, async { 7 }), 7);
        release.set();
        wait_all(tasks);
        assert_eq!(running.peak(), 256);
        assert!(threads.get_peak_worker_count() <= 2 + 256, "{threads:?}");
    });
}

#[test]
fn call_does_not_take_the_last_running_worker() {
    run_cases([1, 2], |parallelism| {
        let (pool, release) = (builder(parallelism).max_spares(2).build().unwrap(), Flag::new());
        let _release = OnDrop::new(|| release.set());
        // Managed calls take every thread but one.
        for _ in 0..parallelism + 1 {
            pool.spawn(with!(release => async move { release.block() }));
        }
        wait_until(|| pool.metrics().blocked == parallelism + 1);
        let waiter = spawn_waiter(&pool, with!(release => move || release.sleep()));
        spawn_and_wait(&pool, with!(release => async move { release.set() }));
        wait(waiter).unwrap();
    });
}

#[test]
fn waiting_calls_start_in_order() {
    run_cases(PARALLELISMS, |parallelism| {
        let ((pool, release), order) = (build_saturated_pool(parallelism), Log::new());
        let spawn_call = |index| spawn_waiter(&pool, with!(order => move || order.push(index)));
        let tasks: Vec<_> = (0..50).map(spawn_call).collect();
        release.set();
        wait_all(tasks);
        assert_eq!(order.entries(), Vec::from_iter(0..50));
    });
}

#[test]
fn aborted_waiter_and_panicking_call_release_their_capacity() {
    run_cases(PARALLELISMS, |parallelism| {
        let ((pool, release), calls) = (build_saturated_pool(parallelism), Log::new());
        let aborted = spawn_waiter(&pool, with!(calls => move || calls.push("aborted")));
        let panicking = spawn_waiter(&pool, || panic_with_label("call"));
        let last = spawn_waiter(&pool, with!(calls => move || calls.push("last")));
        aborted.abort();
        assert!(wait(aborted).unwrap_err().is_cancelled());
        release.set();
        assert_eq!(label_of(wait(panicking).unwrap_err().into_panic()), "call");
        wait(last).unwrap();
        assert_eq!(calls.entries(), ["last"]);
    });
}

#[test]
fn waiter_that_is_dropped_after_its_wake_passes_its_turn_on() {
    run_cases(PARALLELISMS, |parallelism| {
        let ((pool, release), is_woken) = (build_saturated_pool(parallelism), Flag::new());
        let waker = with!(is_woken => std::task::Waker::from(std::sync::Arc::new(is_woken)));
        let mut first = Box::pin(run_blocking(|| {}));
        let poll =
            pool.install(|| first.as_mut().poll(&mut std::task::Context::from_waker(&waker)));
        assert!(poll.is_pending());
        let second = spawn_waiter(&pool, || {});
        release.set();
        is_woken.sleep();
        drop(first);
        wait(second).unwrap();
    });
}

#[test]
fn tasks_that_hold_blocking_connections_across_timers_finish_on_16_spares() {
    watchdog(|| {
        let connections = ConnectionPool::new(10);
        let pool = builder(2).max_spares(16).build().unwrap();
        let run_query = || {
            with!(connections => async move {
                let _connection = run_blocking(|| connections.acquire_connection()).await;
                Timer::after(Duration::from_millis(1)).await;
            })
        };
        assert_eq!(wait_all((0..2000).map(|_| pool.spawn(run_query()))).len(), 2000);
    });
}

#[test]
fn monitor_survives_waker_that_panics() {
    struct PanickingWaker;
    impl Wake for PanickingWaker {
        fn wake(self: Arc<Self>) {
            panic_with_label("waker");
        }
    }
    watchdog(|| {
        let (is_reported, is_blocked, release) = (Flag::new(), Flag::new(), Flag::new());
        let handler = with!(is_reported => move |_| is_reported.set());
        let pool = builder(1).max_spares(1).panic_handler(handler).build().unwrap();
        let blocker = pool.spawn(with!(is_blocked, release => async move {
            tines::block_on_managed(|| {
                is_blocked.set();
                release.sleep();
            });
        }));
        is_blocked.sleep();
        // On the last available thread, the call waits on a timer of the monitor.
        spawn_and_wait(&pool, async {
            let waker = Waker::from(Arc::new(PanickingWaker));
            assert!(pin!(run_blocking(|| {})).poll(&mut Context::from_waker(&waker)).is_pending());
        });
        is_reported.sleep();
        release.set();
        wait_all([blocker]);
    });
}

#[test]
fn call_runs_at_the_cap_while_the_only_other_worker_waits_for_it() {
    run_cases(["join", "block_on"], |wait_kind| {
        let output = spawn_and_wait(&pool_without_spares(2), async move {
            let is_started = Flag::new();
            let call = with!(is_started => async move {
                is_started.set();
                // Lets the other worker park.
                compute_for(NEGATIVE_CHECK_DELAY);
                run_blocking(|| 7).await
            });
            if wait_kind == "join" {
                return tines::fork_join(|| is_started.spin(), || tines::block_on(call)).1;
            }
            let task = tines::spawn(call);
            is_started.spin();
            tines::block_on(task).unwrap()
        });
        assert_eq!(output, 7);
    });
}
