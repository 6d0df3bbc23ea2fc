//! Ordinary tasks, as a program written for tokio runs them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use futures::channel::oneshot;
use tokio::sync::mpsc;

use crate::executors::{Executor, Job, Workload, race, total};
use crate::harness::{Bench, Clock, Figure, Race, Target};
use crate::pools::{self, THREADS};

pub fn rows(bench: &mut Bench) {
    let level = Target::SpeedUp(1.0);
    let speed_ups = [
        bench
            .row("task/fib", "fib(25), a spawned task per call", level, || race(THREADS, &Fib(25))),
        bench.row(
            "task/spawn",
            "10 × 10,000 tasks spawned from a task, then awaited",
            level,
            || race(THREADS, &Spawn(10_000)),
        ),
        bench.row(
            "task/outside",
            "10 × 10,000 tasks spawned from outside, then awaited",
            level,
            || race(THREADS, &SpawnOutside(10_000)),
        ),
        bench.row("task/chain", "a chain of 100,000 tasks, each spawning the next", level, || {
            race(THREADS, &Chain(100_000))
        }),
        bench.row("task/yield", "200 tasks that yield 2,000 times", level, || {
            race(THREADS, &Yield { tasks: 200, times: 2000 })
        }),
        bench.row("task/messages", "100 pairs exchanging 500 messages each way", level, || {
            race(THREADS, &Messages { pairs: 100 })
        }),
        bench.row("task/round-trip", "2,000 single round trips from outside", level, || {
            race(THREADS, &RoundTrips)
        }),
    ];
    bench.geometric_mean("task/mean", "geometric mean of the seven rows above", 1.3, &speed_ups);

    bench.row("task/trickle", "CPU time for 200 tasks, one a millisecond", level, || {
        let (pool, tokio) = (pools::tines(THREADS), pools::tokio(THREADS));
        Race::new(|_| trickle(&pool)).peer("tokio", |_| trickle(&tokio)).on(Figure::CpuTime).run()
    });
}

pub struct Fib(pub u32);

impl Workload for Fib {
    fn run<E: Executor>(&self, executor: &E, _: &mut Clock) -> u64 {
        fn fib<E: Executor>(n: u32) -> impl Job<u64> {
            async move {
                if n < 2 {
                    return n.into();
                }
                let (a, b) = (E::spawn(fib::<E>(n - 1)), E::spawn(fib::<E>(n - 2)));
                a.await + b.await
            }
        }
        executor.run(fib::<E>(self.0))
    }
}

const BATCHES: u64 = 10;

/// Batches of this many tasks.
pub struct Spawn(pub u64);

impl Workload for Spawn {
    fn run<E: Executor>(&self, executor: &E, _: &mut Clock) -> u64 {
        let tasks = self.0;
        executor.run(batches(tasks, |i| E::spawn(async move { i })))
    }
}

pub struct SpawnOutside(pub u64);

impl Workload for SpawnOutside {
    fn run<E: Executor>(&self, executor: &E, _: &mut Clock) -> u64 {
        let batch = |_| {
            let tasks = (0..self.0).map(|i| executor.spawn_outside(async move { i }));
            executor.block_on(total(tasks.collect()))
        };
        (0..BATCHES).map(batch).sum()
    }
}

/// Spawns a batch of `tasks`, awaits it, and repeats.
pub async fn batches<T: Future<Output = u64>>(tasks: u64, spawn: impl Fn(u64) -> T) -> u64 {
    let mut sum = 0;
    for _ in 0..BATCHES {
        let batch = (0..tasks).map(&spawn).collect();
        sum += total(batch).await;
    }
    sum
}

pub struct Chain(pub u64);

impl Workload for Chain {
    fn run<E: Executor>(&self, executor: &E, _: &mut Clock) -> u64 {
        fn link<E: Executor>(left: u64, sum: u64, done: oneshot::Sender<u64>) -> impl Job<()> {
            async move {
                match left {
                    0 => done.send(sum).unwrap(),
                    _ => E::detach(E::spawn(link::<E>(left - 1, sum + left, done))),
                }
            }
        }
        let (done, sum) = oneshot::channel();
        E::detach(executor.spawn_outside(link::<E>(self.0, 0, done)));
        executor.block_on(sum).unwrap()
    }
}

pub struct Yield {
    pub tasks: u64,
    pub times: u64,
}

impl Workload for Yield {
    fn run<E: Executor>(&self, executor: &E, _: &mut Clock) -> u64 {
        let Self { tasks, times } = *self;
        let yielder = move || async move {
            let mut count = 0;
            for _ in 0..times {
                E::yield_now().await;
                count += 1;
            }
            count
        };
        executor.run(async move { total((0..tasks).map(|_| E::spawn(yielder())).collect()).await })
    }
}

/// Every executor gets tokio's channel, so that only the scheduling differs.
pub struct Messages {
    pub pairs: u64,
}

impl Workload for Messages {
    fn run<E: Executor>(&self, executor: &E, _: &mut Clock) -> u64 {
        let pair = |_| {
            let (ask, mut questions) = mpsc::channel(1);
            let (answer, mut answers) = mpsc::channel(1);
            E::detach(E::spawn(async move {
                while let Some(number) = questions.recv().await {
                    answer.send(number + 1).await.unwrap();
                }
            }));
            E::spawn(async move {
                let mut number = 0;
                for _ in 0..500 {
                    ask.send(number).await.unwrap();
                    number = answers.recv().await.unwrap();
                }
                number
            })
        };
        let pairs = self.pairs;
        executor.run(async move { total((0..pairs).map(pair).collect()).await })
    }
}

pub struct RoundTrips;

impl Workload for RoundTrips {
    fn run<E: Executor>(&self, executor: &E, _: &mut Clock) -> u64 {
        (0..2000).map(|i| executor.run(async move { i })).sum()
    }
}

fn trickle<E: Executor>(executor: &E) -> u64 {
    const TASKS: u64 = 200;
    let count = Arc::new(AtomicU64::new(0));
    let mut spawned = 0;
    while count.load(Ordering::Relaxed) < TASKS {
        if spawned < TASKS {
            let count = count.clone();
            E::detach(executor.spawn_outside(async move { count.fetch_add(1, Ordering::Relaxed) }));
            spawned += 1;
        }
        thread::sleep(Duration::from_millis(1));
    }
    count.load(Ordering::Relaxed)
}
