//! Managed blocking: spares keep the pool computing, and go away afterwards.

use std::rc::Rc;
use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use tines::{Handle, ManagedBlocker, block_on_managed, managed_block, spawn, yield_now};

use crate::common::*;

/// Runs `tasks` tasks that all have to be blocked at once.
pub fn meet_blocked(pool: &Handle, tasks: usize) -> Vec<tines::JoinHandle<()>> {
    let barrier = Arc::new(Barrier::new(tasks));
    let new_task = || with!(barrier => async move { _ = block_on_managed(|| barrier.wait()) });
    (0..tasks).map(|_| pool.spawn(new_task())).collect()
}

#[test]
fn a_managed_call_runs_on_its_caller_and_may_borrow() {
    each_pool(|pool| {
        let call = || {
            let local = Rc::new(thread::current().id());
            block_on_managed(|| *local == thread::current().id())
        };
        assert!(call() && pool.install(call) && spawn_and_wait(&pool, async move { call() }));
    });
}

#[test]
pub fn every_slot_keeps_computing_while_callers_block() {
    run_cases(PARALLELISMS, |n| {
        let (pool, release) = (build_pool(n), Flag::new());
        let block = || pool.spawn(with!(release => async move { release.block() }));
        let blockers: Vec<_> = (0..10).map(|_| block()).collect();
        wait_until(|| pool.metrics().blocked == 10);

        // `spawn_compute` never gets a short-work thread, so these meet only on real slots.
        let meeting = SpinBarrier::new(n);
        wait_all((0..n).map(|_| pool.spawn_compute(with!(meeting => move || meeting.wait()))));
        let metrics = pool.metrics();
        assert!(metrics.threads >= n + 10, "{metrics:?}");
        assert_eq!((metrics.spares, metrics.saturations), (metrics.threads - n, 0));

        release.set();
        wait_all(blockers);
        assert_eq!(pool.metrics().blocked, 0);
    });
}

#[test]
fn a_blocker_may_wait_for_a_task_that_it_just_spawned() {
    each_pool(|pool| {
        let blocker = || async {
            for _ in 0..20 {
                let ran = Flag::new();
                drop(spawn(with!(ran => async move { ran.set() })));
                ran.block();
            }
        };
        spawn_and_wait(&pool, blocker());
        pool.block_on(blocker());
    });
}

#[test]
fn a_blocker_may_wait_for_a_task_that_it_just_woke() {
    each_pool(|pool| {
        spawn_and_wait(&pool, async {
            for _ in 0..20 {
                let (waiting, go, ran) = (Flag::new(), Flag::new(), Flag::new());
                drop(spawn(with!(waiting, go, ran => async move {
                    waiting.set();
                    go.suspend().await;
                    ran.set();
                })));
                waiting.suspend().await;
                go.set();
                ran.block();
            }
        });
    });
}

#[test]
fn a_blocker_may_wait_for_a_task_that_just_yielded() {
    each_pool(|pool| {
        spawn_and_wait(&pool, async {
            for _ in 0..20 {
                let (blocking, ran) = (Flag::new(), Flag::new());
                drop(spawn(with!(blocking, ran => async move {
                    while !blocking.is_set() {
                        yield_now().await;
                    }
                    ran.set();
                })));
                yield_now().await;
                blocking.set();
                ran.block();
            }
        });
    });
}

#[test]
pub fn blockers_may_wait_for_pending_forks() {
    run_cases(pairs(PARALLELISMS, JoinKind::BOTH), |(n, join_kind)| {
        let pool = build_pool(n);
        let all_leaves_block = move || async move {
            let barrier = Barrier::new(16);
            join_kind.tree(16, &|| _ = block_on_managed(|| barrier.wait())).await
        };
        assert_eq!(spawn_and_wait(&pool, all_leaves_block()), 16);
        assert_eq!(pool.block_on(all_leaves_block()), 16);
    });
}

#[test]
fn two_blockers_never_claim_one_spare() {
    run_cases(PARALLELISMS, |n| {
        let round = || {
            let pool = build_pool(n);
            wait_all(meet_blocked(&pool, 2));
            wait_all(meet_blocked(&pool, 8));
        };
        // A fresh pool mostly waits for its monitor, so several rounds run side by side.
        thread::scope(|scope| {
            for _ in 0..7 {
                scope.spawn(|| (0..100).for_each(|_| round()));
            }
        });
    });
}

