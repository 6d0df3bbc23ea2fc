//! How quickly a pool answers while it computes, against tokio with a rayon pool beside it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use futures_lite::future::block_on;

use crate::executors::{Executor, Job, total};
use crate::forkers::{Rayon, Tines};
use crate::harness::{Bench, Clock, Figure, Outcome, Race, Target, quantile};
use crate::load::{run_on_rayon, sample_latencies};
use crate::pools::{self, THREADS};
use crate::trees::{Node, Spin, Tree, sum, sum_async};

const REQUESTS: usize = 8;
const LEAF_MICROS: u64 = 50;
/// Time for the requests to get going before the first probe.
const RAMP: Duration = Duration::from_millis(20);
/// How long the load is probed: enough for some 400 round trips. The load then stops, which cuts
/// short a probe that is still waiting.
const WINDOW: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, PartialEq)]
enum Measure {
    MedianPing,
    TailPing,
    Throughput,
    SmallTree,
}

/// How a `tines` request computes its tree.
#[derive(Clone, Copy)]
enum Style {
    Join,
    SpawnCompute,
}

pub fn rows(bench: &mut Bench) {
    let measures = [
        (Measure::MedianPing, "p50", "round trip of an empty task, median", Target::AtMost(0.2)),
        (
            Measure::TailPing,
            "p99",
            "round trip of an empty task, 99th percentile",
            Target::AtMostOrPeer(1.0),
        ),
        (Measure::Throughput, "leaves", "leaves a second meanwhile", Target::SpeedUp(0.95)),
        (
            Measure::SmallTree,
            "small",
            "a 0.2 ms tree beside trees of seconds, cut off at 250 ms",
            Target::AtMostAndSpeedUp(5.0, 10.0),
        ),
    ];
    let styles = [
        (Style::Join, "async", "async `join`"),
        (Style::SpawnCompute, "compute", "`fork_join` under `spawn_compute`"),
    ];
    for (style, style_id, load) in styles {
        for (measure, measure_id, work, target) in measures {
            let id = format!("latency/{style_id}-{measure_id}");
            let work = format!("8 requests by {load}: {work}");
            bench.row(&id, &work, target, || race(style, measure));
        }
    }
    let work = "stopping a running tree: `abort`, against a flag that rayon's tree checks";
    bench.row("latency/abort", work, Target::AtMost(5.0), race_abort);
}

/// What the trees of one round share.
struct Load {
    leaf: Spin,
    stopped: AtomicBool,
    leaves_done: AtomicU64,
}

impl Load {
    fn new() -> Arc<Self> {
        Arc::new(Self {
            leaf: Spin::micros(LEAF_MICROS),
            stopped: AtomicBool::new(false),
            leaves_done: AtomicU64::new(0),
        })
    }
}

/// A balanced tree whose value is the number of leaves that ran before its load stopped.
struct Leaves<'a>(&'a Load, u64);

impl Tree for Leaves<'_> {
    fn visit(self) -> Node<Self> {
        match self {
            Self(load, _) if load.stopped.load(Relaxed) => Node::Leaf(0),
            Self(load, 1) => {
                load.leaf.run();
                load.leaves_done.fetch_add(1, Relaxed);
                Node::Leaf(1)
            }
            Self(load, count) => Node::Fork(Self(load, count / 2), Self(load, count - count / 2)),
        }
    }
}

/// A tree that takes over three seconds of CPU time.
const LONG_TREE: u64 = 65_536;

async fn by_join(load: Arc<Load>, leaves: u64) -> u64 {
    sum_async(Leaves(&load, leaves)).await
}

async fn by_style(style: Style, load: Arc<Load>, leaves: u64) -> u64 {
    match style {
        Style::Join => by_join(load, leaves).await,
        Style::SpawnCompute => {
            let task = tines::spawn_compute(move || sum::<Tines, _>((), Leaves(&load, leaves)));
            task.await.unwrap()
        }
    }
}

async fn by_rayon(rayon: Arc<rayon::ThreadPool>, load: Arc<Load>, leaves: u64) -> u64 {
    run_on_rayon(&rayon, move || sum::<Rayon, _>((), Leaves(&load, leaves))).await
}

