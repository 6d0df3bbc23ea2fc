//! `async_scope` and `try_async_scope`.

use std::future::pending;
use std::pin::Pin;
use std::sync::{Mutex, mpsc};

use futures::FutureExt;
use futures::future::join_all;
use tines::{
    AsyncScope, Priority, async_scope, block_on, block_on_managed, is_cancelled, try_async_scope,
    yield_now,
};

use crate::common::*;

#[test]
fn children_borrow_mutably_and_finish_without_their_handles() {
    each_pool(|pool| {
        let mut numbers = vec![0; 1000];
        let slots = numbers.iter_mut();
        pool.block_on(async_scope(async move |scope| {
            for (index, slot) in slots.enumerate() {
                drop(scope.spawn(async move {
                    if index % 2 == 0 {
                        yield_now().await;
                    }
                    *slot = index;
                }));
            }
        }));
        assert!(numbers.into_iter().eq(0..1000));
    });
}

#[test]
fn handles_give_outputs_of_futures_and_closures() {
    each_pool(|pool| {
        let words = ["one", "pool"].map(String::from);
        let outputs = pool.block_on(async_scope(async |scope| {
            let handles: Vec<_> = (0..100).map(|n| scope.spawn(async move { n })).collect();
            let word = scope.spawn(async || words[1].as_str());
            (join_all(handles).await, word.await)
        }));
        assert_eq!(outputs, ((0..100).collect(), "pool"));
    });
}

#[test]
fn children_run_in_parallel_with_the_body() {
    run_cases([2, 8], |parallelism| {
        let barrier = SpinBarrier::new(parallelism);
        pool_without_spares(parallelism).block_on(async_scope(async |scope| {
            (1..parallelism).for_each(|_| drop(scope.spawn(async { barrier.wait() })));
            barrier.wait();
        }));
    });
}

#[test]
fn blocked_children_do_not_delay_later_spawns() {
    each_pool(|pool| {
        let release = Flag::new();
        pool.block_on(async_scope(async |scope| {
            (0..20).for_each(|_| drop(scope.spawn(async { release.block() })));
            drop(scope.spawn(async { release.set() }));
            release.block();
        }));
    });
}

#[test]
fn children_spawn_more_children() {
    fn visit<'env>(scope: &AsyncScope<'env>, depth: u32, node_count: &'env Counter) {
        node_count.increment();
        for _ in (0..2).filter(|_| depth > 0) {
            let child_scope = scope.clone();
            scope.spawn(async move { visit(&child_scope, depth - 1, node_count) });
        }
    }
    each_pool(|pool| {
        let node_count = Counter::new();
        pool.block_on(async_scope(async |scope| visit(&scope, 10, &node_count)));
        assert_eq!(node_count.get(), 2047);
    });
}

#[test]
fn spawn_from_another_thread_wakes_suspended_scope() {
    each_pool(|pool| {
        let has_run = Flag::new();
        let task = with!(has_run => async_scope(async move |scope| {
            let child = with!(has_run => async move { has_run.set() });
            let spawner = std::thread::spawn(move || drop(scope.spawn(child)));
            has_run.suspend().await;
            spawner
        }));
        spawn_and_wait(&pool, task).join().unwrap();
    });
}

#[test]
fn finished_children_and_unclaimed_outputs_are_dropped_before_scope_ends() {
    each_pool(|pool| {
        let (live, may_finish) = (Gauge::new(), Flag::new());
        pool.block_on(async_scope(async |scope| {
            for _ in 0..100 {
                let (capture, output) = (live.enter(), live.enter());
                drop(scope.spawn(may_finish.suspend().map(move |()| (capture, output).1)));
            }
            may_finish.set();
            block_on_managed(|| wait_until(|| live.now() == 0));
        }));
    });
}

#[test]
fn error_of_body_cancels_children_and_waits_for_them() {
    each_pool(|pool| {
        let (live, is_blocked) = (Gauge::new(), Flag::new());
        let (sender, receiver) = mpsc::channel::<()>();
        let mut scope = try_async_scope(async |scope| {
            let (suspended, blocked) = (live.enter(), live.enter());
            scope.spawn(pending::<()>().map(move |()| drop((suspended, sender))));
            scope.spawn(async {
                let (_blocked, receiver) = (blocked, receiver);
                is_blocked.set();
                block_on_managed(move || receiver.recv()).unwrap_err();
                assert!(is_cancelled());
            });
            is_blocked.suspend().await;
            Err::<(), _>("body")
        });
        assert_eq!(pool.block_on(&mut scope), Err("body"));
        assert_eq!(live.now(), 0);
    });
}

#[test]
fn only_error_of_try_scope_body_cancels_children() {
    each_pool(|pool| {
        let (body_ended, finished_count) = (Counter::new(), Counter::new());
        let run_child = async |body_count| {
            block_on_managed(|| wait_until(|| body_ended.get() == body_count));
            yield_now().await;
            finished_count.increment();
            Err::<(), _>("child")
        };
        let ok = pool.block_on(try_async_scope(async |scope| {
            scope.spawn(run_child(1));
            Ok::<_, ()>(body_ended.increment())
        }));
        let error = pool.block_on(async_scope(async |scope| {
            scope.spawn(run_child(2));
            Err::<(), _>(body_ended.increment())
        }));
        assert_eq!((ok, error, finished_count.get()), (Ok(1), Err(2), 2));
    });
}

