//! Heap bytes for each suspended task and child. It asks glibc for the heap's size, since a counting
//! allocator would slow every other row.

use std::pin::pin;
use std::sync::Mutex;
use std::task::{Poll, Waker};

use futures_lite::future::{block_on, poll_fn, poll_once};

use crate::executors::{AsyncExecutor, Executor, total};
use crate::harness::{Bench, Clock, Figure, Race, Target};
use crate::pools::{self, THREADS};

const FUTURE_COUNT: usize = 100_000;
const BYTES: Figure = Figure::Lower("bytes");

static WAKERS: Mutex<Vec<Waker>> = Mutex::new(Vec::new());

pub fn rows(bench: &mut Bench) {
    let work = "heap bytes for each of 100,000 suspended tasks";
    // Each round has fresh pools, so that the growth of their own tables counts.
    bench.row("memory/task", work, Target::SpeedUp(0.8), || {
        Race::new(|clock| measure_tasks(&pools::tines(THREADS), clock))
            .peer("tokio", |clock| measure_tasks(&pools::tokio(THREADS), clock))
            .peer("async-executor", |clock| measure_tasks(&AsyncExecutor::start(THREADS), clock))
            .on(BYTES)
            .run()
    });
    let work = "heap bytes for each of 100,000 suspended children of a `join_all`";
    bench.row("memory/child", work, Target::SpeedUp(0.8), || {
        let (pool, children) =
            (pools::tines(THREADS), || (0..FUTURE_COUNT).map(|_| suspend_once()));
        Race::new(|clock| pool.block_on(measure_children(|| tines::join_all(children()), clock)))
            .peer("futures", |clock| {
                block_on(measure_children(|| futures::future::join_all(children()), clock))
            })
            .on(BYTES)
            .run()
    });
}

fn suspend_once() -> impl Future<Output = u64> {
    let mut is_polled = false;
    poll_fn(move |cx| {
        if std::mem::replace(&mut is_polled, true) {
            return Poll::Ready(1);
        }
        WAKERS.lock().unwrap().push(cx.waker().clone());
        Poll::Pending
    })
}

fn measure_tasks(executor: &impl Executor, clock: &mut Clock) -> u64 {
    let mut tasks = Vec::with_capacity(FUTURE_COUNT);
    let initial_bytes = begin_measurement();
    tasks.extend((0..FUTURE_COUNT).map(|_| executor.spawn_outside(suspend_once())));
    while !are_all_suspended() {
        std::thread::yield_now();
    }
    end_measurement(initial_bytes, clock);
    executor.block_on(total(tasks))
}

async fn measure_children<F: Future<Output = Vec<u64>>>(
    create_join: impl FnOnce() -> F,
    clock: &mut Clock,
) -> Vec<u64> {
    let initial_bytes = begin_measurement();
    let mut join = pin!(create_join());
    while !are_all_suspended() {
        assert!(poll_once(&mut join).await.is_none());
        tines::yield_now().await;
    }
    end_measurement(initial_bytes, clock);
    join.await
}

fn begin_measurement() -> usize {
    WAKERS.lock().unwrap().reserve(FUTURE_COUNT);
    get_heap_bytes()
}

fn are_all_suspended() -> bool {
    WAKERS.lock().unwrap().len() == FUTURE_COUNT
}

fn end_measurement(initial_bytes: usize, clock: &mut Clock) {
    clock.record((get_heap_bytes() - initial_bytes) as f64 / FUTURE_COUNT as f64);
    WAKERS.lock().unwrap().drain(..).for_each(Waker::wake);
}

fn get_heap_bytes() -> usize {
    // SAFETY: it takes no arguments and locks each arena while it reads it.
    let heap = unsafe { libc::mallinfo2() };
    heap.uordblks + heap.hblkhd
}
