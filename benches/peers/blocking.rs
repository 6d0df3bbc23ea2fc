//! Blocking calls, against the better of tokio's two ways to make one.

use std::fs::{self, File};
use std::hint::black_box;
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex};
use std::thread::sleep;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::executors::{Executor, Job, total};
use crate::harness::{Bench, Clock, Figure, Outcome, Race, Target};
use crate::pools::{self, THREADS};
use crate::trees::{Spin, mix};

pub fn rows(bench: &mut Bench) {
    let load = |tasks, calls| Load { tasks, calls, compute: None };
    bench.row(
        "block/no-wait",
        "200 tasks × 100 calls that do not wait",
        Target::SpeedUp(10.0),
        || race(load(200, 100), &black_box),
    );
    let work = "200 tasks × 100 cached 4 KiB reads, each task from its own open file";
    bench.row("block/read", work, Target::SpeedUp(3.0), || {
        let (_directory, paths) = pages(200);
        let files: Vec<_> = paths.iter().map(|path| File::open(path).unwrap()).collect();
        race(load(200, 100), leak(move |call| read(&files[call as usize / 100])))
    });
    let work = "the same, opening and closing the file in each call";
    bench.row("block/open-read", work, Target::None, || {
        let (_directory, paths) = pages(200);
        let open = move |call| File::open(&paths[call as usize / 100]).unwrap();
        race(load(200, 100), leak(move |call| read(&open(call))))
    });
    bench.row("block/sleep", "2,000 tasks that each sleep 5 ms", Target::SpeedUp(0.9), || {
        race(load(2000, 1), &nap::<5000, 1>)
    });

    let waits: [(_, _, _, Call); 5] = [
        (
            "block/mix-rare",
            "200 tasks × 100 calls, 1 in 100 sleeps 1 ms",
            load(200, 100),
            &nap::<1000, 100>,
        ),
        (
            "block/mix-often",
            "200 tasks × 100 calls, 1 in 10 sleeps 1 ms",
            load(200, 100),
            &nap::<1000, 10>,
        ),
        ("block/50us", "200 tasks × 20 calls that sleep 50 µs", load(200, 20), &nap::<50, 1>),
        ("block/1ms", "200 tasks × 20 calls that sleep 1 ms", load(200, 20), &nap::<1000, 1>),
        ("block/few", "8 tasks × 200 calls that sleep 50 µs", load(8, 200), &nap::<50, 1>),
    ];
    for (id, work, load, call) in waits {
        bench.row(id, work, Target::None, || race(load, call));
    }
    bench.row(
        "block/compute",
        "16 tasks × 30 turns of computing 200 µs and sleeping 1 ms",
        Target::None,
        || {
            let compute = Some(Spin::micros(200));
            race(Load { compute, ..load(16, 30) }, &nap::<1000, 1>)
        },
    );

    bench.row(
        "block/unannounced",
        "a new task behind six that block without saying so",
        Target::AtMost(150.0),
        || {
            let tokio = pools::tokio(THREADS);
            // A fresh pool has no spares left over from the last round.
            Race::new(|clock| behind_stuck_tasks(&pools::tines(THREADS), clock))
                .peer("tokio", |clock| behind_stuck_tasks(&tokio, clock))
                .on(Figure::Lower("ms"))
                .run()
        },
    );
}

/// A blocking call, given a number that no other call gets.
type Call = &'static (dyn Fn(u64) -> u64 + Sync);

#[derive(Clone, Copy)]
struct Load {
    tasks: u64,
    calls: u64,
    /// What a task does before each call.
    compute: Option<Spin>,
}

fn race(load: Load, call: Call) -> Outcome {
    let pool = pools::tines(THREADS);
    let (in_place, spawning) = (pools::tokio(THREADS), pools::tokio(THREADS));
    let managed = move |i| async move { tines::block_on_managed(|| call(i)) };
    let block_in_place = move |i| async move { tokio::task::block_in_place(|| call(i)) };
    let spawn_blocking =
        move |i| async move { tokio::task::spawn_blocking(move || call(i)).await.unwrap() };
    Race::new(|_| run(&pool, load, managed))
        .peer("block_in_place", |_| run(&in_place, load, block_in_place))
        .peer("spawn_blocking", |_| run(&spawning, load, spawn_blocking))
        .run()
}

fn run<E: Executor, F: Job<u64>>(
    executor: &E,
    load: Load,
    call: impl Fn(u64) -> F + Copy + Send + 'static,
) -> u64 {
    let task = move |task| {
        E::spawn(async move {
            let mut sum = 0;
            for i in 0..load.calls {
                load.compute.map(Spin::run);
                sum += call(task * load.calls + i).await;
                E::yield_now().await;
            }
            sum
        })
    };
    executor.run(async move { total((0..load.tasks).map(task).collect()).await })
}

/// Spares every contender a reference count in each call.
fn leak(call: impl Fn(u64) -> u64 + Sync + 'static) -> Call {
    Box::leak(Box::new(call))
}

/// Files of 4 KiB.
fn pages(count: u8) -> (TempDir, Vec<PathBuf>) {
    let directory = tempfile::tempdir().unwrap();
    let write = |index: u8| {
        let path = directory.path().join(index.to_string());
        fs::write(&path, [index; 4096]).unwrap();
        path
    };
    let paths = (0..count).map(write).collect();
    (directory, paths)
}

fn read(file: &File) -> u64 {
    #[cfg(unix)]
    let read_at = std::os::unix::fs::FileExt::read_at;
    #[cfg(windows)]
    let read_at = std::os::windows::fs::FileExt::seek_read;

    let mut page = [0; 4096];
    assert_eq!(read_at(file, &mut page, 0).unwrap(), page.len());
    page[4095].into()
}

/// Sleeps in one of `ONE_IN` calls, chosen at random.
fn nap<const MICROS: u64, const ONE_IN: u64>(call: u64) -> u64 {
    if mix(call).is_multiple_of(ONE_IN) {
        sleep(Duration::from_micros(MICROS));
    }
    call
}

fn behind_stuck_tasks<E: Executor>(executor: &E, clock: &mut Clock) -> u64 {
    /// When a stuck task gives up, so that a pool which never compensates still ends the round.
    const PATIENCE: Duration = Duration::from_millis(160);

    let answered = Arc::new((Mutex::new(false), Condvar::new()));
    let stick = |answered: Arc<(Mutex<bool>, Condvar)>| {
        executor.spawn_outside(async move {
            let (flag, changed) = &*answered;
            drop(changed.wait_timeout_while(flag.lock().unwrap(), PATIENCE, |set| !*set));
            1
        })
    };
    let stuck = std::iter::repeat_n(answered.clone(), 6).map(stick).collect();
    let start = Instant::now();
    let answer = executor.run(async { 1 });
    clock.record(start.elapsed().as_secs_f64() * 1e3);
    *answered.0.lock().unwrap() = true;
    answered.1.notify_all();
    answer + executor.block_on(total(stuck))
}
