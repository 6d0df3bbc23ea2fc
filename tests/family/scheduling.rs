//! `join_all` keeps every child within reach of other workers, and gives way to other tasks.

use std::future::poll_fn;
use std::time::Duration;

use futures::channel::oneshot;
use tines::{Step, divide_and_conquer, join_all, try_map, yield_now};

use crate::common::*;

#[test]
fn every_worker_takes_part_wherever_the_heavy_children_are() {
    run_cases(pairs([2, 8], [8, 16, 5000]), |(workers, len)| {
        let pool = build_pool(workers);
        for first in [0, (len - workers) / 2, len - workers] {
            let meeting = &SpinBarrier::new(workers);
            let child = |index| async move {
                if (first..first + workers).contains(&index) {
                    meeting.wait();
                }
            };
            assert_eq!(pool.block_on(join_all((0..len).map(child))).len(), len);
        }
    });
}

#[test]
fn a_blocked_child_is_released_by_the_last_even_after_yields() {
    each_pool(|pool| {
        let released = &Flag::new();
        let child = |index| async move {
            match index {
                0 => released.block(),
                399 => released.set(),
                _ => compute_for(Duration::from_micros(50)),
            }
            index
        };
        assert!(pool.block_on(join_all((0..400).map(child))).into_iter().eq(0..400));
    });
}

#[test]
fn blocking_is_compensated_in_every_operation() {
    watchdog(|| {
        let pool = build_pool(1);
        let barrier = std::sync::Barrier::new(8);
        let meet = || usize::from(tines::block_on_managed(|| barrier.wait()).is_leader());
        let leaders = pool.block_on(join_all((0..8).map(|_| async { meet() })));
        assert_eq!(leaders.iter().sum::<usize>(), 1);
        let leaders = pool.block_on(try_map(0..24, 8, async |_| Ok::<_, ()>(meet())));
        assert_eq!(leaders.unwrap().iter().sum::<usize>(), 3);
        let step = async |n| if n == 1 { Step::Done(meet()) } else { Step::Split(n / 2, n / 2) };
        assert_eq!(pool.block_on(divide_and_conquer(8, step, |a, b| a + b)), 1);
    });
}

#[test]
fn a_long_call_lets_another_task_run_and_loses_no_child() {
    watchdog(|| {
        let task = async {
            let other = &tines::spawn(async {});
            let child = |index| async move {
                if !other.is_finished() {
                    compute_for(Duration::from_micros(100));
                }
                (index, other.is_finished())
            };
            join_all((0..200_000).map(child)).await
        };
        let outputs = spawn_and_wait(&pool_without_spares(1), task);
        assert!(outputs.iter().map(|output| output.0).eq(0..200_000));
        assert!(outputs[199_999].1);
    });
}

#[test]
fn thread_starts_no_child_after_it_saw_abort() {
    run_cases(PARALLELISMS, |parallelism| {
        let (started_count, live) = (Counter::new(), Gauge::new());
        let create_child = |_| {
            let (started_count, guard) = (started_count.clone(), live.enter());
            async move {
                let _guard = guard;
                started_count.increment();
                spin_until(tines::is_cancelled);
            }
        };
        let pool = pool_without_spares(parallelism);
        let task = pool.spawn(join_all((0..100_000).map(create_child).collect::<Vec<_>>()));
        wait_until(|| started_count.get() > 0);
        task.abort();
        assert!(wait(task).unwrap_err().is_cancelled());
        assert!(started_count.get() <= parallelism, "{} children ran", started_count.get());
        assert_eq!(live.now(), 0);
    });
}

#[test]
fn a_wake_polls_only_the_child_that_it_is_for() {
    each_pool(|pool| {
        let polls = &Counter::new();
        let (senders, receivers): (Vec<_>, Vec<_>) = (0..300).map(|_| oneshot::channel()).unzip();
        let counted = |mut receiver: oneshot::Receiver<()>| {
            poll_fn(move |cx| {
                polls.increment();
                std::pin::Pin::new(&mut receiver).poll(cx)
            })
        };
        let send_one_by_one = async {
            for sender in senders {
                yield_now().await;
                sender.send(()).unwrap();
            }
        };
        let all = join_all(receivers.into_iter().map(counted));
        pool.block_on(futures::future::join(all, send_one_by_one));
        assert!(polls.get() <= 600, "{} polls", polls.get());
    });
}