#[test]
fn concurrency_returns_to_parallelism_after_blocking_burst() {
    const TASK_COUNT: usize = 32;
    run_cases(PARALLELISMS, |n| {
        let pool = builder(n).keep_alive(Duration::MAX).build().unwrap();
        let (barrier, resumed) = (Arc::new(Barrier::new(TASK_COUNT)), Counter::new());
        let (running, poll_count) = (Gauge::new(), Counter::new());
        let create_task = || {
            with!(barrier, resumed, running, poll_count => async move {
                block_on_managed(|| barrier.wait());
                yield_now().await;
                resumed.increment();
                while poll_count.get() < 300 {
                    // From here on, every poll that made a blocking call has returned.
                    if resumed.get() == TASK_COUNT {
                        let _running = running.enter();
                        poll_count.increment();
                        // Lets a surplus thread run, however few cores there are.
                        thread::yield_now();
                    }
                    yield_now().await;
                }
            })
        };
        wait_all((0..TASK_COUNT).map(|_| pool.spawn(create_task())));
        let (peak, stalls) = (running.peak(), pool.metrics().stalls as usize);
        assert!(peak <= n + stalls, "{peak} polls at once, with {stalls} stalls");
    });
}

#[test]
fn spares_retire_although_a_trickle_of_calls_goes_on() {
    run_cases(PARALLELISMS, |n| {
        let threads = Threads::new();
        let pool =
            threads.watch(builder(n)).keep_alive(Duration::from_millis(200)).build().unwrap();
        wait_all(meet_blocked(&pool, n + 64));
        assert!(threads.alive.peak() > n + 64);
        // Taking turns, every spare would be used several times within its keep-alive.
        wait_until(|| {
            wait_all(meet_blocked(&pool, 2));
            threads.alive.now() <= n + 8
        });
    });
}

#[test]
fn spares_stay_for_ever_with_the_longest_keep_alive() {
    run_cases(PARALLELISMS, |n| {
        let threads = Threads::new();
        let pool = threads.watch(builder(n)).keep_alive(Duration::MAX).build().unwrap();
        wait_all(meet_blocked(&pool, n + 4));
        thread::sleep(NEGATIVE_CHECK_DELAY);
        wait_all(meet_blocked(&pool, n + 4));
        assert_eq!(threads.alive.now(), threads.requested.get());
    });
}

#[test]
fn counters_return_to_their_baseline_after_many_spares_came_and_went() {
    /// More than a 16-bit field can count, which takes too long unoptimised.
    const SPARES: usize = if cfg!(debug_assertions) { 5000 } else { 70_000 };
    let threads = Threads::new();
    let settings = builder(2).max_spares(32).keep_alive(Duration::ZERO).stack_size(256 << 10);
    let pool = threads.watch(settings).build().unwrap();
    // On a loaded machine all the rounds together could outlast one watchdog.
    let meet = |tasks| watchdog(with!(pool => move || wait_all(meet_blocked(&pool, tasks))));
    while threads.requested.get() < SPARES {
        meet(32);
    }
    wait_until(|| {
        let metrics = pool.metrics();
        (metrics.spares, metrics.blocked, metrics.live_tasks) == (0, 0, 0)
            && metrics.threads + 1 == threads.alive.now()
    });
    meet(2 + 32);
}

struct Scripted<'a> {
    released: bool,
    calls: &'a Log<&'static str>,
}

impl ManagedBlocker for Scripted<'_> {
    type Output = usize;

    fn try_release(&mut self) -> Option<usize> {
        self.calls.push("try_release");
        self.released.then(|| Handle::current().metrics().blocked)
    }

    fn block(self) -> usize {
        self.calls.push("block");
        Handle::current().metrics().blocked
    }
}

#[test]
fn a_blocker_is_asked_first_and_counted_only_while_it_blocks() {
    each_pool(|pool| {
        spawn_and_wait(&pool, async {
            let calls = &Log::new();
            assert_eq!(managed_block(Scripted { released: true, calls }), 0);
            assert_eq!(calls.entries(), ["try_release"]);
            assert_eq!(managed_block(Scripted { released: false, calls }), 1);
            assert_eq!(calls.entries(), ["try_release", "try_release", "block"]);
        });
    });
}

#[test]
fn a_mutex_is_a_managed_blocker() {
    each_pool(|pool| {
        let mutex = Arc::new(Mutex::new(0));
        let held = managed_block(&*mutex).unwrap();
        let add = || with!(mutex => async move { *managed_block(&*mutex).unwrap() += 1 });
        let tasks: Vec<_> = (0..12).map(|_| pool.spawn(add())).collect();
        wait_until(|| pool.metrics().blocked == 12);
        drop(held);
        wait_all(tasks);

        panic_of(|| (mutex.lock(), panic_with_label("poison")));
        assert_eq!(*managed_block(&*mutex).unwrap_err().into_inner(), 12);
    });
}

#[test]
fn a_receiver_is_a_managed_blocker() {
    each_pool(|pool| {
        let (sender, receiver) = mpsc::channel();
        sender.send(1).unwrap();
        let task = pool.spawn(async move { [(); 3].map(|()| managed_block(&receiver)) });
        wait_until(|| pool.metrics().blocked == 1);
        spawn_and_wait(&pool, async move { sender.send(2).unwrap() });
        assert_eq!(wait(task).unwrap(), [Ok(1), Ok(2), Err(mpsc::RecvError)]);
    });
}
