//! Both joins compute the right thing, borrow, and run their sides in parallel.

use std::hint::black_box;
use std::pin::pin;
use std::time::Duration;

use async_io::Timer;
use tines::{fork_join, join, yield_now};

use crate::common::*;

#[test]
pub fn every_leaf_of_a_tree_runs_once() {
    run_cases(pairs(PARALLELISMS, JoinKind::BOTH), |(n, join_kind)| {
        let pool = build_pool(n);
        let count = move || async move {
            let ran = Counter::new();
            (join_kind.tree(20_000, &|| _ = ran.increment()).await, ran.get())
        };
        assert_eq!(pool.block_on(count()), (20_000, 20_000));
        assert_eq!(spawn_and_wait(&pool, count()), (20_000, 20_000));
    });
}

#[test]
fn stolen_sides_write_to_borrowed_locals() {
    run_cases(pairs(PARALLELISMS, JoinKind::BOTH), |(n, join_kind)| {
        let mut numbers = [0; 6];
        let (low, high) = numbers.split_at_mut(3);
        build_pool(n).block_on(join_kind.join_stolen(|| low.fill(1), || high.fill(2)));
        assert_eq!(numbers, [1, 1, 1, 2, 2, 2]);
    });
}

#[test]
fn a_child_is_a_future_a_closure_or_an_async_closure() {
    async fn length(text: &str) -> usize {
        yield_now().await;
        text.len()
    }
    each_pool(|pool| {
        spawn_and_wait(&pool, async {
            let mut text = String::from("four");
            assert_eq!(join(length(&text), || length(&text[1..])).await, (4, 3));
            assert_eq!(join(async || text.len(), async { &text[..1] }).await, (4, "f"));
            join(async || text.push('!'), async {}).await;
            assert_eq!(join(async {}, async move || text).await.1, "four!");
        });
    });
}

#[test]
pub fn children_keep_their_borrows_across_suspensions() {
    #[expect(clippy::manual_async_fn, reason = "a recursive `async fn` cannot be proven `Send`")]
    fn double(numbers: &mut [u64]) -> impl Future<Output = ()> + Send {
        async move {
            if let [number] = numbers {
                match *number % 3 {
                    0 => yield_now().await,
                    1 => _ = Timer::after(Duration::from_micros(*number)).await,
                    _ => {}
                }
                *number *= 2;
                return;
            }
            let (low, high) = numbers.split_at_mut(numbers.len() / 2);
            join(async || double(low).await, double(high)).await;
        }
    }
    each_pool(|pool| {
        let mut numbers: Vec<u64> = (0..1000).collect();
        pool.block_on(double(&mut numbers));
        let numbers = spawn_and_wait(&pool, async move {
            double(&mut numbers).await;
            numbers
        });
        assert!(numbers.into_iter().eq((0..4000).step_by(4)));
    });
}

#[test]
fn over_aligned_children_are_aligned() {
    #[repr(align(4096))]
    struct Page(u8);
    async fn misalignment() -> usize {
        let page = Page(0);
        yield_now().await;
        black_box(&raw const page).addr() % align_of::<Page>() + usize::from(page.0)
    }
    each_pool(|pool| {
        for _ in 0..20 {
            assert_eq!(pool.block_on(join(misalignment, misalignment())), (0, 0));
        }
    });
}

#[test]
fn a_join_that_is_never_polled_drops_its_children_unstarted() {
    let (ran, dropped) = (Counter::new(), Counter::new());
    let child = || {
        let (ran, guard) = (&ran, dropped.on_drop());
        async move || (ran.increment(), drop(guard))
    };
    drop(join(child(), child()()));
    assert_eq!((ran.get(), dropped.get()), (0, 2));
}

#[test]
fn dropping_a_half_finished_join_drops_the_output_and_the_other_child() {
    run_cases(pairs(PARALLELISMS, [false, true]), |(n, left_finishes)| {
        let (started, dropped) = (Counter::new(), Counter::new());
        let child = async |finishes: bool| {
            let guard = dropped.on_drop();
            started.increment();
            if !finishes {
                std::future::pending::<()>().await;
            }
            guard
        };
        build_pool(n).install(|| {
            let mut both = pin!(join(child(left_finishes), child(!left_finishes)));
            while started.get() < 2 {
                assert!(poll_once(both.as_mut()).is_pending());
            }
            assert_eq!(dropped.get(), 0);
        });
        assert_eq!(dropped.get(), 2);
    });
}

/// Joins two sides that never fork and that each wait for the other to start.
async fn meet(join_kind: JoinKind) {
    let meeting = SpinBarrier::new(2);
    join_kind.join(|| meeting.wait(), || meeting.wait()).await;
}

#[test]
pub fn two_sides_meet_on_an_idle_pool() {
    run_cases(pairs([2, 8], JoinKind::BOTH), |(n, join_kind)| {
        let pool = pool_without_spares(n);
        for _ in 0..10 {
            pool.block_on(meet(join_kind));
            std::thread::sleep(NEGATIVE_CHECK_DELAY / 10);
            spawn_and_wait(&pool, meet(join_kind));
        }
    });
}

#[test]
fn two_sides_meet_after_a_million_tiny_joins() {
    run_cases(pairs([2, 8], JoinKind::BOTH), |(n, join_kind)| {
        spawn_and_wait(&pool_without_spares(n), async move {
            join_kind.tree(1_000_001, &|| {}).await;
            meet(join_kind).await;
        });
    });
}

#[test]
pub fn two_sides_meet_forty_forks_deep() {
    fn descend_sync(depth: u32) {
        match depth {
            0 => wait(meet(JoinKind::Sync)),
            _ => fork_join(|| descend_sync(depth - 1), || {}).0,
        }
    }
    #[expect(clippy::manual_async_fn, reason = "a recursive `async fn` cannot be proven `Send`")]
    fn descend_async(depth: u32) -> impl Future<Output = ()> + Send {
        async move {
            match depth {
                0 => meet(JoinKind::Async).await,
                _ => join(|| descend_async(depth - 1), async {}).await.0,
            }
        }
    }
    run_cases([2, 8], |n| {
        let pool = pool_without_spares(n);
        pool.install(|| descend_sync(40));
        pool.block_on(descend_async(40));
        spawn_and_wait(&pool, async { descend_sync(40) });
        spawn_and_wait(&pool, descend_async(40));
    });
}

#[test]
pub fn a_tree_spreads_over_every_worker() {
    run_cases(pairs([2, 8], JoinKind::BOTH), |(n, join_kind)| {
        // In a wide async tree, a child that yielded may have no idle joiner of its own.
        let pool = match join_kind {
            JoinKind::Async if n > 2 => build_pool(n),
            _ => pool_without_spares(n),
        };
        spawn_and_wait(&pool, async move {
            let meeting = SpinBarrier::new(n);
            join_kind.tree(n as u64, &|| meeting.wait()).await
        });
    });
}

#[test]
fn more_outside_callers_than_slots_all_finish() {
    run_cases(pairs(PARALLELISMS, JoinKind::BOTH), |(n, join_kind)| {
        let (pool, all_inside) = (build_pool(n), SpinBarrier::new(n + 3));
        std::thread::scope(|scope| {
            for _ in 0..n + 3 {
                scope.spawn(|| {
                    let leaves = pool.block_on(async {
                        all_inside.wait();
                        join_kind.tree(2000, &|| {}).await
                    });
                    assert_eq!(leaves, 2000);
                });
            }
        });
    });
}
