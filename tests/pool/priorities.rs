//! Higher priorities go first and are inherited; lower ones still progress.

use tines::Priority::{High, Low, Normal};
use tines::{Handle, JoinHandle, Priority, spawn, yield_now};

use crate::common::*;

/// Each priority with its rank, in an order that no plain queue or stack would sort.
const RANKED: [(Priority, usize); 3] = [(Normal, 1), (Low, 2), (High, 0)];

/// Tasks of each priority in a test: enough that a turn against starvation does not matter.
const EACH: usize = 20;

/// Calls `enqueue` while no worker is free, lets one worker run what it queued, and checks
/// that the ranks were logged in roughly ascending order.
fn assert_run_by_rank(
    pool: &Handle,
    ranks: &Log<usize>,
    enqueue: impl FnOnce() -> Vec<JoinHandle<()>>,
) {
    let (others, runner) = (occupy_workers(pool, pool.parallelism() - 1), occupy_workers(pool, 1));
    let tasks = enqueue();
    runner.set();
    wait_all(tasks);
    others.set();

    let ranks = ranks.entries();
    let median_place = |rank| (0..).filter(|&place| ranks[place] == rank).nth(EACH / 2).unwrap();
    let [high, normal, low] = [0, 1, 2].map(median_place);
    assert!(high + EACH / 2 < normal && normal + EACH / 2 < low, "{ranks:?}");
}

#[test]
fn higher_priorities_start_first() {
    run_cases(pairs(PARALLELISMS, [true, false]), |(n, compute)| {
        let (pool, ranks) = (pool_without_spares(n), Log::new());
        let spawn_ranked = |(_, (priority, rank))| {
            let (task, ranks) = (pool.task().priority(priority), ranks.clone());
            match compute {
                true => task.spawn_compute(move || ranks.push(rank)),
                false => task.spawn(async move { ranks.push(rank) }),
            }
        };
        assert_run_by_rank(&pool, &ranks, || pairs(0..EACH, RANKED).map(spawn_ranked).collect());
    });
}

#[test]
fn a_task_spawned_from_a_stolen_fork_inherits_the_priority_and_keeps_it_when_woken() {
    run_cases(JoinKind::BOTH, |join_kind| {
        let (pool, ranks) = (pool_without_spares(2), Log::new());
        let (waiting, go) = (Counter::new(), Flag::new());
        let spawn_child = |(_, (priority, rank))| {
            let child = with!(waiting, go, ranks => async move {
                waiting.increment();
                go.suspend().await;
                ranks.push(rank);
            });
            let parent = join_kind.join_stolen(|| {}, || spawn(child));
            wait(pool.task().priority(priority).spawn(parent)).unwrap().1
        };
        let children: Vec<_> = pairs(0..EACH, RANKED).map(spawn_child).collect();
        wait_until(|| waiting.get() == children.len());
        assert_run_by_rank(&pool, &ranks, || {
            go.set();
            children
        });
    });
}

#[test]
fn lower_priorities_progress_under_endless_high_priority_work() {
    run_cases(PARALLELISMS, |n| {
        let (pool, stop) = (pool_without_spares(n), Flag::new());
        let urgent = || {
            with!(stop => async move {
                while !stop.is_set() {
                    spawn(yield_now()).await.unwrap();
                }
            })
        };
        let urgent: Vec<_> =
            (0..4 * n).map(|_| pool.task().priority(High).spawn(urgent())).collect();
        for priority in [Normal, Low] {
            let task = pool.task().priority(priority).spawn(async {
                for _ in 0..10 {
                    yield_now().await;
                }
            });
            wait_all([task, pool.task().priority(priority).spawn_compute(|| {})]);
        }
        stop.set();
        wait_all(urgent);
    });
}
