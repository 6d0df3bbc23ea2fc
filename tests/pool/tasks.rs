//! Spawning, and what a handle tells and does.

use std::error::Error;
use std::future::pending;
use std::thread;
use std::time::Duration;

use async_io::Timer;
use futures::future::{Either, select};
use tines::{Handle, JoinError, JoinHandle, Pool, spawn, spawn_blocking, spawn_compute, yield_now};

use crate::common::*;

#[test]
fn public_types_have_the_promised_traits() {
    fn shared<T: Send + Sync + 'static>() {}
    fn error<T: Error + Send + Sync + 'static>() {}
    fn movable<T: Future + Unpin + Send>() {}
    fn cloned<T: Clone>() {}
    shared::<Pool>();
    shared::<Handle>();
    cloned::<Handle>();
    error::<JoinError>();
    error::<tines::BuildError>();
    error::<tines::ShutdownError>();
    movable::<JoinHandle<std::marker::PhantomPinned>>();
    each_pool(|pool| assert!(wait(pool.spawn(yield_now())).is_ok()));
}

#[test]
fn every_task_delivers_its_own_output() {
    each_pool(|pool| {
        let outputs = wait_all((0..1000).map(|index| {
            pool.spawn(async move {
                yield_now().await;
                spawn(async move { index * 2 }).await.unwrap()
            })
        }));
        assert!(outputs.into_iter().eq((0..2000).step_by(2)));
    });
}

#[test]
fn every_kind_of_task_runs_on_the_pool_that_spawned_it() {
    run_cases(PARALLELISMS, |n| {
        let pool = builder(n).thread_name("home").build().unwrap();
        let names = spawn_and_wait(&pool, async {
            [
                spawn(async { thread_name() }),
                spawn_blocking(thread_name),
                spawn_compute(thread_name),
            ]
        });
        for name in wait_all(names) {
            assert!(name.starts_with("home-"), "{name}");
        }
    });
}

#[test]
fn tokio_can_await_a_handle() {
    each_pool(|pool| {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let go = Flag::new();
        let handle = pool.spawn(go.suspend());
        let (output, ()) = runtime.block_on(async { tokio::join!(handle, async { go.set() }) });
        assert!(output.is_ok());
    });
}

#[test]
fn dropping_a_handle_detaches_the_task() {
    each_pool(|pool| {
        let (go, outputs_dropped) = (Flag::new(), Counter::new());
        drop(pool.spawn(with!(go, outputs_dropped => async move {
            go.suspend().await;
            outputs_dropped.on_drop()
        })));
        go.set();
        wait_until(|| outputs_dropped.get() == 1);
    });
}

#[test]
fn a_finished_task_says_so_and_ignores_an_abort() {
    each_pool(|pool| {
        let go = Flag::new();
        let handle = pool.spawn(go.suspend());
        assert!(!handle.is_finished());
        go.set();
        wait_until(|| handle.is_finished());
        handle.abort();
        assert!(wait(handle).is_ok());
    });
}

#[test]
fn a_task_aborted_before_its_start_never_runs() {
    run_cases(PARALLELISMS, |n| {
        let pool = pool_without_spares(n);
        let release = occupy_workers(&pool, n);
        let ran = Counter::new();
        let handles = [
            pool.spawn(with!(ran => async move { ran.increment() })),
            pool.spawn_blocking(with!(ran => move || ran.increment())),
            pool.spawn_compute(with!(ran => move || ran.increment())),
        ];
        handles.iter().for_each(JoinHandle::abort);
        release.set();
        for handle in handles {
            assert!(wait(handle).unwrap_err().is_cancelled());
        }
        assert_eq!(ran.get(), 0);
    });
}

/// Spawns a task that has begun to wait for ever, and counts its drop.
fn suspended_task(pool: &Handle, dropped: &Counter) -> JoinHandle<()> {
    let (started, guard) = (Flag::new(), dropped.on_drop());
    let handle = pool.spawn(with!(started => async move {
        let _guard = guard;
        started.set();
        pending().await
    }));
    started.sleep();
    handle
}

#[test]
fn an_abort_drops_a_suspended_future_before_the_handle_resolves() {
    each_pool(|pool| {
        let dropped = Counter::new();
        for round in 1..=200 {
            let handle = suspended_task(&pool, &dropped);
            handle.abort();
            handle.abort();
            let error = wait(handle).unwrap_err();
            assert!(error.is_cancelled() && !error.is_panic());
            assert_eq!(dropped.get(), round);
        }
    });
}

#[test]
fn abort_on_drop_cancels_only_when_dropped() {
    each_pool(|pool| {
        assert_eq!(wait(pool.spawn(async { 7 }).abort_on_drop()).unwrap(), 7);
        let dropped = Counter::new();
        drop(suspended_task(&pool, &dropped).abort_on_drop());
        wait_until(|| dropped.get() == 1);
    });
}

#[test]
fn a_panic_reaches_the_handle_and_costs_no_worker() {
    run_cases(PARALLELISMS, |n| {
        let pool = pool_without_spares(n);
        for _ in 0..4 * n {
            for handle in [
                pool.spawn(async { panic_with_label("task") }),
                pool.spawn_blocking(|| panic_with_label("task")),
                pool.spawn_compute(|| panic_with_label("task")),
            ] {
                let error = wait(handle).unwrap_err();
                assert!(error.is_panic() && !error.is_cancelled());
                assert_eq!(label_of(error.into_panic()), "task");
            }
        }
        occupy_workers(&pool, n).set();
    });
}

#[test]
fn a_join_error_says_what_happened() {
    run_cases([1], |n| {
        let orphan = build_pool(n).spawn(pending::<()>());
        let error = wait(orphan).unwrap_err();
        assert!(error.to_string().contains("cancel"), "{error}");
        let pool = build_pool(n);
        let error = wait(pool.spawn_compute(|| panic!("out of cheese"))).unwrap_err();
        assert!(error.to_string().contains("out of cheese"), "{error}");
    });
}

#[test]
fn a_timeout_round_a_handle_fires_while_the_task_is_inside_one_poll() {
    each_pool(|pool| {
        spawn_and_wait(&pool, async {
            let timed_out = Flag::new();
            let long = spawn(with!(timed_out => async move { timed_out.spin() }));
            let Either::Right((_, long)) =
                select(long, Timer::after(Duration::from_millis(5))).await
            else {
                panic!("the task ended before the timeout");
            };
            timed_out.set();
            long.await.unwrap();
        });
    });
}

#[test]
fn a_stale_waker_is_harmless_after_its_task_and_pool_are_gone() {
    each_pool(|pool| {
        let polls = Counter::new();
        let task = std::future::poll_fn(with!(polls => move |context| {
            polls.increment();
            std::task::Poll::Ready(context.waker().clone())
        }));
        let waker = spawn_and_wait(&pool, task);
        waker.wake_by_ref();
        drop(pool);
        thread::spawn(|| waker.wake()).join().unwrap();
        assert_eq!(polls.get(), 1);
    });
}
