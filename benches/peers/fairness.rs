//! How long one kind of work waits while another kind keeps every worker busy.

use std::hint::black_box;
use std::thread;
use std::time::{Duration, Instant};

use futures::future::join_all;
use futures_lite::future::block_on;
use tines::{Pool, Priority};
use tokio::sync::{Barrier, mpsc};

use crate::executors::{Executor, Job, Unwrap, total};
use crate::forkers::Rayon;
use crate::harness::{Bench, Clock, Figure, Outcome, Race, Target, quantile};
use crate::load::{StopFlag, run_on_rayon};
use crate::pools::{self, THREADS};
use crate::trees::{BalancedTree, Spin, sum, sum_async};

/// Time for the background load to occupy every worker before the measurement starts.
const WARM_UP: Duration = Duration::from_millis(20);
/// The background load stops after this long, so that a starved measurement still ends.
const LOAD_TIMEOUT: Duration = Duration::from_millis(1200);

pub fn rows(bench: &mut Bench) {
    let work = "ticks of 500 timers of 100 ms, beside 4 request/reply pairs of 50 µs a message";
    bench.row("fairness/timers", work, Target::AtLeast(90.0), || {
        let (pool, tokio) = (pools::tines(THREADS), pools::tokio_with_timers(THREADS));
        Race::new(|clock| measure_ticks(&pool, async_io::Timer::after, clock))
            .peer("tokio", |clock| measure_ticks(&tokio, tokio::time::sleep, clock))
            .on(Figure::Higher("%"))
            .run()
    });

    let mut add_row = |id, work, max_ms, race: fn() -> Outcome| {
        let work = format!("beside 8 tasks that yield every 200 µs: {work}");
        bench.row(id, &work, Target::AtMost(max_ms), race);
    };
    add_row("fairness/blocking", "200 empty `spawn_blocking` calls", 100.0, race_blocking);
    add_row(
        "fairness/blocking-serial",
        "the same calls, one at a time",
        100.0,
        race_serial_blocking,
    );
    add_row("fairness/compute", "200 `spawn_compute` calls of 200 µs", 400.0, race_compute);
    add_row("fairness/tree", "a join tree with 0.1 s of work", 400.0, || {
        race_tree(Priority::Normal, Priority::Normal)
    });
    add_row("fairness/high-tree", "that tree at `High`, and the load at `Low`", 150.0, || {
        race_tree(Priority::Low, Priority::High)
    });

    let work = "until each of 1,000 clients, which spawn and await 50 µs jobs, has had a reply";
    bench.row("fairness/clients", work, Target::AtMost(1000.0), || {
        let (pool, tokio) = (pools::tines(THREADS), pools::tokio(THREADS));
        Race::new(|clock| time_first_replies(&pool, clock))
            .peer("tokio", |clock| time_first_replies(&tokio, clock))
            .run()
    });

    let work = "an empty `block_on` after 2,000 threads were in `block_on`, over its cost before";
    bench.row("fairness/past-callers", work, Target::AtMost(1.5), || {
        Race::new(|clock| measure_slowdown(&pools::tines(THREADS), clock))
            .peer("tokio", |clock| measure_slowdown(&pools::tokio(THREADS), clock))
            .on(Figure::Lower("×"))
            .run()
    });
}

/// Records the timers' tick rate as a percentage of the nominal rate.
fn measure_ticks<E: Executor, Timer: Future + Send + 'static>(
    executor: &E,
    start_timer: fn(Duration) -> Timer,
    clock: &mut Clock,
) {
    const PERIOD: Duration = Duration::from_millis(100);
    let (stop, work) = (StopFlag::default(), Spin::micros(50));
    let exchange_messages = |stop: StopFlag| async move {
        let (request_sender, mut requests) = mpsc::channel(1);
        let (reply_sender, mut replies) = mpsc::channel(1);
        let server = E::spawn(async move {
            while let Some(()) = requests.recv().await {
                reply_sender.send(work.run()).await.unwrap();
            }
        });
        while !stop.is_set() {
            work.run();
            request_sender.send(()).await.unwrap();
            replies.recv().await.unwrap();
        }
        drop(request_sender);
        server.await;
    };
    let record_periods = |stop: StopFlag| async move {
        let mut periods = Vec::new();
        while !stop.is_set() {
            let start = Instant::now();
            start_timer(PERIOD).await;
            periods.push(start.elapsed().as_secs_f64());
        }
        periods
    };
    let timers: Vec<_> =
        (0..500).map(|_| executor.spawn_outside(record_periods(stop.clone()))).collect();
    thread::sleep(WARM_UP);
    let pairs: Vec<_> =
        (0..4).map(|_| executor.spawn_outside(exchange_messages(stop.clone()))).collect();
    thread::sleep(LOAD_TIMEOUT);
    stop.set();
    block_on(join_all(pairs));
    let (mut periods, nominal) = (block_on(join_all(timers)).concat(), PERIOD.as_secs_f64());
    clock.record(100.0 * nominal * periods.len() as f64 / periods.iter().sum::<f64>());
    clock.record_detail("median delay ms", (quantile(&mut periods, 0.5) - nominal) * 1e3);
}