#[test]
fn panic_of_child_cancels_others_and_resumes_from_scope() {
    run_cases(pairs(PARALLELISMS, [false, true]), |(parallelism, suspends_first)| {
        let (live, is_blocked) = (Gauge::new(), Flag::new());
        let scope = async_scope(async |scope| {
            let suspended = live.enter();
            scope.spawn(pending::<()>().map(move |()| drop(suspended)));
            scope.spawn(async {
                let _blocked = live.enter();
                is_blocked.set();
                block_on_managed(|| wait_until(is_cancelled));
            });
            let failing = scope.spawn(async {
                if suspends_first {
                    yield_now().await;
                }
                is_blocked.block();
                panic_with_label("child");
            });
            failing.await;
            panic_with_label("the body was resumed");
        });
        assert_eq!(label_of(panic_of(|| build_pool(parallelism).block_on(scope))), "child");
        assert_eq!(live.now(), 0);
    });
}

#[test]
fn spawn_after_end_drops_its_child() {
    each_pool(|pool| {
        let (drop_count, run_count) = (Counter::new(), Counter::new());
        let (scope, finished) = pool.block_on(async_scope(async |scope| {
            let handle = scope.spawn(async { 7 });
            (scope, handle)
        }));
        let late_handles = [(); 2].map(|()| {
            let guard = drop_count.on_drop();
            scope.spawn(async { (run_count.increment(), guard).0 })
        });
        assert_eq!((drop_count.get(), run_count.get(), wait(finished)), (2, 0, 7));
        for handle in late_handles {
            assert!(handle.is_finished());
            let payload = panic_of(|| wait(handle));
            assert!(payload.downcast_ref::<&str>().unwrap().contains("dropped unfinished"));
        }
    });
}

#[test]
fn dropping_scope_drops_queued_and_suspended_children() {
    each_pool(|pool| {
        let live = Gauge::new();
        let create_child = || {
            let guard = live.enter();
            pending::<()>().map(move |()| drop(guard))
        };
        let (sender, receiver) = mpsc::channel();
        let mut future = async_scope(async move |scope| {
            scope.spawn(create_child());
            sender.send(scope).unwrap();
        });
        assert!(pool.install(|| poll_once(Pin::new(&mut future))).is_pending());
        let scope = receiver.recv().unwrap();
        scope.spawn(create_child());
        assert_eq!(live.now(), 2);
        drop(future);
        assert_eq!(live.now(), 0);
    });
}

#[test]
fn leaked_scope_never_runs_its_children_again() {
    each_pool(|pool| {
        let (may_run, run_count) = (Flag::new(), Counter::new());
        let create_child = with!(may_run, run_count => move || may_run.suspend().map(with!(run_count => move |()| run_count.increment())));
        let (sender, receiver) = mpsc::channel();
        let mut future = async_scope(with!(create_child => async move |scope| {
            scope.spawn(create_child());
            sender.send(scope).unwrap();
        }));
        assert!(pool.install(|| poll_once(Pin::new(&mut future))).is_pending());
        // Kept reachable, so that a leak checker does not report it.
        static LEAKED: Mutex<Vec<usize>> = Mutex::new(Vec::new());
        LEAKED.lock().unwrap().push(Box::into_raw(Box::new(future)).addr());
        may_run.set();
        receiver.recv().unwrap().spawn(create_child());
        std::thread::sleep(NEGATIVE_CHECK_DELAY);
        assert_eq!(run_count.get(), 0);
    });
}

#[test]
fn child_may_block_on_handle_of_sibling() {
    each_pool(|pool| {
        let output = pool.block_on(async_scope(async |scope| {
            let first = scope.spawn(yield_now().map(|()| 7));
            scope.spawn(async { block_on(first) + 1 }).await
        }));
        assert_eq!(output, 8);
    });
}

#[test]
fn children_on_other_threads_see_task_locals() {
    tines::task_local! {
        static REQUEST_ID: u32;
    }
    watchdog(|| {
        let scope = async_scope(async |scope| {
            let has_started = Flag::new();
            let child = scope.spawn(with!(has_started => async move {
                has_started.set();
                REQUEST_ID.get()
            }));
            has_started.spin();
            child.await
        });
        let pool = build_pool(2);
        let task = pool.task().priority(Priority::Low).spawn(REQUEST_ID.scope(7, scope));
        assert_eq!(wait(task).unwrap(), 7);
    });
}

#[test]
fn yielding_children_do_not_starve_other_tasks() {
    watchdog(|| {
        let (pool, other_ran) = (pool_without_spares(1), Flag::new());
        spawn_and_wait(
            &pool,
            async_scope(async move |scope| {
                drop(tines::spawn(with!(other_ran => async move { other_ran.set() })));
                scope.spawn(async move {
                    while !other_ran.is_set() {
                        yield_now().await;
                    }
                });
            }),
        );
    });
}
