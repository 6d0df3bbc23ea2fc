//! What a join does, and never does, while a thief has its other side.

use std::cell::Cell;
use std::future::poll_fn;
use std::hint::black_box;
use std::pin::pin;
use std::sync::{Mutex, OnceLock};
use std::thread;

use tines::{block_on, fork_join, spawn};

use crate::common::*;

/// Waits in a join inside `exclusively` while an unrelated fork, which calls it too, is on offer.
fn offer_unrelated_fork(
    n: usize,
    spares: usize,
    join_kind: JoinKind,
    exclusively: impl Fn(&dyn Fn()) + Sync,
) {
    let pool = builder(n).max_spares(spares).build().unwrap();
    let (stolen, offered, finished) = (Flag::new(), Flag::new(), Flag::new());
    let thief = || {
        stolen.set();
        offered.spin();
        compute_for(NEGATIVE_CHECK_DELAY);
    };
    let keep_on_offer = || {
        offered.set();
        finished.spin();
    };
    thread::scope(|scope| {
        scope.spawn(|| {
            stolen.sleep();
            pool.block_on(join_kind.join(keep_on_offer, || exclusively(&|| {})));
        });
        pool.install(|| exclusively(&|| block_on(join_kind.join_stolen(|| {}, thief)).0));
        finished.set();
    });
}

/// Parallelism and spares. Without spares the waiter is the only thread that has nothing to do.
const TEMPTING_POOLS: [(usize, usize); 4] = [(1, 256), (2, 0), (2, 256), (8, 256)];

#[test]
fn a_waiter_that_holds_a_mutex_runs_no_unrelated_fork() {
    run_cases(pairs(TEMPTING_POOLS, JoinKind::BOTH), |((n, spares), join_kind)| {
        let entries = Mutex::new(0);
        offer_unrelated_fork(n, spares, join_kind, |inside| {
            let mut entries = entries.lock().unwrap();
            inside();
            *entries += 1;
        });
        assert_eq!(entries.into_inner().unwrap(), 2);
    });
}

#[test]
fn a_waiter_inside_an_initialiser_runs_no_unrelated_fork() {
    run_cases(pairs(TEMPTING_POOLS, JoinKind::BOTH), |((n, spares), join_kind)| {
        let (once, callers) = (OnceLock::new(), Log::new());
        offer_unrelated_fork(n, spares, join_kind, |inside| {
            let thread_id = thread::current().id();
            let is_reentrant = once.get().is_none() && callers.entries().contains(&thread_id);
            assert!(!is_reentrant, "the unrelated fork ran inside the initialiser");
            callers.push(thread_id);
            once.get_or_init(inside);
        });
        assert_eq!(callers.entries().len(), 2);
    });
}

#[test]
fn nothing_unrelated_starts_on_top_of_a_waiting_join() {
    thread_local! {
        static POLLING: Cell<Option<usize>> = const { Cell::new(None) };
    }
    async fn task(id: usize, join_kind: JoinKind) -> u64 {
        let leaf = || {
            assert!(POLLING.get().is_none_or(|beneath| beneath == id), "a fork on another task");
            // Now and then a thief gives up its core, so that its joiner has to wait.
            if id.is_multiple_of(64) {
                thread::yield_now();
            }
        };
        let mut tree = pin!(join_kind.tree(8, &leaf));
        poll_fn(|context| {
            assert_eq!(POLLING.replace(Some(id)), None, "a task on another task");
            let poll = tree.as_mut().poll(context);
            POLLING.set(None);
            poll
        })
        .await
    }
    run_cases(pairs(PARALLELISMS, JoinKind::BOTH), |(n, join_kind)| {
        let pool = builder(n).stack_size(256 << 10).build().unwrap();
        assert_eq!(wait_all((0..10_000).map(|id| pool.spawn(task(id, join_kind)))), [8; 10_000]);
    });
}

#[test]
fn a_finished_join_returns_although_a_long_task_is_queued() {
    run_cases(pairs(TEMPTING_POOLS, JoinKind::BOTH), |((n, spares), join_kind)| {
        let pool = builder(n).max_spares(spares).build().unwrap();
        spawn_and_wait(&pool, async move {
            let (queued, returned) = (Flag::new(), Flag::new());
            let queue_long_task = || {
                let long = spawn(with!(returned => async move { returned.spin() }));
                queued.set();
                long
            };
            let thief = || {
                queued.spin();
                compute_for(NEGATIVE_CHECK_DELAY);
            };
            let (long, ()) = join_kind.join_stolen(queue_long_task, thief).await;
            returned.set();
            long.await.unwrap();
        });
    });
}

#[test]
pub fn a_waiter_helps_with_the_forks_of_its_thief() {
    run_cases(JoinKind::BOTH, |join_kind| {
        spawn_and_wait(&pool_without_spares(2), async move {
            let here = || thread::current().id();
            let thief = || {
                let meeting = SpinBarrier::new(2);
                let helped = || {
                    meeting.wait();
                    here()
                };
                fork_join(|| meeting.wait(), helped).1
            };
            let (waiter, helper) = join_kind.join_stolen(here, thief).await;
            assert_eq!(waiter, helper);
        });
    });
}

#[test]
fn a_task_that_a_waiter_declines_runs_elsewhere() {
    run_cases(pairs([2, 8], JoinKind::BOTH), |(n, join_kind)| {
        spawn_and_wait(&build_pool(n), async move {
            let ran = Flag::new();
            let queue_task = || drop(spawn(with!(ran => async move { ran.set() })));
            join_kind.join_stolen(queue_task, || ran.spin()).await;
        });
    });
}

#[test]
pub fn a_thief_touches_nothing_after_it_has_signalled() {
    const PATTERN: [u8; 16 << 10] = [0xA5; 16 << 10];
    #[inline(never)]
    fn reuse_the_stack_and_drop(pool: tines::Pool) {
        let mut stack = PATTERN;
        black_box(&mut stack);
        drop(pool);
        assert!(*black_box(&stack) == PATTERN);
    }
    run_cases(pairs([2, 8], JoinKind::BOTH), |(n, join_kind)| {
        for round in 0..100 {
            let pool = build_pool(n);
            assert_eq!(pool.block_on(join_kind.join_stolen(|| 0, || round)), (0, round));
            reuse_the_stack_and_drop(pool);
        }
    });
}
