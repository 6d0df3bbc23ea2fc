//! Small workloads, and ways to steer where they run.

use std::hint;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use tines::{Handle, fork_join, join};

use super::{Counter, Flag, wait_until};

/// The two joins, so that one test covers both.
#[derive(Clone, Copy, Debug)]
pub enum JoinKind {
    Sync,
    Async,
}

impl JoinKind {
    pub const BOTH: [JoinKind; 2] = [JoinKind::Sync, JoinKind::Async];

    /// Joins two closures.
    pub async fn join<A: Send, B: Send>(
        self,
        left: impl FnOnce() -> A + Send,
        right: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        match self {
            JoinKind::Sync => fork_join(left, right),
            JoinKind::Async => join(async move { left() }, async move { right() }).await,
        }
    }

    /// Joins two closures, and calls neither until both sides have started, on different threads.
    pub async fn join_stolen<A: Send, B: Send>(
        self,
        left: impl FnOnce() -> A + Send,
        right: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        let (left_started, stolen) = (Flag::new(), Flag::new());
        let left = || {
            left_started.set();
            wait_for_thief(&stolen);
            left()
        };
        let right = || {
            stolen.set();
            // An async join may defer its left child at the end of a slice.
            if !left_started.is_set() {
                wait_for_thief(&left_started);
            }
            right()
        };
        self.join(left, right).await
    }

    /// Runs a balanced tree of joins and returns the number of its leaves.
    pub async fn tree(self, leaves: u64, leaf: &(impl Fn() + Sync)) -> u64 {
        match self {
            JoinKind::Sync => sync_tree(leaves, leaf),
            JoinKind::Async => async_tree(leaves, leaf).await,
        }
    }
}

/// Waits for a flag that a pending fork sets. On a pool of 1 only blocking lets a thief in.
pub fn wait_for_thief(stolen: &Flag) {
    match Handle::current().parallelism() {
        1 => stolen.block(),
        _ => stolen.spin(),
    }
}

/// Runs a balanced tree of `fork_join`s and returns the number of its leaves.
pub fn sync_tree(leaves: u64, leaf: &(impl Fn() + Sync)) -> u64 {
    if leaves == 1 {
        leaf();
        return 1;
    }
    let half = leaves / 2;
    let (left, right) = fork_join(|| sync_tree(half, leaf), || sync_tree(leaves - half, leaf));
    left + right
}

/// Runs a balanced tree of `join`s and returns the number of its leaves.
#[expect(clippy::manual_async_fn, reason = "a recursive `async fn` cannot be proven `Send`")]
pub fn async_tree(leaves: u64, leaf: &(impl Fn() + Sync)) -> impl Future<Output = u64> + Send {
    async move {
        if leaves == 1 {
            leaf();
            return 1;
        }
        let half = leaves / 2;
        let (left, right) =
            join(|| async_tree(half, leaf), || async_tree(leaves - half, leaf)).await;
        left + right
    }
}

/// Keeps the thread busy for `duration`.
pub fn compute_for(duration: Duration) {
    let start = Instant::now();
    while start.elapsed() < duration {
        hint::spin_loop();
    }
}

/// Computes until this thread has used `duration` of CPU time. Unlike [`compute_for`], it takes
/// longer when more threads compete for the cores.
#[cfg(target_os = "linux")]
pub fn consume_cpu_time(duration: Duration) {
    let get_cpu_time = || {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `time` is valid for writing one `timespec`.
        assert_eq!(unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) }, 0);
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    };
    let end = get_cpu_time() + duration;
    while get_cpu_time() < end {
        compute_for(Duration::from_micros(20));
    }
}

#[cfg(not(target_os = "linux"))]
pub use compute_for as consume_cpu_time;

/// Keeps `workers` workers computing until the returned flag is set.
pub fn occupy_workers(pool: &Handle, workers: usize) -> Flag {
    let (started, release) = (Counter::new(), Flag::new());
    for _ in 0..workers {
        let (started, release) = (started.clone(), release.clone());
        drop(pool.spawn(async move {
            started.increment();
            release.spin();
        }));
    }
    wait_until(|| started.get() == workers);
    release
}

/// Polls `future` with a waker that does nothing.
pub fn poll_once<F: Future + ?Sized>(future: Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}
