//! The ways to start a task, and to end one.

use std::hint::black_box;
use std::panic::resume_unwind;

use futures_lite::future;
use tines::{Order, Pool, Priority};

use super::{NANOSECONDS, per_call, row};
use crate::executors::{Executor, Unwrap, Workload, race, race_pool, total};
use crate::harness::{Bench, Clock, Race, Target};
use crate::pools::THREADS;
use crate::tasks::{Fib, Spawn, batches};

pub fn spawning(bench: &mut Bench) {
    bench.row(
        "call/spawn-await",
        "20,000 tasks from a task, each awaited at once",
        Target::None,
        || race(THREADS, &SpawnAndAwait),
    );
    bench.row("call/spawn-large", "10 × 1,000 tasks of 16 KiB each", Target::None, || {
        race(THREADS, &LargeFutures)
    });
    bench.row(
        "call/spawn-fifo",
        "10 × 10,000 tasks from a task, with `Order::Fifo`",
        Target::None,
        || {
            let pool = Pool::builder().parallelism(THREADS).order(Order::Fifo).build();
            race_pool(pool.unwrap(), &Spawn(10_000))
        },
    );
    row(bench, "spawn-handle", "10 × 10,000 tasks from a task, through a `Handle`", |p| {
        Race::new(|_| {
            let handle = p.tines.handle();
            p.tines.run(batches(10_000, move |i| Unwrap(handle.spawn(async move { i }))))
        })
        .peer("tokio", |_| {
            let handle = p.tokio.handle().clone();
            p.tokio.run(batches(10_000, move |i| Unwrap(handle.spawn(async move { i }))))
        })
        .run()
    });
    row(bench, "spawn-priority", "10 × 10,000 tasks from a task, at three priorities", |p| {
        Race::new(|_| {
            let handle = p.tines.handle();
            p.tines.run(batches(10_000, move |i| {
                let priority = [Priority::High, Priority::Normal, Priority::Low][i as usize % 3];
                Unwrap(handle.task().priority(priority).spawn(async move { i }))
            }))
        })
        .peer("tokio", |clock| Spawn(10_000).run(&p.tokio, clock))
        .run()
    });
    row(bench, "spawn-named", "10 × 10,000 named tasks from a task; tokio's have no name", |p| {
        Race::new(|_| {
            let handle = p.tines.handle();
            p.tines.run(batches(10_000, move |i| {
                Unwrap(handle.task().name("request").spawn(async move { i }))
            }))
        })
        .peer("tokio", |clock| Spawn(10_000).run(&p.tokio, clock))
        .run()
    });
    row(bench, "spawn-in-runtime", "fib(22), a task per call, that carry a tokio runtime", |p| {
        Race::new(|clock| {
            let _entered = p.tokio.enter();
            Fib(22).run(&p.tines, clock)
        })
        .peer("tokio", |clock| Fib(22).run(&p.tokio, clock))
        .run()
    });
    row(bench, "spawn-global", "10 × 10,000 tasks from outside, on the global pool", |p| {
        let _entered = p.tokio.enter();
        Race::new(|_| tines::block_on(batches(10_000, |i| Unwrap(tines::spawn(async move { i })))))
            .peer("tokio", |_| {
                p.tokio.block_on(batches(10_000, |i| Unwrap(tokio::spawn(async move { i }))))
            })
            .run()
    });
    row(bench, "spawn-in-fork", "25,000 tasks from each side of a fork", |p| {
        let ours = || (0..25_000).map(|i| Unwrap(tines::spawn(async move { i }))).collect();
        let theirs = || (0..25_000).map(|i| p.tokio.spawn_outside(async move { i })).collect();
        Race::new(|_| {
            let (a, b) = p.tines.install(|| tines::fork_join(ours, ours));
            p.tines.block_on(async { total(a).await + total(b).await })
        })
        .peer("tokio + rayon", |_| {
            let (a, b) = p.rayon.join(theirs, theirs);
            p.tokio.block_on(async { total(a).await + total(b).await })
        })
        .run()
    });
    row(bench, "spawn-compute", "10 × 1,000 `spawn_compute` calls from a task", |p| {
        Race::new(|_| p.tines.run(batches(1000, |i| Unwrap(tines::spawn_compute(move || i)))))
            .peer("tokio + rayon", |_| {
                let rayon = p.rayon.clone();
                p.tokio.run(batches(1000, move |i| {
                    let (done, result) = tokio::sync::oneshot::channel();
                    rayon.spawn(move || _ = done.send(i));
                    Unwrap(result)
                }))
            })
            .run()
    });
    row(bench, "spawn-blocking", "10 × 1,000 `spawn_blocking` calls from a task", |p| {
        Race::new(|_| p.tines.run(batches(1000, |i| Unwrap(tines::spawn_blocking(move || i)))))
            .peer("tokio", |_| {
                p.tokio.run(batches(1000, |i| Unwrap(tokio::task::spawn_blocking(move || i))))
            })
            .run()
    });
    row(bench, "blocking-outside", "a `Handle::spawn_blocking` round trip from outside", |p| {
        Race::new(per_call(1000, |i| p.tines.block_on(p.tines.spawn_blocking(move || i)).unwrap()))
            .peer(
                "tokio",
                per_call(1000, |i| p.tokio.block_on(p.tokio.spawn_blocking(move || i)).unwrap()),
            )
            .on(NANOSECONDS)
            .run()
    });
}

