//! Each public operation through each way of calling it, beside the nearest call of a peer.

mod control;
mod forks;
mod tasks;

use std::hint::black_box;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Instant;

use futures_lite::future;
use tines::{Handle, Pool};
use tokio::runtime::Runtime;

use crate::executors::Executor;
use crate::harness::{Bench, Clock, Figure, Outcome, Race, Target};
use crate::pools::{self, THREADS};

/// The pools that a row of this area may use.
struct Pools {
    tines: Pool,
    tokio: Runtime,
    rayon: Arc<rayon::ThreadPool>,
}

fn row(bench: &mut Bench, id: &str, work: &str, race: fn(&Pools) -> Outcome) {
    row_with_target(bench, id, work, Target::None, race);
}

fn row_with_target(
    bench: &mut Bench,
    id: &str,
    work: &str,
    target: Target,
    race: fn(&Pools) -> Outcome,
) {
    bench.row(&format!("call/{id}"), work, target, || {
        pools::configure_global();
        race(&Pools {
            tines: pools::tines(THREADS),
            tokio: pools::tokio(THREADS),
            rayon: Arc::new(pools::rayon(THREADS)),
        })
    });
}

pub fn rows(bench: &mut Bench) {
    tasks::spawning(bench);
    tasks::ending(bench);
    forks::rows(bench);
    control::rows(bench);
    entering(bench);
    blocking(bench);
}

fn entering(bench: &mut Bench) {
    fn race_ready(p: &Pools, tines: impl FnMut(&mut Clock) -> u64) -> Outcome {
        Race::new(tines)
            .peer("tokio", per_call(CALLS, |i| p.tokio.block_on(async { i })))
            // It has no pool to make current.
            .aside("futures-lite", per_call(CALLS, |i| future::block_on(async { i })))
            .on(NANOSECONDS)
            .run()
    }
    row(bench, "ready-global", "`block_on` of a ready future, from outside", |p| {
        race_ready(p, per_call(CALLS, |i| tines::block_on(async { i })))
    });
    row(bench, "ready-handle", "`Handle::block_on` of a ready future, from outside", |p| {
        race_ready(p, per_call(CALLS, |i| p.tines.block_on(async { i })))
    });
    row(
        bench,
        "ready-in-task",
        "`block_on` of a ready future in a task; tokio's from outside",
        |p| race_ready(p, in_task(&p.tines, per_call(CALLS, |i| tines::block_on(async { i })))),
    );
    row(bench, "install", "`install` of an empty closure", |p| {
        Race::new(per_call(2000, |i| p.tines.install(|| i)))
            .peer("rayon", per_call(2000, |i| p.rayon.install(|| i)))
            .on(NANOSECONDS)
            .run()
    });
    row(bench, "current", "`Handle::current` in a task", |p| {
        let ours = |i| black_box((Handle::current(), i)).1;
        let theirs = |i| black_box((tokio::runtime::Handle::current(), i)).1;
        race_in_task(p, ours, theirs)
    });
    row(bench, "is-cancelled", "`is_cancelled`, against tokio's `task::try_id`", |p| {
        race_in_task(
            p,
            |_| tines::is_cancelled().into(),
            |_| tokio::task::try_id().is_none().into(),
        )
    });
}

fn blocking(bench: &mut Bench) {
    let work = "`block_on_managed` that does not wait, over and over in one poll";
    row_with_target(bench, "managed", work, Target::AtMost(25.0), |p| {
        race_in_task(p, managed, in_place)
    });
    row(bench, "managed-try", "`try_block_on_managed`, likewise", |p| {
        race_in_task(p, |i| tines::try_block_on_managed(|| i).unwrap_or(0), in_place)
    });
    row(bench, "managed-in-fork", "`block_on_managed` on one side of a fork", |p| {
        let calls = per_call(CALLS, managed);
        Race::new(|clock| p.tines.install(|| tines::fork_join(|| calls(clock), || ()).0))
            .peer("tokio", in_task(&p.tokio, per_call(CALLS, in_place)))
            .on(NANOSECONDS)
            .run()
    });
    row(bench, "managed-outside", "`block_on_managed` outside any pool", |_| {
        Race::new(per_call(CALLS, managed))
            .peer("tokio", per_call(CALLS, in_place))
            .on(NANOSECONDS)
            .run()
    });
    row(
        bench,
        "managed-mutex",
        "`managed_block` on a free `Mutex`, against `block_in_place`",
        |p| {
            static MUTEX: Mutex<u64> = Mutex::new(1);
            let ours = |_| *tines::managed_block(&MUTEX).unwrap();
            race_in_task(p, ours, |_| *tokio::task::block_in_place(|| MUTEX.lock()).unwrap())
        },
    );
    row(
        bench,
        "managed-receiver",
        "`managed_block` on a `Receiver` with a message, likewise",
        |p| {
            fn pass(i: u64, receive: impl Fn(&mpsc::Receiver<u64>) -> u64) -> u64 {
                thread_local!(static CHANNEL: (mpsc::Sender<u64>, mpsc::Receiver<u64>) = mpsc::channel());
                CHANNEL.with(|(sender, receiver)| {
                    sender.send(i).unwrap();
                    receive(receiver)
                })
            }
            let ours = |i| pass(i, |receiver| tines::managed_block(receiver).unwrap());
            let theirs =
                |i| pass(i, |receiver| tokio::task::block_in_place(|| receiver.recv()).unwrap());
            race_in_task(p, ours, theirs)
        },
    );
}

fn managed(i: u64) -> u64 {
    tines::block_on_managed(|| black_box(i))
}

fn in_place(i: u64) -> u64 {
    tokio::task::block_in_place(|| black_box(i))
}

const NANOSECONDS: Figure = Figure::Lower("ns");
/// Enough of the cheapest calls to dwarf the reading of the clock.
const CALLS: u64 = 100_000;

/// Records the mean time of `call`.
fn per_call(calls: u64, call: impl Fn(u64) -> u64 + Copy) -> impl Fn(&mut Clock) -> u64 + Copy {
    move |clock| {
        let start = Instant::now();
        let sum = (0..calls).map(|i| black_box(call(black_box(i)))).sum();
        clock.record(start.elapsed().as_secs_f64() * 1e9 / calls as f64);
        sum
    }
}

/// Moves a contender into a task.
fn in_task(
    executor: &impl Executor,
    run: impl Fn(&mut Clock) -> u64 + Copy + Send + 'static,
) -> impl Fn(&mut Clock) -> u64 {
    move |clock| {
        let result;
        (result, *clock) = executor.run(async move {
            let mut clock = Clock::default();
            (run(&mut clock), clock)
        });
        result
    }
}

fn race_in_task(
    p: &Pools,
    tines: impl Fn(u64) -> u64 + Copy + Send + 'static,
    tokio: impl Fn(u64) -> u64 + Copy + Send + 'static,
) -> Outcome {
    Race::new(in_task(&p.tines, per_call(CALLS, tines)))
        .peer("tokio", in_task(&p.tokio, per_call(CALLS, tokio)))
        .on(NANOSECONDS)
        .run()
}
