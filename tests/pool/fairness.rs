//! Short work goes first, and nothing starves.
//!
//! A test that counts computations runs in a process of its own, because a computation loses its
//! permit if it sleeps on an allocator lock that another test holds.

use std::time::Duration;

use async_io::Timer;
use tines::{Handle, JoinHandle, Order, fork_join, join, spawn, yield_now};

use crate::common::*;

/// Deep enough that a tree ends only when it is told to.
const ENDLESS: u32 = 48;

#[expect(clippy::manual_async_fn, reason = "a recursive `async fn` cannot be proven `Send`")]
fn endless_async(depth: u32, leaves: &Counter, stop: &Flag) -> impl Future<Output = ()> + Send {
    async move {
        if depth == 0 || stop.is_set() {
            leaves.increment();
            return;
        }
        let half = || endless_async(depth - 1, leaves, stop);
        join(half, half).await;
    }
}

fn endless_sync(depth: u32, leaves: &Counter, stop: &Flag) {
    if depth == 0 || stop.is_set() {
        leaves.increment();
        return;
    }
    let half = || endless_sync(depth - 1, leaves, stop);
    fork_join(half, half);
}

fn spawn_endless(pool: &Handle, join_kind: JoinKind, stop: &Flag) -> (JoinHandle<()>, Counter) {
    let leaves = Counter::new();
    let job = with!(leaves, stop => match join_kind {
        JoinKind::Sync => pool.spawn_compute(move || endless_sync(ENDLESS, &leaves, &stop)),
        JoinKind::Async => pool.spawn(async move { endless_async(ENDLESS, &leaves, &stop).await }),
    });
    (job, leaves)
}

#[test]
pub fn a_tiny_task_does_not_wait_for_parallel_jobs() {
    // Async joins yield, so they need no extra thread to let it through.
    let loads = [(JoinKind::Async, 0), (JoinKind::Async, 256), (JoinKind::Sync, 256)];
    run_cases(pairs(pairs(PARALLELISMS, loads), [1, 20]), |((n, (join_kind, spares)), jobs)| {
        let (pool, stop) = (builder(n).max_spares(spares).build().unwrap(), Flag::new());
        // Only `n` computations start at once, whereas async trees take turns.
        let running_count = if matches!(join_kind, JoinKind::Sync) { n.min(jobs) } else { jobs };
        let (jobs, leaves): (Vec<_>, Vec<_>) =
            (0..jobs).map(|_| spawn_endless(&pool, join_kind, &stop)).unzip();
        wait_until(|| leaves.iter().filter(|leaves| leaves.get() > 0).count() >= running_count);
        wait_until(|| leaves.iter().map(Counter::get).sum::<usize>() > 10_000);
        for _ in 0..3 {
            assert_eq!(spawn_and_wait(&pool, async { async_tree(4, &|| {}).await }), 4);
        }
        stop.set();
        wait_all(jobs);
    });
}

#[test]
fn a_long_tree_finishes_while_computations_hold_every_core() {
    run_isolated_cases(pairs(PARALLELISMS, [true, false]), |(n, tree_is_first)| {
        let (pool, running, release) = (build_pool(n), Counter::new(), Flag::new());
        let tree = || {
            pool.spawn(with!(running => async move {
                let leaf = || compute_for(Duration::from_micros(200));
                while running.get() < n {
                    async_tree(64, &leaf).await;
                }
                async_tree(64, &leaf).await
            }))
        };
        let early = tree_is_first.then(tree);
        let call = with!(running, release => move || {
            running.increment();
            release.spin();
        });
        let calls: Vec<_> = (0..2 * n).map(|_| pool.spawn_compute(call.clone())).collect();
        wait_until(|| running.get() >= n);
        assert_eq!(wait(early.unwrap_or_else(tree)).unwrap(), 64);
        assert_eq!(running.get(), n, "a computation started without a permit");
        release.set();
        wait_all(calls);
    });
}

#[test]
fn long_async_trees_take_turns() {
    run_cases(PARALLELISMS, |n| {
        let (pool, stop) = (pool_without_spares(n), Flag::new());
        let (jobs, leaves): (Vec<_>, Vec<_>) =
            (0..n + 3).map(|_| spawn_endless(&pool, JoinKind::Async, &stop)).unzip();
        for _ in 0..3 {
            for leaves in &leaves {
                let before = leaves.get();
                wait_until(|| leaves.get() > before);
            }
        }
        stop.set();
        wait_all(jobs);
    });
}

#[test]
fn a_tiny_task_does_not_wait_for_plain_tasks_that_compute() {
    run_cases(PARALLELISMS, |n| {
        let pool = build_pool(n);
        let release = occupy_workers(&pool, n);
        assert_eq!(spawn_and_wait(&pool, async { 7 }), 7);
        release.set();
    });
}