pub fn ending(bench: &mut Bench) {
    row(bench, "abort", "10,000 tasks that never finish, aborted and awaited", |p| {
        async fn abort_all<H: Future<Output = Result<(), E>>, E>(
            spawn: fn() -> H,
            abort: fn(&H),
        ) -> u64 {
            let tasks: Vec<_> = (0..10_000).map(|_| spawn()).collect();
            future::yield_now().await;
            tasks.iter().for_each(abort);
            let failed = |task: H| async { u64::from(task.await.is_err()) };
            total(tasks.into_iter().map(failed).collect()).await
        }
        Race::new(|_| {
            p.tines.run(abort_all(|| tines::spawn(future::pending()), |task| task.abort()))
        })
        .peer("tokio", |_| {
            p.tokio.run(abort_all(|| tokio::spawn(future::pending()), |task| task.abort()))
        })
        .run()
    });
    row(bench, "panic", "10 × 500 tasks that panic", |p| {
        // Unlike `panic!`, this prints nothing.
        async fn fail() {
            resume_unwind(Box::new(()))
        }
        async fn failed<E>(task: impl Future<Output = Result<(), E>>) -> u64 {
            task.await.is_err().into()
        }
        Race::new(|_| p.tines.run(batches(500, |_| failed(tines::spawn(fail())))))
            .peer("tokio", |_| p.tokio.run(batches(500, |_| failed(tokio::spawn(fail())))))
            .run()
    });
    row(bench, "quiescent", "waiting for 50,000 tasks: `quiescent`, against a `JoinSet`", |p| {
        Race::new(|_| {
            (0..50_000).for_each(|_| drop(p.tines.spawn(async {})));
            p.tines.block_on(p.tines.quiescent());
        })
        .peer("tokio", |_| {
            let mut tasks = tokio::task::JoinSet::new();
            (0..50_000).for_each(|_| drop(tasks.spawn_on(async {}, p.tokio.handle())));
            p.tokio.block_on(tasks.join_all());
        })
        .run()
    });
}

struct SpawnAndAwait;

impl Workload for SpawnAndAwait {
    fn run<E: Executor>(&self, executor: &E, _: &mut Clock) -> u64 {
        executor.run(async {
            let mut sum = 0;
            for i in 0..20_000 {
                sum += E::spawn(async move { i }).await;
            }
            sum
        })
    }
}

struct LargeFutures;

impl Workload for LargeFutures {
    fn run<E: Executor>(&self, executor: &E, _: &mut Clock) -> u64 {
        executor.run(batches(1000, |i| {
            let payload = [i; 2048];
            E::spawn(async move { black_box(&payload)[0] })
        }))
    }
}
