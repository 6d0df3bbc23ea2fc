//! Thread-local destructors run before a pool has ended, and may use pools themselves.

use std::any::Any;
use std::cell::RefCell;
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Duration;

use tines::{Handle, block_on, block_on_managed, spawn};

use crate::common::*;

thread_local! {
    static AT_EXIT: RefCell<Vec<Box<dyn Any>>> = const { RefCell::new(Vec::new()) };
}

fn at_thread_exit(action: impl FnOnce() + 'static) {
    AT_EXIT.with_borrow_mut(|actions| actions.push(Box::new(OnDrop::new(action))));
}

#[test]
fn every_thread_has_run_its_destructors_when_shutdown_returns_ok() {
    // With no keep-alive, the spares are already on their way out when the shutdown begins.
    run_cases(pairs(PARALLELISMS, [Duration::ZERO, Duration::MAX]), |(n, keep_alive)| {
        let (threads, destroyed) = (Threads::new(), Counter::new());
        let pool = threads.watch(builder(n)).keep_alive(keep_alive).build().unwrap();
        let barrier = Arc::new(Barrier::new(12));
        wait_all((0..12).map(|_| {
            pool.spawn(with!(barrier, destroyed => async move {
                at_thread_exit(move || {
                    thread::sleep(NEGATIVE_CHECK_DELAY);
                    destroyed.increment();
                });
                block_on_managed(|| barrier.wait());
            }))
        }));
        pool.shutdown(TEST_TIMEOUT).unwrap();
        assert_eq!((destroyed.get(), threads.alive.now()), (12, 0));
    });
}

/// Uses what is built on the joins, with children that suspend.
pub fn use_wider_operations() {
    tines::task_local! { static ADDEND: u64; }
    let add = async |n: u64| {
        async_io::Timer::after(Duration::from_micros(100)).await;
        Ok::<_, ()>(n + ADDEND.get())
    };
    ADDEND.sync_scope(1, || {
        assert_eq!(block_on(tines::try_join_all((0..20).map(add))), Ok((1..=20).collect()));
        assert_eq!(block_on(tines::try_map(0..20, 4, add)), Ok((1..=20).collect()));
        let (mut called, mut awaited) = (0, Err(()));
        tines::scope(|s| {
            s.spawn(|| called = ADDEND.get());
            s.spawn_future(async { awaited = add(1).await });
        });
        assert_eq!((called, awaited), (1, Ok(2)));
    });
    let mut numbers = tines::par::collect(0..10_000_u32, |part| part.map(|n| n * 7919 % 10_000));
    tines::par::sort(&mut numbers);
    assert!(numbers.into_iter().eq(0..10_000));
}

/// Uses each part of the current pool, and returns 203.
fn use_everything() -> u64 {
    let tasks = [spawn(async { 1 }), tines::spawn_blocking(|| 1), tines::spawn_compute(|| 1)];
    let from_tasks: u64 = tasks.into_iter().map(|task| block_on(task).unwrap()).sum();
    assert!(!tines::is_cancelled());
    for join_kind in JoinKind::BOTH {
        block_on(join_kind.join_stolen(|| {}, || {}));
    }
    use_wider_operations();
    from_tasks + block_on_managed(|| sync_tree(100, &|| {})) + block_on(async_tree(100, &|| {}))
}

#[test]
fn everything_works_in_a_destructor_of_an_outside_thread() {
    // The two orders put the destructor before and after those of the crate's own thread-locals.
    run_cases(pairs(PARALLELISMS, [true, false]), |(n, used_first)| {
        let (pool, results) = (build_pool(n), Log::new());
        let handle = pool.handle();
        let body = with!(results => move || {
            if used_first {
                handle.install(use_everything);
            }
            at_thread_exit(with!(handle => move || results.push(handle.install(use_everything))));
            handle.install(use_everything);
        });
        thread::spawn(body).join().unwrap();
        assert_eq!(results.entries(), [203]);
    });
}

#[test]
fn the_global_pool_works_in_a_destructor_of_another_pools_worker() {
    in_own_process(|| {
        let (pool, results) = (build_pool(2), Log::new());
        spawn_and_wait(
            &pool,
            with!(results => async move {
                at_thread_exit(move || results.push(Handle::global().install(use_everything)));
            }),
        );
        drop(pool);
        assert_eq!(results.entries(), [203]);
    });
}

#[test]
fn a_pool_and_a_suspended_join_may_be_dropped_in_a_destructor() {
    run_cases(PARALLELISMS, |n| {
        let (threads, dropped) = (Threads::new(), Counter::new());
        let pool = threads.watch(builder(n)).build().unwrap();
        let child = || {
            let guard = dropped.on_drop();
            async move { (std::future::pending::<()>().await, drop(guard)) }
        };
        let (task, left, right) = (pool.spawn(child()), child(), child());
        let body = move || {
            at_thread_exit(|| {});
            let mut suspended = Box::pin(tines::join(left, right));
            assert!(pool.install(|| poll_once(suspended.as_mut())).is_pending());
            at_thread_exit(move || drop((pool, suspended)));
        };
        thread::spawn(body).join().unwrap();
        assert!(wait(task).unwrap_err().is_cancelled());
        assert_eq!((dropped.get(), threads.alive.now()), (3, 0));
    });
}

#[test]
fn a_pool_may_be_dropped_in_a_destructor_of_its_own_spare() {
    watchdog(|| {
        let threads = Threads::new();
        let pool = threads.watch(builder(1)).keep_alive(Duration::ZERO).build().unwrap();
        let (handle, dropped) = (pool.handle(), Flag::new());
        let owner = Arc::new(std::sync::Mutex::new(Some(pool)));
        let barrier = Arc::new(Barrier::new(3));
        for _ in 0..3 {
            drop(handle.spawn(with!(owner, barrier, dropped => async move {
                block_on_managed(|| barrier.wait());
                at_thread_exit(move || {
                    let pool = owner.lock().unwrap().take();
                    if let Some(pool) = pool {
                        drop(pool);
                        dropped.set();
                    }
                });
            })));
        }
        dropped.sleep();
        wait_until(|| threads.alive.now() == 0);
    });
}

#[test]
fn shutdown_times_out_on_a_destructor_that_blocks() {
    each_pool(|pool| {
        let release = Flag::new();
        let name = spawn_and_wait(
            &pool,
            with!(release => async move {
                at_thread_exit(move || release.sleep());
                thread_name()
            }),
        );
        let error = pool.shutdown(5 * NEGATIVE_CHECK_DELAY).unwrap_err();
        assert!(error.threads().contains(&name), "{error:?}");
        release.set();
    });
}