#[test]
fn spawn_compute_runs_at_most_parallelism_calls_at_once() {
    run_isolated_cases(PARALLELISMS, |n| {
        let (pool, running, release) = (build_pool(n), Gauge::new(), Flag::new());
        let call = with!(running, release => move || {
            let _running = running.enter();
            release.spin();
        });
        let calls: Vec<_> = (0..3 * n).map(|_| pool.spawn_compute(call.clone())).collect();
        wait_until(|| running.now() >= n);
        spawn_and_wait(&pool, async { Timer::after(5 * NEGATIVE_CHECK_DELAY).await });
        release.set();
        wait_all(calls);
        assert_eq!(running.peak(), n);
    });
}

#[test]
fn computation_keeps_its_permit_while_it_waits_for_a_stolen_fork() {
    in_own_process(|| {
        let (pool, running) = (build_pool(2), Gauge::new());
        let [stolen, finish, joined, release] = std::array::from_fn(|_| Flag::new());
        let first = pool.spawn_compute(with!(running, stolen, finish, joined, release => move || {
            let _running = running.enter();
            fork_join(|| stolen.spin(), || {
                stolen.set();
                finish.spin();
            });
            joined.set();
            release.spin();
        }));
        stolen.sleep();
        let call = with!(running, release => move || {
            let _running = running.enter();
            release.spin();
        });
        let others = [pool.spawn_compute(call.clone()), pool.spawn_compute(call)];
        // One of them gets the second permit, and the joiner's core once the joiner sleeps.
        wait_until(|| running.now() >= 2);
        std::thread::sleep(2 * NEGATIVE_CHECK_DELAY);
        finish.set();
        joined.sleep();
        std::thread::sleep(NEGATIVE_CHECK_DELAY);
        release.set();
        wait_all(others.into_iter().chain([first]));
        assert_eq!(running.peak(), 2);
    });
}

#[test]
fn computation_releases_its_permit_while_it_blocks() {
    let waits: [fn(&Flag); _] = [
        Flag::block,
        |flag| tines::block_on(flag.suspend()),
        |flag| tines::scope(|scope| scope.spawn_future(flag.suspend())),
        #[cfg(target_os = "linux")]
        Flag::sleep,
    ];
    run_cases(pairs([1, 2], 0..waits.len()), move |(n, index)| {
        let (pool, release) = (build_pool(n), Flag::new());
        let wait_for_release = with!(release => move || waits[index](&release));
        let calls: Vec<_> = (0..n).map(|_| pool.spawn_compute(wait_for_release.clone())).collect();
        wait_all(calls.into_iter().chain([pool.spawn_compute(move || release.set())]));
    });
}

#[test]
fn tasks_that_used_up_a_slice_queue_behind_fresh_ones() {
    const TASK_COUNT: usize = 8;
    watchdog(|| {
        let (pool, turns, stop) = (pool_without_spares(1), Counter::new(), Flag::new());
        let cpu_bound_task = || {
            with!(turns, stop => async move {
                while !stop.is_set() {
                    turns.increment();
                    compute_for(Duration::from_millis(10));
                    yield_now().await;
                }
            })
        };
        let cpu_bound_tasks: Vec<_> =
            (0..TASK_COUNT).map(|_| pool.spawn(cpu_bound_task())).collect();
        wait_until(|| turns.get() > 3 * TASK_COUNT);
        let mut overtaken_by = [(); 9].map(|()| {
            let fresh = pool.spawn(with!(turns => async move { turns.get() }));
            let queued_at = turns.get();
            wait(fresh).unwrap().saturating_sub(queued_at)
        });
        stop.set();
        wait_all(cpu_bound_tasks);
        overtaken_by.sort_unstable();
        assert!(overtaken_by[4] <= 1, "{overtaken_by:?}");
    });
}

/// Keeps the caller's deque topped up with a new task until `stop` is set.
fn respawn_until(stop: Flag) {
    if !stop.is_set() {
        drop(spawn(async move { respawn_until(stop) }));
    }
}

#[test]
fn a_stream_of_short_tasks_starves_no_long_work() {
    run_cases(PARALLELISMS, |n| {
        let (pool, stop) = (pool_without_spares(n), Flag::new());
        for _ in 0..2 * n {
            spawn_and_wait(&pool, with!(stop => async move { respawn_until(stop) }));
        }
        let slow_leaf = || compute_for(Duration::from_micros(200));
        assert_eq!(spawn_and_wait(&pool, async move { async_tree(100, &slow_leaf).await }), 100);
        assert_eq!(wait(pool.spawn_compute(|| 7)).unwrap(), 7);
        // A blocking call never takes the last worker from async work.
        if n > 1 {
            assert_eq!(wait(pool.spawn_blocking(|| 7)).unwrap(), 7);
        }
        stop.set();
    });
}

