//! Workloads that make a pool add threads, with the peak thread count and memory of each.
//!
//! The peaks count what a round adds, so most rows build new pools in each round.

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use futures_lite::future::block_on;
use rayon::prelude::*;
use tines::{Pool, block_on_managed, par, run_blocking};
use tokio::runtime::Runtime;

use crate::executors::{Executor, Job, Unwrap, total};
use crate::harness::{Bench, Clock, Figure, Outcome, Race, Target, quantile};
use crate::load::{StopFlag, run_on_rayon, sample_latencies};
use crate::pools::{self, THREADS};
use crate::trees::Spin;

pub fn rows(bench: &mut Bench) {
    let mut add_row = |id, method, process_items| {
        let work = format!("600 items wait 10 ms, then compute 5 ms in 4 MiB, by {method}");
        let target = Target::AtMostWithDetail(1.15, "computing", 8.0);
        bench.row(id, &work, target, || race_items(process_items));
    };
    add_row("threads/items-par", "`par`", |pool, items| {
        pool.install(|| par::for_each(0..ITEM_COUNT, |_| _ = items.read_and_compute()));
    });
    add_row("threads/items-join-all", "`join_all`", |pool, items| {
        let children = (0..ITEM_COUNT).map(|_| async { items.read_and_compute() });
        pool.block_on(async { tines::join_all(children).await });
    });
    add_row("threads/items-tasks", "tasks", |pool, items| {
        let spawn_item =
            |items: Arc<Items>| pool.spawn_outside(async move { items.read_and_compute() });
        block_on(total(vec![items.clone(); ITEM_COUNT].into_iter().map(spawn_item).collect()));
    });

    for (id, name, fraction, max_ms) in
        [("threads/par-p50", "median", 0.5, 0.2), ("threads/par-p99", "99th percentile", 0.99, 5.0)]
    {
        let work = format!("an empty task beside 8 tasks that each run a long `par` loop, {name}");
        bench.row(id, &work, Target::AtMost(max_ms), || race_par_loops(fraction));
    }

    let work = "an empty task beside 3,000 queued `run_blocking` calls of 300 ms, median";
    bench.row("threads/run-blocking-queue", work, Target::AtMost(0.2), race_queued_calls);
    let work = "200 tasks × 100 `run_blocking` calls that do not wait";
    bench.row("threads/run-blocking-ready", work, Target::SpeedUp(30.0), race_ready_calls);
}

/// Runs `work` on a new pool, and waits for the pool's threads to exit.
fn run_on_new_pool(clock: &mut Clock, work: impl FnOnce(&Pool, &mut Clock)) {
    clock.record_peaks(|clock| {
        let pool = pools::tines(THREADS);
        work(&pool, clock);
        pool.shutdown(Duration::MAX).unwrap();
    });
}

/// Runs `work` on a new tokio runtime and a new rayon pool.
fn run_on_new_peers(
    clock: &mut Clock,
    work: impl FnOnce(&Runtime, &Arc<rayon::ThreadPool>, &mut Clock),
) {
    clock.record_peaks(|clock| {
        work(&pools::tokio(THREADS), &Arc::new(pools::rayon(THREADS)), clock);
    });
}

const ITEM_COUNT: usize = 600;
const READ_TIME: Duration = Duration::from_millis(10);

/// The work of one item, and a count of the items that are computing.
struct Items {
    work: Spin,
    computing_count: AtomicUsize,
    peak_computing_count: AtomicUsize,
}

impl Items {
    fn compute(&self) -> u64 {
        self.peak_computing_count
            .fetch_max(self.computing_count.fetch_add(1, Relaxed) + 1, Relaxed);
        let buffer = black_box(vec![1u8; 4 << 20]);
        self.work.run();
        drop(buffer);
        self.computing_count.fetch_sub(1, Relaxed);
        1
    }

    fn read_and_compute(&self) -> u64 {
        block_on_managed(|| thread::sleep(READ_TIME));
        self.compute()
    }
}

/// Records the time of `process_items` over the ideal: one read, and then every core computing.
fn time_items(clock: &mut Clock, process_items: impl FnOnce(&Arc<Items>)) {
    let items = Arc::new(Items {
        work: Spin::micros(5000),
        computing_count: AtomicUsize::new(0),
        peak_computing_count: AtomicUsize::new(0),
    });
    let time_one_item = |_| {
        let start = Instant::now();
        items.compute();
        start.elapsed().as_secs_f64()
    };
    let item_seconds = quantile(&mut [(); 9].map(time_one_item), 0.5);
    let ideal_seconds = READ_TIME.as_secs_f64() + item_seconds * (ITEM_COUNT / THREADS) as f64;
    let start = Instant::now();
    process_items(&items);
    clock.record(start.elapsed().as_secs_f64() / ideal_seconds);
    clock.record_detail("computing", items.peak_computing_count.load(Relaxed) as f64);
}

