//! `JoinSet`: results as tasks finish, and aborts.

use std::future::pending;

use futures::{FutureExt, StreamExt};
use tines::JoinSet;

use crate::common::*;

/// A set of tasks that never finish, and count in `alive` until they are dropped.
fn stuck_tasks(count: usize, alive: &Gauge) -> JoinSet<()> {
    let mut set = JoinSet::new();
    for _ in 0..count {
        let presence = alive.enter();
        set.spawn(async {
            let _presence = presence;
            pending().await
        });
    }
    set
}

#[test]
fn results_come_as_their_tasks_finish_and_a_dropped_wait_loses_none() {
    each_pool(|pool| {
        let gates: Vec<_> = (0..50).map(|_| Flag::new()).collect();
        let spawn = |(n, gate): (usize, &Flag)| pool.spawn(gate.suspend().map(move |()| n));
        let mut set: JoinSet<usize> = gates.iter().enumerate().map(spawn).collect();
        let mut order: Vec<usize> = (0..50).collect();
        fastrand::Rng::with_seed(7).shuffle(&mut order);
        for (taken, n) in order.into_iter().enumerate() {
            assert_eq!(set.len(), 50 - taken);
            assert!(set.join_next().now_or_never().is_none());
            gates[n].set();
            assert_eq!(wait(set.join_next()).unwrap().unwrap(), n);
        }
        assert!(set.is_empty() && wait(set.join_next()).is_none());
    });
}

#[test]
fn it_is_a_stream_that_can_be_refilled_inside_a_task() {
    each_pool(|pool| {
        let task = async {
            let (mut set, mut outputs) = (JoinSet::new(), Vec::new());
            for batch in [0..500, 500..1000] {
                batch.for_each(|n| _ = set.spawn(async move { n }));
                outputs.push(set.join_next().await.unwrap().unwrap());
                outputs.extend(set.by_ref().map(Result::unwrap).collect::<Vec<_>>().await);
            }
            outputs.sort();
            outputs
        };
        assert!(spawn_and_wait(&pool, task).into_iter().eq(0..1000));
    });
}

#[test]
fn a_panic_is_one_result_among_the_others() {
    let mut set = JoinSet::new();
    set.spawn(async { panic_with_label("task") });
    set.insert(tines::spawn_blocking(|| ()));
    let errors = wait(set.collect::<Vec<_>>()).into_iter().filter_map(Result::err);
    assert_eq!(errors.map(|error| label_of(error.into_panic())).collect::<Vec<_>>(), ["task"]);
}

#[test]
fn abort_all_keeps_the_tasks_until_their_results_are_taken() {
    each_pool(|pool| {
        let alive = Gauge::new();
        let set = pool.install(|| stuck_tasks(100, &alive));
        set.abort_all();
        assert_eq!(set.len(), 100);
        let results = wait(set.collect::<Vec<_>>());
        assert_eq!(results.iter().filter(|r| r.as_ref().unwrap_err().is_cancelled()).count(), 100);
        assert_eq!(alive.now(), 0);
    });
}

#[test]
fn a_drop_aborts_the_tasks_unless_they_were_detached() {
    each_pool(|pool| {
        let (alive, gate, finished) = (Gauge::new(), Flag::new(), Flag::new());
        drop(pool.install(|| stuck_tasks(100, &alive)));
        wait_until(|| alive.now() == 0);

        let (mut set, signal) = (JoinSet::new(), finished.clone());
        set.insert(pool.spawn(gate.suspend().map(move |()| signal.set())));
        set.detach_all();
        drop(set);
        gate.set();
        wait_until(|| finished.is_set());
    });
}

#[test]
fn abort_handle_cancels_only_its_own_task() {
    each_pool(|pool| {
        pool.block_on(async {
            let mut set = JoinSet::new();
            let endless = set.spawn(std::future::pending());
            set.spawn_blocking(|| 1);
            set.spawn_compute(|| 2);
            let outputs = [set.join_next().await, set.join_next().await];
            assert_eq!(outputs.map(|output| output.unwrap().unwrap()).iter().sum::<u32>(), 3);
            endless.abort();
            assert!(set.join_next().await.unwrap().unwrap_err().is_cancelled());
            assert!(endless.is_finished() && set.is_empty());
        });
    });
}

#[test]
fn try_join_next_finds_a_finished_task_behind_unfinished_ones() {
    each_pool(|pool| {
        let mut set = JoinSet::new();
        assert!(set.try_join_next().is_none());
        (0..200).for_each(|_| set.insert(pool.spawn(std::future::pending())));
        let task = pool.spawn(async { 1 });
        wait_until(|| task.is_finished());
        set.insert(task);
        assert_eq!(set.try_join_next().unwrap().unwrap(), 1);
        assert!(set.try_join_next().is_none());
    });
}

#[test]
fn join_all_collects_extended_futures_and_handles() {
    each_pool(|pool| {
        let mut outputs = pool.block_on(async {
            let mut set: JoinSet<_> = (0..2).map(async |number| number).collect();
            set.extend([async { 2 }]);
            set.extend([pool.spawn(async { 3 })]);
            set.join_all().await
        });
        outputs.sort_unstable();
        assert_eq!(outputs, [0, 1, 2, 3]);
    });
}

#[test]
fn join_all_resumes_a_panic_and_aborts_the_rest() {
    each_pool(|pool| {
        let mut set = JoinSet::new();
        set.insert(pool.spawn(std::future::pending()));
        set.insert(pool.spawn(async { panic_with_label("member") }));
        assert_eq!(label_of(panic_of(|| wait(set.join_all()))), "member");
        wait(pool.quiescent());
    });
}

#[test]
fn shutdown_returns_after_every_future_is_dropped() {
    each_pool(|pool| {
        let (mut set, drops) = (JoinSet::new(), Counter::new());
        for guard in [drops.on_drop(), drops.on_drop()] {
            set.insert(pool.spawn(async { (std::future::pending::<()>().await, guard).0 }));
        }
        wait(set.shutdown());
        assert_eq!((set.len(), drops.get()), (0, 2));
    });
}