fn recompute_until(stop: Flag) {
    if !stop.is_set() {
        tines::spawn_compute(|| recompute_until(stop));
    }
}

#[test]
fn a_stream_of_computations_starves_nothing() {
    run_cases(pairs(PARALLELISMS, [build_pool, pool_without_spares]), |(n, build_pool)| {
        let (pool, stop) = (build_pool(n), Flag::new());
        for _ in 0..4 * n {
            pool.spawn_compute(with!(stop => move || recompute_until(stop)));
        }
        assert_eq!(
            wait(pool.task().priority(tines::Priority::Low).spawn_compute(|| 7)).unwrap(),
            7
        );
        assert_eq!(wait(pool.spawn(async { 7 })).unwrap(), 7);
        // A blocking call never takes the last worker.
        if n > 1 {
            assert_eq!(wait(pool.spawn_blocking(|| 7)).unwrap(), 7);
        }
        // The tree is taken up by a thread that has no slot, and still takes turns.
        let (tree, leaves) = spawn_endless(&pool, JoinKind::Async, &stop);
        for _ in 0..5 {
            let before = leaves.get();
            wait_until(|| leaves.get() > before);
            assert_eq!(wait(pool.spawn_compute(|| 7)).unwrap(), 7);
        }
        stop.set();
        wait(tree).unwrap();
    });
}

#[test]
fn newest_first_order_strands_no_old_task() {
    run_cases(PARALLELISMS, |n| {
        let (pool, stop) = (pool_without_spares(n), Flag::new());
        let bury_a_task = || {
            with!(stop => async move {
                let old = spawn(async {});
                respawn_until(stop);
                old.await.unwrap();
            })
        };
        wait_all((0..2 * n).map(|_| pool.spawn(bury_a_task())));
        stop.set();
    });
}

#[test]
fn tasks_that_wake_each_other_starve_neither_local_nor_outside_tasks() {
    run_cases(PARALLELISMS, |n| {
        let (pool, stop) = (pool_without_spares(n), Flag::new());
        let locals_ran = Counter::new();
        let pair = || {
            with!(stop, locals_ran => async move {
                drop(spawn(async move { locals_ran.increment() }));
                let (ping, pinged) = async_channel::bounded(1);
                let (pong, ponged) = async_channel::bounded(1);
                drop(spawn(async move {
                    while pinged.recv().await.is_ok() && pong.send(()).await.is_ok() {}
                }));
                while !stop.is_set() {
                    ping.send(()).await.unwrap();
                    ponged.recv().await.unwrap();
                }
            })
        };
        let pairs: Vec<_> = (0..2 * n).map(|_| pool.spawn(pair())).collect();
        wait_until(|| locals_ran.get() == 2 * n);
        spawn_and_wait(&pool, async move { stop.set() });
        wait_all(pairs);
    });
}

#[test]
fn yield_now_lets_the_other_tasks_run() {
    watchdog(|| {
        let (pool, order) = (pool_without_spares(1), Log::new());
        let tasks = spawn_and_wait(
            &pool,
            with!(order => async move {
                [0, 1, 2].map(|id| {
                    spawn(with!(order => async move {
                        for _ in 0..100 {
                            order.push(id);
                            yield_now().await;
                        }
                    }))
                })
            }),
        );
        wait_all(tasks);
        // A task that is preempted looks long and loses a few turns, so this is not exact.
        let switches = order.entries().windows(2).filter(|pair| pair[0] != pair[1]).count();
        assert!(switches > 150, "{switches} switches in 300 turns");
    });
}

/// The order in which a hundred tasks start that one task has spawned.
fn start_order(order: Order) -> Vec<usize> {
    let pool = builder(1).max_spares(0).order(order).build().unwrap();
    let started = Log::new();
    wait_all(spawn_and_wait(
        &pool,
        with!(started => async move {
            let task = |index| with!(started => async move { started.push(index) });
            (0..100).map(|index| spawn(task(index))).collect::<Vec<_>>()
        }),
    ));
    started.entries()
}

#[test]
fn fifo_starts_a_slots_tasks_in_spawn_order() {
    assert_eq!(watchdog(|| start_order(Order::Fifo)), Vec::from_iter(0..100));
}

#[test]
fn lifo_mostly_starts_the_newest_task() {
    let order = watchdog(|| start_order(Order::Lifo));
    assert!(order.windows(2).filter(|pair| pair[0] > pair[1]).count() > 75, "{order:?}");
}