fn race(style: Style, measure: Measure) -> Outcome {
    let (pool, tokio) = (pools::tines(THREADS), pools::tokio(THREADS));
    let rayon = Arc::new(pools::rayon(THREADS));
    let ours = move |load, leaves| by_style(style, load, leaves);
    let theirs = move |load, leaves| by_rayon(rayon.clone(), load, leaves);
    Race::new(|clock| round(&pool, ours, by_join, measure, clock))
        .peer("tokio + rayon", |clock| round(&tokio, theirs.clone(), &theirs, measure, clock))
        .on(match measure {
            Measure::Throughput => Figure::Higher("per s"),
            _ => Figure::Lower("ms"),
        })
        .run()
}

/// Loads `executor` with trees computed by `tree`, and probes it from outside.
fn round<Big: Job<u64>, Small: Job<u64>>(
    executor: &impl Executor,
    tree: impl Fn(Arc<Load>, u64) -> Big + Clone + Send + 'static,
    small_tree: impl Fn(Arc<Load>, u64) -> Small,
    measure: Measure,
    clock: &mut Clock,
) -> u64 {
    let (load, small_load) = (Load::new(), Load::new());
    let leaves = if measure == Measure::SmallTree { LONG_TREE } else { 1024 };
    let request = |_| {
        let (load, tree) = (load.clone(), tree.clone());
        executor.spawn_outside(async move {
            let mut done = 0;
            while !load.stopped.load(Relaxed) {
                done += tree(load.clone(), leaves).await;
            }
            done
        })
    };
    let requests = (0..REQUESTS).map(request).collect();
    // Every contender is awaited in the same way, by a thread that lends it no help.
    let answer = watch(&load, measure, clock, &mut || match measure {
        Measure::SmallTree => block_on(executor.spawn_outside(small_tree(small_load.clone(), 4))),
        _ => block_on(executor.spawn_outside(async { 1 })),
    });
    assert_eq!(block_on(total(requests)), load.leaves_done.load(Relaxed));
    answer
}

/// Calls `probe` at random moments of the window, records the figure and stops the load.
fn watch(load: &Load, measure: Measure, clock: &mut Clock, probe: &mut dyn FnMut() -> u64) -> u64 {
    thread::sleep(RAMP);
    let (mut waits_ms, mut answer) = (Vec::new(), 0);
    let leaves_a_second = thread::scope(|scope| {
        let timer = scope.spawn(|| {
            let (start, before) = (Instant::now(), load.leaves_done.load(Relaxed));
            thread::sleep(WINDOW);
            load.stopped.store(true, Relaxed);
            (load.leaves_done.load(Relaxed) - before) as f64 / start.elapsed().as_secs_f64()
        });
        waits_ms = sample_latencies(|| load.stopped.load(Relaxed), || answer = probe());
        timer.join().unwrap()
    });
    // The end of the window cut the last probe short, and the figure depends on that probe.
    if measure != Measure::Throughput && waits_ms.len() <= 2 {
        clock.mark_cut_off();
    }
    clock.record(match measure {
        Measure::MedianPing | Measure::SmallTree => quantile(&mut waits_ms, 0.5),
        Measure::TailPing => quantile(&mut waits_ms, 0.99),
        Measure::Throughput => leaves_a_second,
    });
    answer
}

fn race_abort() -> Outcome {
    let (pool, tokio) = (pools::tines(THREADS), pools::tokio(THREADS));
    let rayon = Arc::new(pools::rayon(THREADS));
    Race::new(|clock| {
        let task = pool.spawn(by_join(Load::new(), LONG_TREE));
        thread::sleep(RAMP);
        clock.time(|| {
            task.abort();
            block_on(task).is_err()
        })
    })
    .peer("tokio + rayon", |clock| {
        let load = Load::new();
        let task = tokio.spawn(by_rayon(rayon.clone(), load.clone(), LONG_TREE));
        thread::sleep(RAMP);
        clock.time(|| {
            load.stopped.store(true, Relaxed);
            block_on(task).unwrap() < LONG_TREE
        })
    })
    .run()
}
