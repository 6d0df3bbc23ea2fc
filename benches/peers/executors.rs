//! One face over every async executor, so that each workload is written once.

use std::fmt::Debug;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::thread;

use async_executor::StaticExecutor;
use futures::FutureExt;
use futures_lite::future;

use crate::harness::{Clock, Figure, Outcome, Race};
use crate::pools;

/// A future that any executor can spawn.
pub trait Job<T>: Future<Output = T> + Send + 'static {}
impl<F: Future + Send + 'static> Job<F::Output> for F {}

/// The functions without `self` are for use inside a task.
pub trait Executor: Sized + 'static {
    type Task<T: Send + 'static>: Job<T>;

    fn spawn<T: Send + 'static>(job: impl Job<T>) -> Self::Task<T>;
    fn spawn_outside<T: Send + 'static>(&self, job: impl Job<T>) -> Self::Task<T>;
    fn detach<T: Send + 'static>(task: Self::Task<T>);

    fn yield_now() -> impl Job<()> {
        future::yield_now()
    }

    /// Waits outside the pool.
    fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        future::block_on(future)
    }

    /// Runs `job` as a task and waits for it.
    fn run<T: Send + 'static>(&self, job: impl Job<T>) -> T {
        self.block_on(self.spawn_outside(job))
    }
}

/// A handle that yields the task's value. Unlike `FutureExt::map`, it adds no size.
pub struct Unwrap<H>(pub H);

impl<T, E: Debug, H: Future<Output = Result<T, E>> + Unpin> Future for Unwrap<H> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<T> {
        self.0.poll_unpin(cx).map(Result::unwrap)
    }
}

impl Executor for tines::Pool {
    type Task<T: Send + 'static> = Unwrap<tines::JoinHandle<T>>;

    fn spawn<T: Send + 'static>(job: impl Job<T>) -> Self::Task<T> {
        Unwrap(tines::spawn(job))
    }

    fn spawn_outside<T: Send + 'static>(&self, job: impl Job<T>) -> Self::Task<T> {
        Unwrap(tines::Handle::spawn(self, job))
    }

    fn detach<T: Send + 'static>(_: Self::Task<T>) {}

    fn yield_now() -> impl Job<()> {
        tines::yield_now()
    }

    fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        tines::Handle::block_on(self, future)
    }
}

impl Executor for tokio::runtime::Runtime {
    type Task<T: Send + 'static> = Unwrap<tokio::task::JoinHandle<T>>;

    fn spawn<T: Send + 'static>(job: impl Job<T>) -> Self::Task<T> {
        Unwrap(tokio::spawn(job))
    }

    fn spawn_outside<T: Send + 'static>(&self, job: impl Job<T>) -> Self::Task<T> {
        Unwrap(self.spawn(job))
    }

    fn detach<T: Send + 'static>(_: Self::Task<T>) {}

    fn yield_now() -> impl Job<()> {
        tokio::task::yield_now()
    }

    fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.block_on(future)
    }
}

/// The faster of async-executor's two kinds: it keeps no list of its tasks.
static ASYNC_EXECUTOR: StaticExecutor = StaticExecutor::new();

/// The threads that drive it.
pub struct AsyncExecutor {
    stop: async_channel::Sender<()>,
    threads: Vec<thread::JoinHandle<()>>,
}

impl AsyncExecutor {
    pub fn start(threads: usize) -> Self {
        let (stop, stopped) = async_channel::bounded(1);
        let start = |stopped: async_channel::Receiver<()>| {
            thread::spawn(move || _ = future::block_on(ASYNC_EXECUTOR.run(stopped.recv())))
        };
        let threads = std::iter::repeat_n(stopped, threads).map(start).collect();
        Self { stop, threads }
    }
}

impl Drop for AsyncExecutor {
    fn drop(&mut self) {
        self.stop.close();
        for thread in self.threads.drain(..) {
            thread.join().expect("no task panics");
        }
    }
}

impl Executor for AsyncExecutor {
    type Task<T: Send + 'static> = async_executor::Task<T>;

    fn spawn<T: Send + 'static>(job: impl Job<T>) -> Self::Task<T> {
        ASYNC_EXECUTOR.spawn(job)
    }

    fn spawn_outside<T: Send + 'static>(&self, job: impl Job<T>) -> Self::Task<T> {
        ASYNC_EXECUTOR.spawn(job)
    }

    fn detach<T: Send + 'static>(task: Self::Task<T>) {
        task.detach();
    }
}

impl Executor for pools::Forte {
    type Task<T: Send + 'static> = forte::Task<T>;

    fn spawn<T: Send + 'static>(job: impl Job<T>) -> Self::Task<T> {
        forte::spawn::<forte::FutureMarker, _>(job)
    }

    fn spawn_outside<T: Send + 'static>(&self, job: impl Job<T>) -> Self::Task<T> {
        self.pool().spawn::<forte::FutureMarker, _>(job)
    }

    fn detach<T: Send + 'static>(task: Self::Task<T>) {
        task.detach();
    }
}

/// Work made of tasks.
pub trait Workload {
    const FIGURE: Figure = Figure::WallTime;

    fn run<E: Executor>(&self, executor: &E, clock: &mut Clock) -> u64;
}

pub fn race(threads: usize, work: &impl Workload) -> Outcome {
    race_pool(pools::tines(threads), work)
}

/// Sets `pool` against every executor, each with as many threads.
pub fn race_pool<W: Workload>(pool: tines::Pool, work: &W) -> Outcome {
    let threads = pool.parallelism();
    let (tokio, async_executor) = (pools::tokio(threads), AsyncExecutor::start(threads));
    let race = Race::new(|clock| work.run(&pool, clock))
        .peer("tokio", |clock| work.run(&tokio, clock))
        .peer("async-executor", |clock| work.run(&async_executor, clock))
        .on(W::FIGURE);
    if let Some(forte) = pools::Forte::start(threads) {
        return race.peer("forte", |clock| work.run(&forte, clock)).run();
    }
    race.run()
}

/// Awaits `tasks` in order and adds their values up.
pub async fn total(tasks: Vec<impl Future<Output = u64>>) -> u64 {
    let mut total = 0u64;
    for task in tasks {
        total = total.wrapping_add(task.await);
    }
    total
}
