//! Parallel streams: order, limits, progress beside a stalled consumer, and cancellation.

use std::future::pending;
use std::sync::mpsc;

use futures::{FutureExt, StreamExt, stream};
use tines::stream::{ParallelStreamExt, from_blocking_iter};
use tines::{block_on, block_on_managed, is_cancelled, yield_now};

use crate::common::*;

/// Suspends a number of times that depends on `item`, so that items finish out of order.
async fn delay_by_item(item: usize) -> usize {
    for _ in 0..item * 7 % 5 {
        yield_now().await;
    }
    item
}

#[test]
fn stages_keep_input_order_for_any_length_and_limit() {
    run_cases(pairs(PARALLELISMS, [1, 3, 64, usize::MAX]), |(parallelism, limit)| {
        let (pool, offset) = (build_pool(parallelism), 10);
        for length in [0, 1, 2, 500] {
            let source = stream::iter(0..length).then(delay_by_item);
            let shifted = source.par_map(limit, async |n| delay_by_item(n).await + offset);
            let outputs = pool.block_on(shifted.par_map(5, delay_by_item).collect());
            assert!(outputs.into_iter().eq(offset..length + offset));
        }
    });
}

#[test]
fn unordered_outputs_pass_slow_item_in_any_stage() {
    each_pool(|pool| {
        let others_consumed = Flag::new();
        let first_stage = stream::iter(0..100).par_map(2, async |n| {
            if n == 0 {
                others_consumed.suspend().await;
            }
            n
        });
        let stages = first_stage.par_map(2, delay_by_item).unordered();
        let mut outputs = pool.block_on(stages.consume(async |mut outputs| {
            let others: Vec<_> = outputs.by_ref().take(99).collect().await;
            others_consumed.set();
            assert_eq!(outputs.collect::<Vec<_>>().await, [0]);
            others
        }));
        outputs.sort_unstable();
        assert!(outputs.into_iter().eq(1..100));
    });
}

#[test]
fn items_run_in_parallel() {
    run_cases([2, 8], |parallelism| {
        let barrier = SpinBarrier::new(parallelism);
        let items = stream::iter(0..parallelism).par_map(parallelism, async |_| barrier.wait());
        assert_eq!(pool_without_spares(parallelism).block_on(items.collect()).len(), parallelism);
    });
}

#[test]
fn blocking_items_overlap_up_to_limit() {
    each_pool(|pool| {
        let (running, is_full) = (Gauge::new(), Flag::new());
        pool.block_on(stream::iter(0..200).par_for_each(20, async |_| {
            let _guard = running.enter();
            if running.now() == 20 {
                is_full.set();
            }
            is_full.block();
        }));
        assert_eq!(running.peak(), 20);
    });
}

#[test]
fn stalled_consumer_lets_stages_fill_their_limits_and_no_more() {
    run_cases(pairs(PARALLELISMS, [false, true]), |(parallelism, is_unordered)| {
        let (taken_count, finished_count) = (Counter::new(), Counter::new());
        let source = stream::repeat_with(|| taken_count.increment());
        let stages =
            source.par_map(3, delay_by_item).par_map(4, async |_| finished_count.increment());
        let stages = if is_unordered { stages.unordered() } else { stages };
        build_pool(parallelism).block_on(stages.consume(async |mut outputs| {
            for consumed_count in 0..20 {
                let expected = (consumed_count + 7, consumed_count + 4);
                block_on_managed(|| {
                    wait_until(|| {
                        let counts = (taken_count.get(), finished_count.get());
                        assert!(counts.0 <= expected.0 && counts.1 <= expected.1, "{counts:?}");
                        counts == expected
                    });
                });
                outputs.next().await.unwrap();
            }
        }));
    });
}

/// With `buffered`, the item that holds the lock is not polled while the consumer waits for it.
#[test]
fn consumer_and_items_share_async_lock_without_deadlock() {
    each_pool(|pool| {
        let lock = async_lock::Mutex::new(0);
        let items = stream::iter(0..200).par_map(8, async |_| {
            let mut count = lock.lock().await;
            yield_now().await;
            *count += 1;
        });
        pool.block_on(
            items.consume(|outputs| outputs.for_each(async |()| *lock.lock().await += 1)),
        );
        assert_eq!(lock.into_inner(), 400);
    });
}

#[test]
fn blocked_source_delays_neither_items_nor_consumer() {
    each_pool(|pool| {
        let (sender, receiver) = mpsc::channel();
        let items = from_blocking_iter(receiver).par_map(4, delay_by_item);
        pool.block_on(items.consume(async move |mut outputs| {
            for item in 0..50 {
                sender.send(item).unwrap();
                assert_eq!(outputs.next().await, Some(item));
            }
        }));
    });
}

