//! `block_on` and `install` run on their caller, with the right pool current.

use std::rc::Rc;
use std::thread;
use std::time::Duration;

use async_io::Timer;
use tines::{Handle, block_on, spawn, yield_now};

use crate::common::*;

#[test]
fn block_on_polls_a_borrowing_local_future_on_the_caller() {
    each_pool(|pool| {
        let (caller, mut local) = (thread::current().id(), Rc::new(1));
        pool.block_on(async {
            Timer::after(Duration::from_millis(1)).await;
            let addend = spawn(async { 2 }).await.unwrap();
            yield_now().await;
            assert_eq!(thread::current().id(), caller);
            *Rc::get_mut(&mut local).unwrap() += addend;
        });
        assert_eq!(*local, 3);
    });
}

#[test]
fn an_inner_block_on_does_not_swallow_a_wake_of_the_outer_one() {
    each_pool(|pool| {
        let nested = || async {
            let go = Flag::new();
            let inner = async {
                go.set();
                block_on(Timer::after(Duration::from_millis(2)));
            };
            futures::join!(go.suspend(), inner);
        };
        pool.block_on(nested());
        spawn_and_wait(&pool, async move { block_on(nested()) });
    });
}

#[test]
fn an_outside_caller_runs_no_other_task() {
    run_cases(pairs(PARALLELISMS, [0, 256]), |(n, spares)| {
        let pool = builder(n).max_spares(spares).build().unwrap();
        let caller = thread::current().id();
        pool.block_on(async {
            let tasks: Vec<_> = (0..100).map(|_| spawn(async { thread::current().id() })).collect();
            for task in tasks {
                assert_ne!(task.await.unwrap(), caller);
            }
        });
    });
}

#[test]
fn a_task_spawned_under_install_runs_after_the_caller_has_left() {
    run_cases(PARALLELISMS, |n| {
        let pool = pool_without_spares(n);
        for round in 0..100 {
            let task = pool.install(|| spawn(async move { round }));
            assert_eq!(wait(task).unwrap(), round);
        }
    });
}

#[test]
fn install_makes_a_pool_current_until_it_returns_or_unwinds() {
    watchdog(|| {
        let (outer, inner) = (build_pool(3), build_pool(5));
        let current = || Handle::current().parallelism();
        let caller = thread::current().id();
        outer.install(|| {
            assert_eq!(inner.install(|| (current(), thread::current().id())), (5, caller));
            assert_eq!(current(), 3);
            panic_of(|| inner.install(|| panic_with_label("installed")));
            assert_eq!(current(), 3);
            panic_of(|| inner.block_on(async { panic_with_label("blocked on") }));
            assert_eq!(current(), 3);
        });
    });
}

#[test]
fn an_outside_caller_does_not_wait_for_a_slot() {
    run_cases(pairs(PARALLELISMS, JoinKind::BOTH), |(n, join_kind)| {
        let pool = pool_without_spares(n);
        let release = occupy_workers(&pool, n);
        assert_eq!(pool.block_on(join_kind.tree(100, &|| {})), 100);
        release.set();
    });
}

#[test]
fn the_forks_of_a_caller_without_a_slot_can_be_stolen() {
    run_cases(pairs([2, 8], JoinKind::BOTH), |(n, join_kind)| {
        let pool = pool_without_spares(n);
        let (release, meeting) = (occupy_workers(&pool, n), SpinBarrier::new(2));
        let left = || {
            release.set();
            meeting.wait();
        };
        pool.block_on(join_kind.join(left, || meeting.wait()));
    });
}

#[test]
fn a_future_that_yields_lets_long_work_run() {
    async fn yield_to_a_computation() {
        let task = tines::spawn_compute(|| ());
        while !task.is_finished() {
            yield_now().await;
        }
    }
    run_cases(["caller", "task", "scope"], |place| match place {
        "caller" => build_pool(1).block_on(yield_to_a_computation()),
        "task" => spawn_and_wait(&build_pool(1), async { block_on(yield_to_a_computation()) }),
        _ => spawn_and_wait(&build_pool(1), async {
            tines::scope(|s| s.spawn_future(yield_to_a_computation()))
        }),
    });
}

#[test]
fn an_endless_tree_lets_long_work_run() {
    watchdog(|| {
        build_pool(1).block_on(async {
            let tree = Box::pin(async_tree(1 << 50, &|| ()));
            futures::future::select(tree, tines::spawn_compute(|| ())).await;
        });
    });
}

#[test]
fn computation_keeps_its_permit_while_block_on_runs_a_tree() {
    in_own_process(|| {
        let (pool, running) = (build_pool(1), Gauge::new());
        wait_all((0..8).map(|_| {
            pool.spawn_compute(with!(running => move || {
                let _running = running.enter();
                block_on(async_tree(128, &|| compute_for(Duration::from_micros(200))));
            }))
        }));
        assert_eq!(running.peak(), 1);
    });
}