fn race_items(process_items: fn(&Pool, &Arc<Items>)) -> Outcome {
    let process_on_peers = |tokio: &Runtime, rayon: &Arc<rayon::ThreadPool>, items: &Arc<Items>| {
        let spawn_item = |_| {
            let (rayon, items) = (rayon.clone(), items.clone());
            tokio.spawn_outside(async move {
                tokio::task::spawn_blocking(|| thread::sleep(READ_TIME)).await.unwrap();
                run_on_rayon(&rayon, move || items.compute()).await
            })
        };
        block_on(total((0..ITEM_COUNT).map(spawn_item).collect()));
    };
    Race::new(|clock| {
        run_on_new_pool(clock, |pool, clock| time_items(clock, |items| process_items(pool, items)));
    })
    .peer("tokio + rayon", |clock| {
        run_on_new_peers(clock, |tokio, rayon, clock| {
            time_items(clock, |items| process_on_peers(tokio, rayon, items));
        });
    })
    .on(Figure::Lower("× ideal"))
    .run()
}

/// Spawns `task_count` tasks made by `create_task`. Records the quantile `fraction` of an empty
/// task's round trip beside them.
fn probe_beside_load<Load: Job<()>>(
    executor: &impl Executor,
    task_count: usize,
    create_task: impl Fn(StopFlag) -> Load,
    fraction: f64,
    clock: &mut Clock,
) {
    const WARM_UP: Duration = Duration::from_millis(100);
    const WINDOW: Duration = Duration::from_millis(400);
    let stop = StopFlag::default();
    let load: Vec<_> =
        (0..task_count).map(|_| executor.spawn_outside(create_task(stop.clone()))).collect();
    thread::sleep(WARM_UP);
    let probe = || block_on(executor.spawn_outside(async {}));
    let (mut latencies_ms, _) =
        stop.set_after(WINDOW, || sample_latencies(|| stop.is_set(), probe));
    load.into_iter().for_each(block_on);
    // The end of the window cut the only probe short.
    if latencies_ms.len() == 1 {
        clock.mark_cut_off();
    }
    clock.record(quantile(&mut latencies_ms, fraction));
}

fn race_par_loops(fraction: f64) -> Outcome {
    /// Five seconds of work, so each loop outlasts the measurement.
    const LOOP_LENGTH: usize = 100_000;
    let work = Spin::micros(50);
    let run_item = move |stop: &StopFlag| _ = stop.is_set() || work.run() > 0;
    Race::new(|clock| {
        let run_loop = |stop| async move { par::for_each(0..LOOP_LENGTH, |_| run_item(&stop)) };
        run_on_new_pool(clock, |pool, clock| probe_beside_load(pool, 8, run_loop, fraction, clock));
    })
    .peer("tokio + rayon", |clock| {
        run_on_new_peers(clock, |tokio, rayon, clock| {
            let run_loop = |stop| {
                let items = (0..LOOP_LENGTH).into_par_iter();
                run_on_rayon(rayon, move || items.for_each(|_| run_item(&stop)))
            };
            probe_beside_load(tokio, 8, run_loop, fraction, clock);
        });
    })
    .on(Figure::Lower("ms"))
    .run()
}

fn race_queued_calls() -> Outcome {
    let sleep_unless_stopped = |stop: StopFlag| {
        if !stop.is_set() {
            thread::sleep(Duration::from_millis(300));
        }
    };
    let ours = |stop| run_blocking(move || sleep_unless_stopped(stop));
    let theirs = |stop| async move {
        tokio::task::spawn_blocking(move || sleep_unless_stopped(stop)).await.unwrap();
    };
    Race::new(|clock| {
        run_on_new_pool(clock, |pool, clock| probe_beside_load(pool, 3000, ours, 0.5, clock));
    })
    .peer("spawn_blocking", |clock| {
        clock.record_peaks(|clock| {
            probe_beside_load(&pools::tokio(THREADS), 3000, theirs, 0.5, clock)
        });
    })
    .on(Figure::Lower("ms"))
    .run()
}

fn sum_calls<E: Executor, Call: Job<u64>>(executor: &E, call: fn(u64) -> Call) -> u64 {
    let spawn_caller = move |_| {
        E::spawn(async move {
            let mut sum = 0;
            for index in 0..100 {
                sum += call(index).await;
            }
            sum
        })
    };
    executor.run(async move { total((0..200).map(spawn_caller).collect()).await })
}

fn race_ready_calls() -> Outcome {
    let (pool, tokio) = (pools::tines(THREADS), pools::tokio(THREADS));
    let ours = |index| run_blocking(move || black_box(index));
    let theirs = |index| Unwrap(tokio::task::spawn_blocking(move || black_box(index)));
    Race::new(|clock| clock.record_peaks(|clock| clock.time(|| sum_calls(&pool, ours))))
        .peer("spawn_blocking", |clock| {
            clock.record_peaks(|clock| clock.time(|| sum_calls(&tokio, theirs)))
        })
        .run()
}
