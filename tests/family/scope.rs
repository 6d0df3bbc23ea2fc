//! `scope`: borrowing spawns from synchronous code.

use std::future::pending;
use std::sync::{Mutex, mpsc};
use std::task::Poll;
use std::thread;

use futures::channel::oneshot;
use tines::{Scope, is_cancelled, scope, yield_now};

use crate::common::*;

/// Numbers `cells` from `first`, through a seeded mix of nested closures, futures and scopes.
fn number<'scope>(s: &'scope Scope<'scope, '_>, cells: &'scope mut [usize], first: usize) {
    let mut rng = fastrand::Rng::with_seed((first * 31 + cells.len()) as u64);
    let Some((cell, rest)) = cells.split_first_mut() else { return };
    *cell += first;
    let (left, right) = rest.split_at_mut(rng.usize(..=rest.len()));
    for (first, cells) in [(first + 1 + left.len(), right), (first + 1, left)] {
        match rng.u8(..8) {
            0 => s.spawn(move || scope(|inner| number(inner, cells, first))),
            1 => s.spawn_future(async move { number(s, cells, first) }),
            2 => s.spawn_future(async move {
                tines::spawn(yield_now()).await.unwrap();
                yield_now().await;
                number(s, cells, first);
            }),
            _ => s.spawn(move || number(s, cells, first)),
        }
    }
}

#[test]
fn every_nested_spawn_runs_once_before_the_scope_returns() {
    run_cases(pairs(PARALLELISMS, [0, 256]), |(workers, spares)| {
        let pool = builder(workers).max_spares(spares).build().unwrap();
        for len in [0, 1, 2, 10, 100, 2000] {
            let fill = move || {
                let mut cells = vec![0; len];
                scope(|s| number(s, &mut cells, 0));
                cells
            };
            assert!(pool.install(fill).into_iter().eq(0..len));
            assert!(spawn_and_wait(&pool, async move { fill() }).into_iter().eq(0..len));
        }
    });
}

#[test]
fn eight_heavy_spawns_occupy_every_worker() {
    run_cases(pairs([2, 8], [false, true]), |(workers, is_nested)| {
        let task = async move {
            let (meeting, done) = (SpinBarrier::new(workers), Counter::new());
            let heavy = || {
                meeting.wait();
                done.increment();
            };
            scope(|s| match is_nested {
                false => (0..8).for_each(|_| s.spawn(heavy)),
                true => s.spawn(move || {
                    (0..7).for_each(|_| s.spawn(heavy));
                    heavy();
                }),
            });
            done.get()
        };
        assert_eq!(spawn_and_wait(&pool_without_spares(workers), task), 8);
    });
}

#[test]
fn spawns_start_while_the_body_runs() {
    each_pool(|pool| {
        let rounds = Counter::new();
        pool.install(|| {
            scope(|s| {
                for round in 0..100 {
                    let (sender, receiver) = mpsc::channel();
                    match round % 2 {
                        0 => s.spawn(move || sender.send(()).unwrap()),
                        _ => s.spawn_future(async move {
                            yield_now().await;
                            sender.send(()).unwrap();
                        }),
                    }
                    tines::managed_block(&receiver).unwrap();
                    rounds.increment();
                }
            });
        });
        assert_eq!(rounds.get(), 100);
    });
}

#[test]
fn a_waiting_caller_runs_what_is_spawned_later() {
    watchdog(|| {
        let task = async {
            let (taken, caller) = (Flag::new(), Log::new());
            let (taken, caller) = (&taken, &caller);
            scope(|s| {
                s.spawn(move || {
                    taken.set();
                    thread::sleep(NEGATIVE_CHECK_DELAY);
                    s.spawn(|| caller.push(thread_name()));
                    spin_until(|| !caller.entries().is_empty());
                });
                taken.spin();
            });
            caller.entries() == [thread_name()]
        };
        assert!(spawn_and_wait(&pool_without_spares(2), task));
    });
}

#[test]
fn nothing_unrelated_runs_on_a_caller_that_waits_for_closures() {
    static LOCK: Mutex<()> = Mutex::new(());
    watchdog(|| {
        let pool = pool_without_spares(2);
        let task = async {
            let (taken, _held) = (Flag::new(), LOCK.lock().unwrap());
            let mut unrelated = None;
            scope(|s| {
                s.spawn(|| {
                    taken.set();
                    unrelated = Some(tines::spawn(async { drop(LOCK.lock().unwrap()) }));
                    thread::sleep(NEGATIVE_CHECK_DELAY);
                });
                taken.spin();
            });
            unrelated
        };
        assert!(wait(spawn_and_wait(&pool, task).unwrap()).is_ok());
    });
}

