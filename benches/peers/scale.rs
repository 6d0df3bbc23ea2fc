//! A pool's own costs, and the ordinary rows with more tasks and with other numbers of workers.

use std::time::Duration;

use crate::executors::{self, Executor};
use crate::harness::{Bench, Outcome, Race, Target};
use crate::pools::{self, THREADS};
use crate::tasks::{self, Chain, Messages, RoundTrips, Spawn, SpawnOutside, Yield};
use crate::{forkers, trees};

/// A row's id, its work, and its race on a number of threads.
type Row = (&'static str, &'static str, fn(usize) -> Outcome);

pub fn rows(bench: &mut Bench) {
    let life: [Row; 2] = [
        ("drop", "start a pool, run a task and drop the pool", |threads| {
            start_and_stop(threads, drop)
        }),
        ("shutdown", "start a pool, run a task and call `shutdown`", |threads| {
            start_and_stop(threads, |pool| pool.shutdown(Duration::MAX).unwrap())
        }),
    ];
    for (id, work, race) in life {
        bench.row(&format!("pool/{id}"), work, Target::None, || race(THREADS));
    }

    let tenfold: [Row; 6] = [
        ("fib", "fib(30), a spawned task per call", |threads| {
            executors::race(threads, &tasks::Fib(30))
        }),
        ("spawn", "10 × 100,000 tasks from a task", |threads| {
            executors::race(threads, &Spawn(100_000))
        }),
        ("outside", "10 × 100,000 tasks from outside", |threads| {
            executors::race(threads, &SpawnOutside(100_000))
        }),
        ("chain", "a chain of a million tasks", |threads| {
            executors::race(threads, &Chain(1_000_000))
        }),
        ("yield", "2,000 tasks that yield 2,000 times", |threads| {
            executors::race(threads, &Yield { tasks: 2000, times: 2000 })
        }),
        ("messages", "1,000 pairs exchanging 500 messages each way", |threads| {
            executors::race(threads, &Messages { pairs: 1000 })
        }),
    ];
    for (id, work, race) in tenfold {
        bench.row(&format!("tenfold/{id}"), work, Target::None, || race(THREADS));
    }

    let sized: [Row; 9] = [
        ("fork", "`fork_join`, fib(30)", |threads| forkers::race(threads, 1, &trees::Fib(30))),
        ("join", "async `join`, fib(30)", |threads| {
            forkers::race_async(threads, 1, &trees::Fib(30))
        }),
        ("entries", "`fork_join`, fib(12) entered 2,000 times", |threads| {
            forkers::race(threads, 2000, &trees::Fib(12))
        }),
        ("fib", "fib(25), a spawned task per call", |threads| {
            executors::race(threads, &tasks::Fib(25))
        }),
        ("spawn", "10 × 10,000 tasks from a task", |threads| {
            executors::race(threads, &Spawn(10_000))
        }),
        ("yield", "200 tasks that yield 2,000 times", |threads| {
            executors::race(threads, &Yield { tasks: 200, times: 2000 })
        }),
        ("messages", "100 pairs exchanging 500 messages each way", |threads| {
            executors::race(threads, &Messages { pairs: 100 })
        }),
        ("round-trip", "2,000 single round trips from outside", |threads| {
            executors::race(threads, &RoundTrips)
        }),
        life[0],
    ];
    for threads in [1, 8, 64] {
        for (id, work, race) in sized {
            let (id, work) =
                (format!("workers{threads}/{id}"), format!("pool of {threads}: {work}"));
            bench.row(&id, &work, Target::None, || race(threads));
        }
    }
}

fn start_and_stop(threads: usize, stop: fn(tines::Pool)) -> Outcome {
    Race::new(|_| {
        let pool = pools::tines(threads);
        let answer = pool.run(async { 1 });
        stop(pool);
        answer
    })
    .peer("tokio", |_| pools::tokio(threads).run(async { 1 }))
    .peer("rayon", |_| {
        // Unlike a drop, this waits for the threads to end, as the others do.
        let builder = rayon::ThreadPoolBuilder::new().num_threads(threads);
        builder.build_scoped(|thread| thread.run(), |pool| pool.install(|| 1)).unwrap()
    })
    .run()
}
