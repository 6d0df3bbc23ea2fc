//! The global pool starts lazily, once. Each test has a process to itself.

use std::thread;

use tines::{Handle, block_on, spawn};

use crate::common::*;

#[test]
fn free_functions_need_no_set_up() {
    in_own_process(|| {
        assert_eq!(sync_tree(1000, &|| {}), 1000);
        assert_eq!(wait(async_tree(1000, &|| {})), 1000);
        assert_eq!(tines::block_on_managed(|| 7), 7);
        let tasks = [
            spawn(async { thread_name() }),
            tines::spawn_blocking(thread_name),
            tines::spawn_compute(thread_name),
        ];
        for task in tasks {
            assert!(block_on(task).unwrap().starts_with("tines-"));
        }
        assert_eq!(Handle::current().parallelism(), thread::available_parallelism().unwrap().get());
    });
}

#[test]
fn the_caller_takes_part_in_the_global_pool() {
    in_own_process(|| {
        builder(2).max_spares(0).thread_name("global").build_global().unwrap();
        for join_kind in JoinKind::BOTH {
            // Under a foreign executor, so that it is the join itself that enters the pool.
            let (left, right) = wait(join_kind.join_stolen(thread_name, thread_name));
            assert_eq!(left, thread_name());
            assert!(right.starts_with("global-"), "{right}");
        }
    });
}

#[test]
fn configuring_the_global_pool_after_its_first_use_is_an_error() {
    in_own_process_with(&[&[("TINES_PARALLELISM", "3")]], |_| {
        block_on(async {});
        let error = builder(5).build_global().unwrap_err().to_string();
        assert!(error.contains("global") && error.contains("already"), "{error}");
        assert_eq!(Handle::global().parallelism(), 3);
    });
}

#[test]
fn a_failed_start_of_the_global_pool_can_be_retried() {
    in_own_process(|| {
        let invalid = builder(0).build_global().unwrap_err().to_string();
        assert!(invalid.contains("parallelism"), "{invalid}");
        let refused = Threads::new().refuse(builder(2), |_| true).build_global().unwrap_err();
        assert!(refused.to_string().contains(Threads::REFUSAL), "{refused}");
        builder(5).build_global().unwrap();
        assert_eq!(block_on(spawn(async { Handle::current().parallelism() })).unwrap(), 5);
    });
}

#[test]
fn one_of_several_racing_configurations_wins() {
    in_own_process(|| {
        let (start, threads, winners) = (&SpinBarrier::new(4), &Threads::new(), &Log::new());
        thread::scope(|scope| {
            for n in 1..=4 {
                scope.spawn(move || {
                    start.wait();
                    if threads.watch(builder(n)).build_global().is_ok() {
                        winners.push(n);
                    }
                });
            }
        });
        assert_eq!(winners.entries(), [Handle::global().parallelism()]);
        wait_until(|| threads.alive.now() == 1);
    });
}

#[test]
fn work_on_another_pool_does_not_start_the_global_one() {
    in_own_process(|| {
        let pool = build_pool(2);
        for join_kind in JoinKind::BOTH {
            pool.block_on(join_kind.join_stolen(|| spawn(async {}), || spawn(async {})));
        }
        spawn_and_wait(&pool, async { tines::block_on_managed(|| block_on(tines::yield_now())) });
        drop(pool);
        builder(3).build_global().unwrap();
    });
}

#[test]
fn dropping_a_preempted_join_outside_a_pool_does_not_start_the_global_one() {
    in_own_process(|| {
        let pool = build_pool(2);
        let child = |_| async { thread::sleep(std::time::Duration::from_micros(100)) };
        let mut children = Box::pin(tines::join_all((0..100_000).map(child)));
        assert!(pool.block_on(async { futures::poll!(&mut children) }).is_pending());
        drop(children);
        builder(3).build_global().unwrap();
    });
}