/// Times `work`, which runs until `stop` is set at the latest.
fn time_until_stopped<T>(stop: &StopFlag, clock: &mut Clock, work: impl FnOnce() -> T) -> T {
    let (result, is_timed_out) = stop.set_after(LOAD_TIMEOUT, || clock.time(work));
    if is_timed_out {
        clock.mark_cut_off();
    }
    result
}

async fn compute_and_yield<E: Executor>(stop: StopFlag) -> u64 {
    let work = Spin::micros(200);
    while !stop.is_set() {
        work.run();
        E::yield_now().await;
    }
    0
}

/// Times `work` beside 8 tasks that `spawn_load` starts.
fn time_beside_load<Load: Job<u64>>(
    spawn_load: impl Fn(StopFlag) -> Load,
    clock: &mut Clock,
    work: impl FnOnce() -> u64,
) -> u64 {
    let stop = StopFlag::default();
    let load = (0..8).map(|_| spawn_load(stop.clone())).collect();
    thread::sleep(WARM_UP);
    let result = time_until_stopped(&stop, clock, work);
    block_on(total(load));
    result
}

/// Runs `ours` and `theirs` on an outside thread that does not help the pool.
fn race_beside_load(
    load_priority: Priority,
    ours: impl Fn(&Pool) -> u64,
    peer_name: &'static str,
    theirs: impl Fn(&tokio::runtime::Runtime) -> u64,
) -> Outcome {
    let (pool, tokio) = (pools::tines(THREADS), pools::tokio(THREADS));
    let load_pool =
        |stop| Unwrap(pool.task().priority(load_priority).spawn(compute_and_yield::<Pool>(stop)));
    let load_tokio = |stop| tokio.spawn_outside(compute_and_yield::<tokio::runtime::Runtime>(stop));
    Race::new(|clock| time_beside_load(load_pool, clock, || ours(&pool)))
        .peer(peer_name, |clock| time_beside_load(load_tokio, clock, || theirs(&tokio)))
        .run()
}

/// Starts 200 calls, and then waits for all of them.
fn sum_calls<Call: Future<Output = u64>>(start_call: impl Fn(u64) -> Call) -> u64 {
    block_on(total((0..200).map(start_call).collect()))
}

fn race_blocking() -> Outcome {
    race_beside_load(
        Priority::Normal,
        |pool| sum_calls(|index| Unwrap(pool.spawn_blocking(move || index))),
        "tokio",
        |tokio| sum_calls(|index| Unwrap(tokio.spawn_blocking(move || index))),
    )
}

fn race_serial_blocking() -> Outcome {
    race_beside_load(
        Priority::Normal,
        |pool| (0..200).map(|index| block_on(pool.spawn_blocking(move || index)).unwrap()).sum(),
        "tokio",
        |tokio| (0..200).map(|index| block_on(tokio.spawn_blocking(move || index)).unwrap()).sum(),
    )
}

fn race_compute() -> Outcome {
    let (rayon, work) = (pools::rayon(THREADS), Spin::micros(200));
    race_beside_load(
        Priority::Normal,
        |pool| sum_calls(|_| Unwrap(pool.spawn_compute(move || work.run()))),
        "tokio + rayon",
        |_| sum_calls(|_| run_on_rayon(&rayon, move || work.run())),
    )
}

fn race_tree(load_priority: Priority, tree_priority: Priority) -> Outcome {
    let tree = BalancedTree { leaf_count: 2000, leaf_work: Spin::micros(50) };
    let rayon = pools::rayon(THREADS);
    race_beside_load(
        load_priority,
        |pool| block_on(Unwrap(pool.task().priority(tree_priority).spawn(sum_async(tree)))),
        "tokio + rayon",
        |_| rayon.install(|| sum::<Rayon, _>((), tree)),
    )
}

fn time_first_replies<E: Executor>(executor: &E, clock: &mut Clock) {
    let (stop, work) = (StopFlag::default(), Spin::micros(50));
    // Each client drops its sender after its first reply, and the last drop closes the channel.
    let (unserved, all_served) = std::sync::mpsc::channel::<()>();
    let run_client = move |(stop, unserved): (StopFlag, _)| async move {
        let mut unserved = Some(unserved);
        while !stop.is_set() {
            E::spawn(async move { work.run() }).await;
            drop(unserved.take());
        }
        0
    };
    let clients = std::iter::repeat_n((stop.clone(), unserved), 1000).map(run_client);
    let parent = time_until_stopped(&stop, clock, || {
        let parent = executor.spawn_outside(async { total(clients.map(E::spawn).collect()).await });
        all_served.recv().unwrap_err();
        parent
    });
    block_on(parent);
}

fn measure_slowdown(executor: &(impl Executor + Sync), clock: &mut Clock) {
    const CALLER_COUNT: usize = 2000;
    let time_empty_calls = || {
        let start = Instant::now();
        (0..20_000).for_each(|index| _ = black_box(executor.block_on(async { index })));
        start.elapsed().as_secs_f64()
    };
    let (before, barrier) = (time_empty_calls(), Barrier::new(CALLER_COUNT));
    thread::scope(|scope| {
        let start_caller = |_| scope.spawn(|| _ = executor.block_on(barrier.wait()));
        // Unlike the end of the scope, `join` also waits for the thread-local destructors.
        let callers: Vec<_> = (0..CALLER_COUNT).map(start_caller).collect();
        callers.into_iter().for_each(|caller| caller.join().unwrap());
    });
    clock.record(time_empty_calls() / before);
}
