//! What the test binaries share: a watchdog, ready-made pools, signals and child processes.

// Each binary uses its own part of this module.
#![allow(dead_code, unused_imports)]

mod connections;
mod load;
mod process;
mod signals;
mod threads;
mod work;

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use tines::{Builder, Handle, Pool};

pub use connections::ConnectionPool;
pub use load::WorkBudget;
pub use process::{in_own_process, in_own_process_with, run_isolated_cases};
pub use signals::{Counter, Flag, Gauge, Log, OnDrop, SpinBarrier};
pub use threads::{ThreadLimit, Threads};
pub use work::{
    JoinKind, async_tree, compute_for, consume_cpu_time, occupy_workers, poll_once, sync_tree,
    wait_for_thief,
};

/// How long a test may take before it counts as hung: far beyond what a loaded machine needs.
pub const TEST_TIMEOUT: Duration = Duration::from_secs(180);

/// How long a test gives something that must not happen the chance to happen.
pub const NEGATIVE_CHECK_DELAY: Duration = Duration::from_millis(20);

/// A pool with no thieves, one that fits a small machine, and one that oversubscribes it.
pub const PARALLELISMS: [usize; 3] = [1, 2, 8];

/// Runs `test` on a thread of its own, and fails if it is not done after [`TEST_TIMEOUT`].
pub fn watchdog<T: Send + 'static>(test: impl FnOnce() -> T + Send + 'static) -> T {
    let (running, finished) = mpsc::channel::<()>();
    let name = thread::current().name().unwrap_or("test").to_owned();
    let body = move || {
        let _running = running;
        test()
    };
    let runner = thread::Builder::new().name(name).spawn(body).unwrap();
    if finished.recv_timeout(TEST_TIMEOUT) == Err(RecvTimeoutError::Timeout) {
        panic!("hung for {TEST_TIMEOUT:?}");
    }
    runner.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
}

/// Runs `test` on each case under a watchdog. The output of a failure ends with the failing case.
pub fn run_cases<C: std::fmt::Debug + Send + 'static>(
    cases: impl IntoIterator<Item = C>,
    test: impl FnOnce(C) + Clone + Send + 'static,
) {
    for case in cases {
        println!("case {case:?}");
        let test = test.clone();
        watchdog(move || test(case));
    }
}

/// Runs `test` on a fresh default pool of each of the [`PARALLELISMS`].
pub fn each_pool(test: impl FnOnce(Pool) + Clone + Send + 'static) {
    run_cases(PARALLELISMS, |parallelism| test(build_pool(parallelism)));
}

/// Every pair of one item from each list.
pub fn pairs<A: Copy, B: Copy>(
    firsts: impl IntoIterator<Item = A>,
    seconds: impl IntoIterator<Item = B> + Clone,
) -> impl Iterator<Item = (A, B)> {
    firsts.into_iter().flat_map(move |a| seconds.clone().into_iter().map(move |b| (a, b)))
}

/// A builder with nothing but the parallelism set.
pub fn builder(parallelism: usize) -> Builder {
    Pool::builder().parallelism(parallelism)
}

/// A pool with default settings.
pub fn build_pool(parallelism: usize) -> Pool {
    builder(parallelism).build().unwrap()
}

/// A pool on which no extra thread can cover up a scheduling mistake.
pub fn pool_without_spares(parallelism: usize) -> Pool {
    builder(parallelism).max_spares(0).build().unwrap()
}

/// Runs `future` as a task and waits for it without taking part in the pool.
pub fn spawn_and_wait<T: Send + 'static>(
    pool: &Handle,
    future: impl Future<Output = T> + Send + 'static,
) -> T {
    wait(pool.spawn(future)).unwrap_or_else(|error| match error.is_panic() {
        true => panic::resume_unwind(error.into_panic()),
        false => panic!("{error}"),
    })
}

/// Waits for `future` on another crate's executor, so that the pool knows nothing of the wait.
pub fn wait<T>(future: impl Future<Output = T>) -> T {
    futures::executor::block_on(future)
}

/// Waits for every handle and returns the outputs in order.
pub fn wait_all<T>(handles: impl IntoIterator<Item = tines::JoinHandle<T>>) -> Vec<T> {
    // Lazy iterators spawn as they go, and the first task may need the last.
    let handles: Vec<_> = handles.into_iter().collect();
    handles.into_iter().map(|handle| wait(handle).unwrap()).collect()
}

/// Sleeps until `condition` holds. Gives up before the watchdog does, to name the line.
#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < TEST_TIMEOUT / 2, "the condition never held");
        thread::sleep(Duration::from_micros(200));
    }
}

/// Stays runnable until `condition` holds, so the pool sees a computation and not a blocker.
#[track_caller]
pub fn spin_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < TEST_TIMEOUT / 2, "the condition never held");
        thread::yield_now();
    }
}

/// The payload of a deliberate panic.
#[derive(Debug, PartialEq)]
pub struct TestPanic(pub &'static str);

/// Panics with a [`TestPanic`], and prints nothing.
pub fn panic_with_label(label: &'static str) {
    panic::resume_unwind(Box::new(TestPanic(label)))
}

/// The label of a [`TestPanic`], or a note that the payload is something else.
pub fn label_of(payload: Box<dyn Any + Send>) -> &'static str {
    payload.downcast_ref::<TestPanic>().map_or("not a deliberate panic", |panic| panic.0)
}

/// The payload that `f` panics with.
#[track_caller]
pub fn panic_of<T>(f: impl FnOnce() -> T) -> Box<dyn Any + Send> {
    panic::catch_unwind(AssertUnwindSafe(f)).err().expect("there was no panic")
}

/// The name of the calling thread.
pub fn thread_name() -> String {
    thread::current().name().unwrap_or_default().to_owned()
}
