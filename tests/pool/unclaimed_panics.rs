//! A panic that nobody awaits is reported, wherever it comes from, and the pool goes on.

use std::future::{pending, poll_fn};
use std::panic::resume_unwind;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake};

use tines::{JoinHandle, Pool};

use crate::common::*;

/// A pool, and the labels of the panics that reach its handler.
pub fn pool_with_panic_log(n: usize) -> (Pool, Log<&'static str>) {
    let reported = Log::new();
    let handler = with!(reported => move |payload| reported.push(label_of(payload)));
    (builder(n).panic_handler(handler).build().unwrap(), reported)
}

/// Runs `scenario`, and checks that it reports exactly `expected` and costs no thread.
fn assert_reports(expected: &'static [&str], scenario: fn(&Pool)) {
    run_cases(PARALLELISMS, move |n| {
        let (pool, reported) = pool_with_panic_log(n);
        scenario(&pool);
        wait_until(|| reported.entries().len() >= expected.len());
        occupy_workers(&pool, n).set();
        pool.shutdown(TEST_TIMEOUT).unwrap();
        assert_eq!(reported.entries(), expected);
    });
}

fn panic_on_drop(label: &'static str) -> impl Send {
    OnDrop::new(move || panic_with_label(label))
}

fn drop_when_finished<T>(task: JoinHandle<T>) {
    wait_until(|| task.is_finished());
}

#[test]
fn an_awaited_panic_is_not_reported() {
    assert_reports(&[], |pool| {
        assert!(wait(pool.spawn(async { panic_with_label("awaited") })).is_err())
    });
}

#[test]
fn the_panic_of_a_detached_task_is_reported() {
    assert_reports(&["detached"; 3], |pool| {
        let go = Flag::new();
        let fail = with!(go => move || {
            go.block();
            panic_with_label("detached");
        });
        drop(pool.spawn_blocking(fail.clone()));
        drop(pool.spawn_compute(fail.clone()));
        drop(pool.spawn(async move { fail() }));
        go.set();
    });
}

#[test]
fn a_panic_is_reported_when_its_handle_is_dropped_unread() {
    assert_reports(&["unread"], |pool| {
        drop_when_finished(pool.spawn(async { panic_with_label("unread") }))
    });
}

#[test]
fn a_panic_in_the_destructor_of_an_unclaimed_output_is_reported() {
    assert_reports(&["output"], |pool| {
        let go = Flag::new();
        drop(pool.spawn(with!(go => async move {
            go.suspend().await;
            panic_on_drop("output")
        })));
        go.set();
    });
    assert_reports(&["output"], |pool| {
        drop_when_finished(pool.spawn(async { panic_on_drop("output") }))
    });
}

#[test]
fn a_panic_in_the_destructor_of_an_aborted_future_is_reported() {
    assert_reports(&["future"], |pool| {
        let guard = panic_on_drop("future");
        let task = pool.spawn(async move { (pending::<()>().await, drop(guard)) });
        drop(task.abort_on_drop());
    });
}

#[test]
fn a_panic_in_the_destructor_of_a_finished_future_is_seen_once() {
    run_cases(PARALLELISMS, |n| {
        let ((pool, seen), guard) = (pool_with_panic_log(n), panic_on_drop("future"));
        let task = pool.spawn(poll_fn(move |_| {
            let _guard = &guard;
            Poll::Ready(())
        }));
        if let Err(error) = wait(task) {
            seen.push(label_of(error.into_panic()));
        }
        drop(pool);
        assert_eq!(seen.entries(), ["future"]);
    });
}

#[test]
fn panics_in_destructors_do_not_stop_the_drop_of_a_pool() {
    run_cases(PARALLELISMS, |n| {
        let (pool, reported) = pool_with_panic_log(n);
        let handle = pool.handle();
        let spawn_bomb = || {
            let guard = panic_on_drop("future");
            drop(handle.spawn(async move { (pending::<()>().await, drop(guard)) }));
        };
        (0..10).for_each(|_| spawn_bomb());
        drop(pool);
        spawn_bomb();
        assert_eq!(reported.entries(), ["future"; 11]);
    });
}

#[test]
fn a_worker_survives_a_handler_that_panics() {
    // The handler's own panics go to standard error.
    run_isolated_cases(PARALLELISMS, |n| {
        let calls = Counter::new();
        let handler = with!(calls => move |_| {
            calls.increment();
            panic_with_label("handler");
        });
        let pool = builder(n).max_spares(0).panic_handler(handler).build().unwrap();
        (0..2 * n).for_each(|_| drop(pool.spawn(async { panic_with_label("task") })));
        wait_until(|| calls.get() >= 2 * n);
        occupy_workers(&pool, n).set();
    });
}

#[test]
fn by_default_unclaimed_panics_are_printed_and_the_process_goes_on() {
    // `resume_unwind` skips the panic hook, so only the pool can have printed these.
    let printed = in_own_process_with(&[&[]], |_| {
        let pool = pool_without_spares(1);
        drop(pool.spawn_compute(|| resume_unwind(Box::new("nobody waits for this"))));
        let payload = OnDrop::new(|| resume_unwind(Box::new("the payload's destructor")));
        drop(pool.spawn_compute(|| resume_unwind(Box::new(payload))));
        wait(pool.quiescent());
        assert_eq!(spawn_and_wait(&pool, async { 7 }), 7);
    });
    for stderr in printed {
        assert!(stderr.contains("nobody waits for this"), "{stderr}");
        assert!(stderr.contains("the payload's destructor"), "{stderr}");
    }
}

#[test]
fn a_panic_in_the_destructor_of_a_panicking_childs_sibling_is_reported() {
    assert_reports(&["sibling"], |pool| {
        let started = Flag::new();
        let sibling = async {
            let _guard = panic_on_drop("sibling");
            started.set();
            pending::<()>().await;
        };
        let panicker = async {
            started.suspend().await;
            panic_with_label("child");
        };
        let both = tines::join(sibling, panicker);
        assert_eq!(label_of(panic_of(|| pool.block_on(both))), "child");
    });
}

#[test]
fn panics_in_the_destructors_of_both_children_of_a_cancelled_join_are_reported() {
    assert_reports(&["child"; 2], |pool| {
        let started = Counter::new();
        let child = || {
            with!(started => async move {
                let _guard = panic_on_drop("child");
                started.increment();
                pending::<()>().await;
            })
        };
        let task = pool.spawn(tines::join(child(), child())).abort_on_drop();
        wait_until(|| started.get() == 2);
        drop(task);
    });
}

#[test]
fn a_panic_in_a_waker_of_quiescent_is_reported() {
    struct Broken;
    impl Wake for Broken {
        fn wake(self: Arc<Self>) {
            panic_with_label("waker");
        }
    }
    assert_reports(&["waker"], |pool| {
        let release = occupy_workers(pool, 1);
        let (mut broken, mut sound) = (pin!(pool.quiescent()), pin!(pool.quiescent()));
        let waker = Arc::new(Broken).into();
        assert!(broken.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
        wait(async { futures::join!(sound.as_mut(), async { release.set() }) });
    });
}
