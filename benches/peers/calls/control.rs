//! The calls that bound or inspect other work: timeouts, concurrency limits and task dumps.

use std::collections::HashMap;
use std::hint::black_box;
use std::panic::Location;
use std::sync::Mutex;
use std::time::Instant;

use futures_lite::future;
use tines::{ConcurrencyLimit, with_concurrency_limit};

use super::forks::race_fib;
use super::{CALLS, NANOSECONDS, Pools, in_task, per_call, row};
use crate::executors::{Executor, Job};
use crate::forkers::Tines;
use crate::harness::{Bench, Clock, Outcome, Race};
use crate::pools::{self, THREADS};
use crate::trees::fib;

pub fn rows(bench: &mut Bench) {
    #[cfg(feature = "time")]
    add_timer_rows(bench);
    #[cfg(not(feature = "time"))]
    for id in ["call/timeout-ready", "call/timeout-suspend", "call/sleep"] {
        bench.skip(id, "it needs the feature `time`");
    }
    let work = "`try_join!` of three ready futures, against tokio's, which is serial";
    row(bench, "try-join-macro", work, |p| {
        async fn succeed(i: u64) -> Result<u64, ()> {
            Ok(black_box(i))
        }
        race_awaits(
            p,
            async |i| tines::try_join!(succeed(i), succeed(i), succeed(i)).await.unwrap().2,
            async |i| tokio::try_join!(succeed(i), succeed(i), succeed(i)).unwrap().2,
        )
    });
    row(bench, "limit-fib", "fib(28) under `with_concurrency_limit`, against a rayon pool", |p| {
        let compute = || fib::<Tines>((), black_box(28));
        race_fib(p, || p.tines.install(|| with_concurrency_limit(THREADS, compute)))
    });
    row(bench, "limit-enter", "`ConcurrencyLimit::enter` in a task, against `install`", |p| {
        let limit: &_ = Box::leak(Box::new(ConcurrencyLimit::new(THREADS)));
        Race::new(in_task(&p.tines, per_call(2000, move |i| limit.enter(|| i))))
            .peer("rayon", per_call(2000, |i| p.rayon.install(|| i)))
            .on(NANOSECONDS)
            .run()
    });
    let work = "`dump_tasks` of 100,000 tasks, against a sorted copy of a locked map of them";
    row(bench, "dump-tasks", work, race_dump);
}

#[cfg(feature = "time")]
fn add_timer_rows(bench: &mut Bench) {
    use crate::executors::{Unwrap, total};
    use std::time::Duration;

    const TIMEOUT: Duration = Duration::from_secs(60);
    const DELAY: Duration = Duration::from_millis(5);
    row(bench, "timeout-ready", "`time::timeout` of a ready future", |p| {
        race_awaits(
            p,
            async |i| tines::time::timeout(TIMEOUT, async { i }).await.unwrap(),
            async |i| tokio::time::timeout(TIMEOUT, async { i }).await.unwrap(),
        )
    });
    row(bench, "timeout-suspend", "`time::timeout` of a future that yields once", |p| {
        race_awaits(
            p,
            async |_| tines::time::timeout(TIMEOUT, future::yield_now()).await.is_ok().into(),
            async |_| tokio::time::timeout(TIMEOUT, future::yield_now()).await.is_ok().into(),
        )
    });
    row(bench, "sleep", "10,000 tasks that each await a `time::sleep` of 5 ms", |p| {
        async fn sleep_in_tasks<T: Future<Output = u64>>(spawn: impl Fn(u64) -> T) -> u64 {
            total((0..10_000).map(spawn).collect()).await
        }
        let ours = |i| async move { (tines::time::sleep(DELAY).await, i).1 };
        let theirs = |i| async move { (tokio::time::sleep(DELAY).await, i).1 };
        let runtime = pools::tokio_with_timers(THREADS);
        Race::new(|_| p.tines.run(sleep_in_tasks(move |i| Unwrap(tines::spawn(ours(i))))))
            .peer("tokio", |_| {
                runtime.run(sleep_in_tasks(move |i| Unwrap(tokio::spawn(theirs(i)))))
            })
            .run()
    });
}

/// Compares the mean time of a future that a task awaits over and over.
fn race_awaits<A: Job<u64>, B: Job<u64>>(
    p: &Pools,
    tines: impl Fn(u64) -> A + Copy + Send + 'static,
    tokio: impl Fn(u64) -> B + Copy + Send + 'static,
) -> Outcome {
    async fn time_awaits<F: Job<u64>>(create_future: impl Fn(u64) -> F) -> (u64, f64) {
        let (start, mut sum) = (Instant::now(), 0);
        for i in 0..CALLS {
            sum += create_future(black_box(i)).await;
        }
        (sum, start.elapsed().as_secs_f64() * 1e9 / CALLS as f64)
    }
    let record = |(sum, nanoseconds), clock: &mut Clock| {
        clock.record(nanoseconds);
        sum
    };
    let runtime = pools::tokio_with_timers(THREADS);
    Race::new(|clock| record(p.tines.run(time_awaits(tines)), clock))
        .peer("tokio", |clock| record(runtime.run(time_awaits(tokio)), clock))
        .on(NANOSECONDS)
        .run()
}

/// Stable tokio has no dump, so the peer is the table that its user would keep.
fn race_dump(p: &Pools) -> Outcome {
    const TASK_COUNT: usize = 100_000;
    let spawn_task = |_| (p.tines.spawn(future::pending::<()>()).id(), Location::caller());
    let table = Mutex::new((0..TASK_COUNT).map(spawn_task).collect::<HashMap<_, _>>());
    while p.tines.dump_tasks().len() < TASK_COUNT {
        std::thread::yield_now();
    }
    Race::new(|_| black_box(p.tines.dump_tasks()).len())
        .peer("map", |_| {
            let mut tasks: Vec<_> =
                table.lock().unwrap().iter().map(|(&id, &at)| (id, at)).collect();
            tasks.sort_unstable_by_key(|&(id, _)| id);
            black_box(tasks).len()
        })
        .run()
}