#[test]
fn futures_may_wait_for_tasks_and_each_other_on_a_single_thread() {
    watchdog(|| {
        let task = async {
            let ((sender, receiver), mut received) = (oneshot::channel(), None);
            scope(|s| {
                s.spawn_future(async { received = receiver.await.ok() });
                s.spawn_future(async {
                    let task = tines::spawn(async {});
                    while !task.is_finished() {
                        yield_now().await;
                    }
                    sender.send(tines::spawn(async { 7 }).await.unwrap()).unwrap();
                });
            });
            received
        };
        assert_eq!(spawn_and_wait(&pool_without_spares(1), task), Some(7));
    });
}

#[test]
fn other_threads_may_spawn_and_wake_even_after_the_end() {
    each_pool(|pool| {
        let (ran, wakers) = (Counter::new(), Log::new());
        pool.install(|| {
            scope(|s| {
                let keep_waker = std::future::poll_fn(|cx| {
                    wakers.push(cx.waker().clone());
                    Poll::Ready(_ = ran.increment())
                });
                thread::scope(|threads| _ = threads.spawn(|| s.spawn_future(keep_waker)));
            });
        });
        drop(pool);
        wakers.entries().into_iter().for_each(|waker| waker.wake());
        assert_eq!(ran.get(), 1);
    });
}

#[test]
fn a_panic_waits_for_closures_drops_futures_and_reports_the_others() {
    run_cases(pairs(PARALLELISMS, [false, true]), |(workers, body_panics)| {
        let (reported, ran, alive) = (Log::new(), Counter::new(), Gauge::new());
        let handler = {
            let reported = reported.clone();
            move |payload| reported.push(label_of(payload))
        };
        let pool = builder(workers).panic_handler(handler).build().unwrap();
        let call = || {
            scope(|s| {
                let presence = alive.enter();
                s.spawn_future(async {
                    let _presence = presence;
                    pending().await
                });
                s.spawn(|| panic_with_label("spawn"));
                s.spawn_future(async { panic_with_label("spawn") });
                (0..100).for_each(|_| s.spawn(|| _ = ran.increment()));
                body_panics.then(|| panic_with_label("body"))
            })
        };
        let winner = label_of(panic_of(|| pool.install(call)));
        assert_eq!(winner, if body_panics { "body" } else { "spawn" });
        assert_eq!(reported.entries(), vec!["spawn"; 1 + usize::from(body_panics)]);
        assert_eq!((ran.get(), alive.now()), (100, 0));
    });
}

#[test]
fn spawns_see_an_abort_of_their_task_and_still_finish_their_joins() {
    each_pool(|pool| {
        let (started, leaves) = (Flag::new(), Counter::new());
        let task = pool.spawn({
            let (started, leaves) = (started.clone(), leaves.clone());
            async move {
                let work = async || {
                    started.set();
                    spin_until(is_cancelled);
                    async_tree(100, &|| _ = leaves.increment()).await;
                };
                scope(|s| (0..4).for_each(|_| s.spawn_future(work())));
            }
        });
        started.sleep();
        task.abort();
        assert!(wait(task).is_ok());
        assert_eq!(leaves.get(), 400);
    });
}

#[test]
fn a_long_chain_of_spawns_needs_no_stack() {
    fn link<'scope>(s: &'scope Scope<'scope, '_>, links: &'scope Counter) {
        if links.increment() < 100_000 {
            s.spawn(move || link(s, links));
        }
    }
    each_pool(|pool| {
        let links = Counter::new();
        pool.install(|| scope(|s| link(s, &links)));
        assert_eq!(links.get(), 100_000);
    });
}

#[test]
fn a_spawns_fork_is_shared_while_the_caller_waits_for_a_future() {
    watchdog(|| {
        let task = async {
            let (taken, done, meeting) = (Flag::new(), Flag::new(), SpinBarrier::new(2));
            scope(|s| {
                s.spawn(|| {
                    taken.set();
                    // Until the other workers sleep, and the monitor has no more to say.
                    compute_for(10 * NEGATIVE_CHECK_DELAY);
                    tines::fork_join(|| meeting.wait(), || meeting.wait());
                    done.set();
                });
                taken.spin();
                s.spawn_future(done.suspend());
            });
        };
        spawn_and_wait(&build_pool(3), task);
    });
}
