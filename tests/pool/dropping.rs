//! Dropping a pool cancels its tasks, drops each future once and resolves each handle.

use std::future::{pending, poll_fn};
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};
use std::thread;
use std::time::Duration;

use tines::{Handle, Pool, block_on, join, spawn, yield_now};

use crate::common::*;

#[test]
fn queued_and_suspended_tasks_are_gone_when_drop_returns() {
    run_cases(PARALLELISMS, |n| {
        let (threads, dropped) = (Threads::new(), Counter::new());
        let pool = threads.watch(builder(n)).build().unwrap();
        let task = |index: usize| {
            let guard = dropped.on_drop();
            pool.spawn(async move {
                let _guard = guard;
                match index % 3 {
                    0 => pending().await,
                    1 => join(pending::<()>(), pending::<()>()).await.0,
                    _ => loop {
                        yield_now().await;
                    },
                }
            })
        };
        let mut tasks: Vec<_> = (0..150).map(task).collect();
        thread::sleep(NEGATIVE_CHECK_DELAY);
        tasks.extend((0..150).map(task));
        drop(pool);
        assert_eq!((dropped.get(), threads.alive.now()), (300, 0));
        for task in tasks {
            assert!(task.is_finished() && wait(task).unwrap_err().is_cancelled());
        }
    });
}

#[test]
fn drop_waits_for_polls_and_calls_in_progress() {
    each_pool(|pool| {
        let (started, finished) = (Counter::new(), Counter::new());
        let work = with!(started, finished => move || {
            started.increment();
            wait_until(tines::is_cancelled);
            thread::sleep(NEGATIVE_CHECK_DELAY);
            finished.increment();
        });
        drop(pool.spawn_blocking(work.clone()));
        drop(pool.spawn(async move { work() }));
        wait_until(|| started.get() == 2);
        drop(pool);
        assert_eq!(finished.get(), 2);
    });
}

#[test]
fn drop_ends_a_block_on_that_waits_for_a_suspended_task() {
    run_cases(pairs(PARALLELISMS, [0, 256]), |(n, spares)| {
        let pool = builder(n).max_spares(spares).build().unwrap();
        let (started, outcomes) = (Flag::new(), Log::new());
        drop(pool.spawn(with!(started, outcomes => async move {
            let child = spawn(async move {
                started.set();
                pending::<()>().await;
            });
            outcomes.push(block_on(child).unwrap_err().is_cancelled());
        })));
        started.sleep();
        drop(pool);
        assert_eq!(outcomes.entries(), [true]);
    });
}

#[test]
fn a_pool_may_be_dropped_by_its_own_work() {
    const PLACES: [&str; 7] = ["task", "managed", "blocking", "compute", "fork", "child", "output"];
    run_cases(pairs(PARALLELISMS, PLACES), |(n, place)| {
        let (threads, returned) = (Threads::new(), Flag::new());
        let pool = threads.watch(builder(n)).build().unwrap();
        let (handle, bystander) = (pool.handle(), pool.spawn(pending::<()>()));
        let drop_pool = with!(returned => move || {
            drop(pool);
            returned.set();
        });
        match place {
            "task" => drop(handle.spawn(async { drop_pool() })),
            "managed" => drop(handle.spawn(async { tines::block_on_managed(drop_pool) })),
            "blocking" => drop(handle.spawn_blocking(drop_pool)),
            "compute" => drop(handle.spawn_compute(drop_pool)),
            "fork" => drop(handle.spawn(JoinKind::Sync.join_stolen(|| {}, drop_pool))),
            "child" => drop(handle.spawn(JoinKind::Async.join_stolen(|| {}, drop_pool))),
            _ => drop(handle.spawn(async { OnDrop::new(drop_pool) })),
        }
        returned.sleep();
        assert!(wait(bystander).unwrap_err().is_cancelled());
        wait_until(|| threads.alive.now() == 0);
    });
}

#[test]
fn a_pool_may_be_dropped_by_an_outside_caller_in_the_middle_of_a_join() {
    run_cases(pairs(PARALLELISMS, JoinKind::BOTH), |(n, join_kind)| {
        let (pool, dropped) = (build_pool(n), Flag::new());
        let handle = pool.handle();
        let left = || {
            drop(pool);
            dropped.set();
        };
        assert_eq!(handle.block_on(join_kind.join(left, || 7)), ((), 7));
        assert!(dropped.is_set());
    });
}

#[test]
fn a_drop_during_a_panic_does_not_wait() {
    run_cases(PARALLELISMS, |n| {
        let threads = Threads::new();
        let pool = threads.watch(builder(n)).build().unwrap();
        let release = occupy_workers(&pool, 1);
        let payload = panic_of(move || {
            let _pool = pool;
            panic_with_label("owner");
        });
        assert_eq!(label_of(payload), "owner");
        assert!(threads.alive.now() > 0);
        release.set();
        wait_until(|| threads.alive.now() == 0);
    });
}

