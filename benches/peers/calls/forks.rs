//! The places that a join can be called from, and the kinds of child that it takes.

use std::hint::black_box;

use super::{NANOSECONDS, Pools, in_task, per_call, row, row_with_target};
use crate::executors::{Executor, Job};
use crate::forkers::{Rayon, Tines};
use crate::harness::{Bench, Outcome, Race, Target};
use crate::trees::{fib, fib_async};

pub fn rows(bench: &mut Bench) {
    row(bench, "fork-global", "one empty `fork_join` from outside, on the global pool", |p| {
        Race::new(per_call(2000, |i| tines::fork_join(|| i, || i).1))
            .peer("rayon", per_call(2000, |i| p.rayon.join(|| i, || i).1))
            .on(NANOSECONDS)
            .run()
    });
    row(bench, "fork-loop", "empty `fork_join` calls, one after another in a task", |p| {
        let ours = per_call(100_000, |i| tines::fork_join(|| i, || i).1);
        let theirs = per_call(100_000, |i| rayon::join(|| i, || i).1);
        Race::new(in_task(&p.tines, ours))
            .peer("rayon", |clock| p.rayon.install(|| theirs(clock)))
            .on(NANOSECONDS)
            .run()
    });
    row(bench, "fork-in-task", "fib(28) by `fork_join` in a task", |p| {
        race_fib(p, || p.tines.run(async { fib::<Tines>((), black_box(28)) }))
    });
    row(bench, "fork-in-compute", "fib(28) by `fork_join` under `Handle::spawn_compute`", |p| {
        let task = || p.tines.spawn_compute(|| fib::<Tines>((), black_box(28)));
        race_fib(p, || p.tines.block_on(task()).unwrap())
    });
    row(bench, "join-in-task", "fib(28) by async `join` in a task", |p| {
        race_fib(p, || p.tines.run(fib_async(black_box(28))))
    });
    let work = "fib(28) by async `join` of futures, not closures";
    row_with_target(bench, "join-futures", work, Target::SpeedUp(1.2), |p| {
        fn fib(n: u32) -> impl Future<Output = u64> + Send {
            async move {
                if n < 2 {
                    return n.into();
                }
                let (a, b) = tines::join(fib(n - 1), fib(n - 2)).await;
                a + b
            }
        }
        race_fib(p, || p.tines.block_on(fib(black_box(28))))
    });
    row_with_target(
        bench,
        "join-suspend",
        "16,384 leaves that each yield once: `join`, against a task a side",
        Target::SpeedUp(1.5),
        |p| {
            fn joined(depth: u32) -> impl Job<u64> {
                async move {
                    if depth == 0 {
                        tines::yield_now().await;
                        return 1;
                    }
                    let (a, b) = tines::join(|| joined(depth - 1), || joined(depth - 1)).await;
                    a + b
                }
            }
            fn spawned(depth: u32) -> impl Job<u64> {
                async move {
                    if depth == 0 {
                        tokio::task::yield_now().await;
                        return 1;
                    }
                    let (a, b) =
                        (tokio::spawn(spawned(depth - 1)), tokio::spawn(spawned(depth - 1)));
                    a.await.unwrap() + b.await.unwrap()
                }
            }
            Race::new(|_| p.tines.run(joined(14))).peer("tokio", |_| p.tokio.run(spawned(14))).run()
        },
    );
}

pub(super) fn race_fib(p: &Pools, tines: impl Fn() -> u64) -> Outcome {
    Race::new(|_| tines())
        .peer("rayon", |_| p.rayon.install(|| fib::<Rayon>((), black_box(28))))
        .run()
}
