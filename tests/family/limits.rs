//! What the limit of `try_map` bounds.

use std::sync::mpsc;

use tines::{managed_block, try_map, yield_now};

use crate::common::*;

#[test]
fn the_limit_is_reached_and_never_passed_by_calls_or_by_items_taken() {
    run_cases(pairs(PARALLELISMS, [1, 2, 17, 18, 300]), |(workers, limit)| {
        let (taken, started, full) = (Gauge::new(), Counter::new(), Flag::new());
        let items = (0..1000).map(|n| (n, taken.enter()));
        let call = async |(n, _presence)| {
            if started.increment() == limit {
                full.set();
            }
            full.suspend().await;
            yield_now().await;
            Ok::<_, ()>(n)
        };
        let outputs = build_pool(workers).block_on(try_map(items, limit, call));
        assert_eq!(outputs, Ok((0..1000).collect()));
        assert_eq!(taken.peak(), limit);
    });
}

#[test]
fn a_slow_call_does_not_hold_up_those_behind_it() {
    each_pool(|pool| {
        let last_ran = Flag::new();
        let call = async |n| {
            match n {
                0 => last_ran.suspend().await,
                999 => last_ran.set(),
                _ => {}
            }
            Ok::<_, ()>(n)
        };
        assert_eq!(pool.block_on(try_map(0..1000, 2, call)), Ok((0..1000).collect()));
    });
}

#[test]
fn an_error_ends_an_endless_iterator_at_any_limit() {
    run_cases(pairs(PARALLELISMS, [1, 50, usize::MAX]), |(workers, limit)| {
        let call = async |n: u64| if n == 5000 { Err(n) } else { Ok(()) };
        assert_eq!(build_pool(workers).block_on(try_map(0.., limit, call)), Err(5000));
    });
}

#[test]
fn a_range_that_ends_at_the_largest_integer_is_mapped_whole() {
    let outputs = tines::block_on(try_map(0..=u8::MAX, 7, async |n| Ok::<_, ()>(n)));
    assert_eq!(outputs, Ok((0..=u8::MAX).collect()));
}

#[test]
fn an_iterator_that_has_ended_is_not_asked_again() {
    each_pool(|pool| {
        let asked = Counter::new();
        let items = std::iter::from_fn(|| Some(asked.increment()).filter(|&n| n != 100));
        let outputs = pool.block_on(try_map(items, 8, async |n| {
            yield_now().await;
            Ok::<_, ()>(n)
        }));
        assert_eq!((outputs, asked.get()), (Ok((1..100).collect()), 100));
    });
}

#[test]
fn the_iterator_may_block_until_a_call_feeds_it() {
    each_pool(|pool| {
        let (sender, receiver) = mpsc::channel();
        sender.send(0).unwrap();
        let items = std::iter::from_fn(move || managed_block(&receiver).ok()).take(50);
        let call = async |n| {
            yield_now().await;
            sender.send(n + 1).map(|()| n)
        };
        assert_eq!(pool.block_on(try_map(items, 4, call)), Ok((0..50).collect()));
    });
}

#[test]
fn a_panic_of_the_iterator_reaches_the_caller() {
    each_pool(|pool| {
        let items = (0..).inspect(|&n| _ = (n == 100).then(|| panic_with_label("iterator")));
        let call = try_map(items, 40, async |_| {
            yield_now().await;
            Ok::<_, ()>(())
        });
        assert_eq!(label_of(panic_of(|| pool.block_on(call))), "iterator");
    });
}

#[test]
fn a_bounded_walk_recurses_while_it_holds_its_place() {
    fn walk(depth: u32, limit: usize) -> impl Future<Output = Result<u32, ()>> + Send {
        async move {
            yield_now().await;
            let branches = if depth == 0 { 0 } else { 4 };
            let sizes = try_map(0..branches, limit, async |_| walk(depth - 1, limit).await).await?;
            Ok(1 + sizes.iter().sum::<u32>())
        }
    }
    run_cases(pairs(PARALLELISMS, [1, 2]), |(workers, limit)| {
        assert_eq!(spawn_and_wait(&pool_without_spares(workers), walk(4, limit)), Ok(341));
    });
}

#[test]
#[should_panic = "needs a limit of at least 1"]
fn a_limit_of_zero_is_refused_at_the_call() {
    drop(try_map(0..1, 0, async |n| Ok::<_, ()>(n)));
}

#[test]
fn an_error_cancels_every_other_call_at_once_and_wins_at_any_limit() {
    run_cases([3, 20, 300], |limit| {
        let (started, gave_up) = (Counter::new(), Counter::new());
        let [first_runs, neighbour_runs] = [Flag::new(), Flag::new()];
        let call = async |n| {
            started.increment();
            if n == limit - 1 {
                first_runs.suspend().await;
                neighbour_runs.suspend().await;
                return Err("first");
            }
            if n != 0 && n != limit - 2 {
                return std::future::pending::<Result<(), _>>().await;
            }
            yield_now().await;
            tines::block_on_managed(|| {
                wait_until(|| started.get() == limit);
                if n == 0 { &first_runs } else { &neighbour_runs }.set();
                wait_until(tines::is_cancelled);
                // Neither ends until the other has heard of the error too.
                gave_up.increment();
                wait_until(|| gave_up.get() == 2);
            });
            Err("gave up")
        };
        assert_eq!(build_pool(1).block_on(try_map(0..limit, limit, call)), Err("first"));
    });
}