#[test]
fn a_handle_that_outlives_its_pool_cancels_spawns_and_joins_on_the_caller() {
    run_cases(pairs(PARALLELISMS, JoinKind::BOTH), |(n, join_kind)| {
        let handle = build_pool(n).handle();
        let tasks = [
            handle.spawn(async {}),
            handle.spawn_blocking(|| {}),
            handle.spawn_compute(|| {}),
            handle.install(|| spawn(async {})),
        ];
        for task in tasks {
            assert!(handle.block_on(task).unwrap_err().is_cancelled());
        }
        let caller = thread::current().id();
        let leaf = || tines::block_on_managed(|| assert_eq!(thread::current().id(), caller));
        assert_eq!(handle.block_on(join_kind.tree(100, &leaf)), 100);
        handle.install(crate::thread_locals::use_wider_operations);
        assert_eq!(handle.metrics().threads, 0);
    });
}

/// The ways to end a pool that has tasks which never finish.
const ENDINGS: [fn(Pool); 3] = [
    drop,
    |pool| drop(pool.shutdown(Duration::ZERO)),
    |pool| drop(pool.shutdown(Duration::from_micros(500))),
];

/// A future that never ends. It hands out its waker, and spawns `respawn_count` more when it is dropped.
fn spawn_respawning_task(
    pool: &Handle,
    respawn_count: usize,
    alive: &Gauge,
    wakers: &Log<Waker>,
) -> tines::JoinHandle<()> {
    let on_drop = OnDrop::new(with!(pool, alive, wakers => move || {
        if respawn_count > 0 {
            drop(spawn_respawning_task(&pool, respawn_count - 1, &alive, &wakers));
        }
    }));
    let (guards, mut wakers) = ((on_drop, alive.enter()), Some(wakers.clone()));
    pool.spawn(poll_fn(move |context| {
        let _guards = &guards;
        if let Some(wakers) = wakers.take().filter(|_| respawn_count != 1) {
            wakers.push(context.waker().clone());
        }
        Poll::Pending
    }))
}

#[test]
pub fn spawns_and_wakes_may_race_the_end_of_the_pool() {
    run_cases(pairs(PARALLELISMS, ENDINGS), |(n, end)| {
        for round in 0..30 {
            let (pool, alive, wakers) = (build_pool(n), Gauge::new(), Log::new());
            let (handle, spawned, ended) = (pool.handle(), Counter::new(), Flag::new());
            let tasks = thread::scope(|scope| {
                scope.spawn(|| {
                    while !ended.is_set() {
                        wakers.entries().into_iter().for_each(Waker::wake);
                        thread::yield_now();
                    }
                });
                let spawner = scope.spawn(|| {
                    let task = |_| {
                        spawn_respawning_task(&handle, spawned.increment() % 3, &alive, &wakers)
                    };
                    (0..200).map(task).collect::<Vec<_>>()
                });
                spin_until(|| spawned.get() > 5 * round);
                end(pool);
                ended.set();
                spawner.join().unwrap()
            });
            for task in tasks {
                assert!(wait(task).unwrap_err().is_cancelled());
            }
            wait_until(|| alive.now() == 0);
        }
    });
}

#[test]
fn a_wake_under_a_lock_never_drops_the_future_that_takes_it() {
    run_cases(pairs(PARALLELISMS, ENDINGS), |(n, end)| {
        let (pool, wakers, dropping) = (build_pool(n), Log::new(), Flag::new());
        let lock = Arc::new(Mutex::new(0));
        let task = |_| {
            let guard = OnDrop::new(with!(lock, dropping => move || {
                dropping.set();
                *lock.lock().unwrap() += 1;
            }));
            pool.spawn(poll_fn(with!(wakers => move |context| {
                let _guard = &guard;
                wakers.push(context.waker().clone());
                Poll::<()>::Pending
            })))
        };
        let tasks: Vec<_> = (0..50).map(task).collect();
        wait_until(|| wakers.entries().len() == 50);

        // The first destructors wait for the lock, so the end is under way but cannot finish.
        let held = lock.lock().unwrap();
        let ending = thread::spawn(move || end(pool));
        dropping.sleep();
        wakers.entries().into_iter().for_each(Waker::wake);
        tasks.iter().for_each(|task| task.abort());
        drop(held);

        ending.join().unwrap();
        tasks.into_iter().for_each(|task| assert!(wait(task).is_err()));
        assert_eq!(*lock.lock().unwrap(), 50);
    });
}