#[test]
fn consumer_may_read_outputs_under_block_on() {
    each_pool(|pool| {
        let items = stream::iter(0..300).par_map(4, delay_by_item);
        assert_eq!(pool.block_on(items.consume(async |outputs| block_on(outputs.count()))), 300);
    });
}

#[test]
fn returning_consumer_cancels_items_and_waits_for_them() {
    each_pool(|pool| {
        let (live, is_blocked) = (Gauge::new(), Flag::new());
        let items = stream::iter(0..).par_map(8, async |n| {
            let _guard = live.enter();
            match n {
                0 => is_blocked.suspend().await,
                1 => block_on_managed(|| {
                    is_blocked.set();
                    wait_until(is_cancelled);
                }),
                _ => pending().await,
            }
            n
        });
        let mut future = items.consume(async |mut outputs| outputs.next().await);
        assert_eq!((pool.block_on(&mut future), live.now()), (Some(0), 0));
    });
}

#[test]
fn first_error_ends_endless_stream() {
    run_cases(pairs(PARALLELISMS, [1, 50]), |(parallelism, limit)| {
        let check = async |n| if delay_by_item(n).await == 500 { Err(n) } else { Ok(()) };
        let future = stream::iter(0..).par_try_for_each(limit, check);
        assert_eq!(build_pool(parallelism).block_on(future), Err(500));
    });
}

#[test]
fn panic_anywhere_reaches_caller_and_consumer_sees_no_false_end() {
    run_cases(pairs(PARALLELISMS, ["source", "item", "consumer"]), |(parallelism, site)| {
        let (live, saw_end) = (Gauge::new(), Flag::new());
        let fail_at = |label, n| {
            if (label, n) == (site, 50) {
                panic_with_label(label);
            }
        };
        let source = stream::iter(0..).inspect(|&n| fail_at("source", n));
        let items = source.par_map(8, async |n| {
            fail_at("item", delay_by_item(n).await);
            (n, live.enter())
        });
        let future = items.consume(async |mut outputs| {
            while let Some((n, _guard)) = outputs.next().await {
                fail_at("consumer", n);
            }
            saw_end.set();
        });
        assert_eq!(label_of(panic_of(|| build_pool(parallelism).block_on(future))), site);
        assert_eq!((live.now(), saw_end.is_set()), (0, false));
    });
}

#[test]
fn panic_of_item_releases_consumer_under_block_on() {
    each_pool(|pool| {
        let is_consuming = Flag::new();
        let items = stream::iter(0..).par_map(4, async |_| {
            is_consuming.suspend().await;
            panic_with_label("item");
        });
        let future = items.consume(async |outputs| {
            is_consuming.set();
            assert_eq!((block_on(outputs.count()), is_cancelled()), (0, true));
        });
        assert_eq!(label_of(panic_of(|| pool.block_on(future))), "item");
    });
}

#[test]
fn outputs_that_outlive_their_pipeline_end() {
    each_pool(|pool| {
        let items = stream::iter(0..).par_map(4, async |n| n);
        let escaped = pool.block_on(items.consume(async |outputs| outputs));
        let remaining: Vec<usize> = wait(escaped.collect());
        assert!(remaining.len() <= 4 && remaining.iter().copied().eq(0..remaining.len()));
    });
}

#[test]
fn par_map_is_lazy() {
    let taken_count = Counter::new();
    let stages = stream::repeat_with(|| taken_count.increment()).par_map(4, async |n| n);
    drop(stages.collect());
    assert_eq!(taken_count.get(), 0);
}

#[test]
fn limit_of_zero_panics_at_the_call() {
    let source = || stream::iter([1]);
    let payloads = [
        panic_of(|| source().par_map(0, async |n| n)),
        panic_of(|| source().par_map(1, async |n| n).par_map(0, async |n| n)),
        panic_of(|| source().par_for_each(0, async |_| ())),
        panic_of(|| source().par_try_for_each(0, |_| async {}.map(Ok::<(), ()>))),
    ];
    for payload in payloads {
        assert!(payload.downcast_ref::<String>().unwrap().contains("needs a limit of at least 1"));
    }
}

#[test]
fn cancellation_drops_source_that_blocked_item_waits_for() {
    each_pool(|pool| {
        let (is_blocked, (sender, receiver)) = (Flag::new(), mpsc::channel::<()>());
        let source = stream::iter([Ok(receiver), Err(sender)]);
        let items = source.par_map(1, async |end| {
            is_blocked.set();
            block_on_managed(move || end.unwrap().recv()).unwrap_err();
        });
        pool.block_on(items.consume(|_| is_blocked.suspend()));
    });
}
