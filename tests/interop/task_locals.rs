//! Task-local values reach a task's forks and nothing else.

use std::pin::pin;

use tines::{block_on, fork_join, join, spawn, task_local, yield_now};

use crate::common::*;
use crate::places::ExecutionSite;

task_local! {
    static ID: u64;
    static OTHER: u64;
    pub(crate) static NAME: String
}

fn id() -> Option<u64> {
    ID.try_get().ok()
}

#[test]
fn forks_see_the_value_wherever_they_run() {
    run_cases(pairs(PARALLELISMS, ExecutionSite::ALL), |(parallelism, place)| {
        let pool = build_pool(parallelism);
        assert_eq!(spawn_and_wait(&pool, ID.scope(1, place.run(id))), Some(1));
        assert_eq!(pool.block_on(ID.scope(2, place.run(id))), Some(2));
        assert_eq!(ID.sync_scope(3, || pool.block_on(place.run(id))), Some(3));
        assert_eq!(spawn_and_wait(&pool, place.run(id)), None);
    });
}

#[test]
fn forks_see_a_value_that_is_set_under_another_executor() {
    watchdog(|| {
        let stolen = Flag::new();
        let both = join(async || (stolen.block(), id()).1, async || (stolen.set(), id()).1);
        assert_eq!(wait(ID.scope(5, both)), (Some(5), Some(5)));
        assert_eq!(id(), None);
    });
}

#[test]
fn a_value_follows_its_code_into_another_pool() {
    watchdog(|| {
        let (first, second) = (build_pool(1), build_pool(2));
        let visit = async move { second.block_on(ExecutionSite::StolenFork.run(id)) };
        assert_eq!(spawn_and_wait(&first, ID.scope(6, visit)), Some(6));
    });
}

#[test]
fn the_innermost_scope_of_each_key_counts() {
    let seen = block_on(ID.scope(1, async {
        let inner = async { (ID.get(), OTHER.get(), NAME.with(String::len)) };
        let inner = OTHER.scope(2, NAME.scope("four".into(), ID.scope(3, inner))).await;
        (inner, ID.get(), OTHER.try_with(|_| ()).is_err())
    }));
    assert_eq!(seen, ((3, 2, 4), 1, true));
}

#[test]
fn a_scope_in_one_side_is_hidden_from_the_other() {
    each_pool(|pool| {
        let stolen = Flag::new();
        let left = || ID.sync_scope(2, || wait_for_thief(&stolen));
        let right = || (id(), stolen.set()).0;
        assert_eq!(pool.install(|| ID.sync_scope(1, || fork_join(left, right).1)), Some(1));
    });
}

#[test]
fn spawned_tasks_do_not_see_the_value() {
    each_pool(|pool| {
        let spawner =
            async { [spawn(async { id() }), tines::spawn_compute(id), tines::spawn_blocking(id)] };
        assert_eq!(wait_all(spawn_and_wait(&pool, ID.scope(1, spawner))), [None; 3]);
    });
}

#[test]
fn a_task_that_runs_on_top_of_a_waiting_one_does_not_see_its_value() {
    watchdog(|| {
        let nested = async {
            let (thread, seen) = block_on(spawn(async { (thread_name(), id()) })).unwrap();
            (thread == thread_name(), seen, id())
        };
        assert_eq!(
            spawn_and_wait(&pool_without_spares(1), ID.scope(1, nested)),
            (true, None, Some(1))
        );
    });
}

#[test]
fn interleaved_tasks_and_their_trees_each_see_their_own() {
    each_pool(|pool| {
        let task = |number| async move {
            for _ in 0..10 {
                let check = || assert_eq!(id(), Some(number));
                async_tree(32, &check).await;
                yield_now().await;
                sync_tree(32, &check);
            }
        };
        wait_all((0..50).map(|number| pool.spawn(ID.scope(number, task(number)))));
    });
}

#[test]
fn a_future_that_is_dropped_unfinished_sees_the_value() {
    let seen = Log::new();
    let witness = OnDrop::new(|| seen.push(id()));
    let holder = async move { (std::future::pending::<()>().await, witness) };
    assert!(poll_once(pin!(ID.scope(1, holder))).is_pending());
    assert_eq!((seen.entries(), id()), (vec![Some(1)], None));
}

#[test]
fn a_panic_ends_the_scope() {
    let after_a_panic = || {
        panic_of(|| ID.sync_scope(1, || panic_with_label("in scope")));
        id()
    };
    assert_eq!((after_a_panic(), build_pool(1).install(after_a_panic)), (None, None));
}

#[test]
#[should_panic = "the task-local value ID is not set here"]
fn reading_outside_any_scope_names_the_key() {
    ID.get();
}
