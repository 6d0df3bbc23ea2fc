//! A program for a build with `panic = "abort"`, which shows that nothing but a panic unwinds.
//!
//! The test harness needs unwinding, so `.ci/run panic_abort` compiles this file as a plain program.

use std::future::{pending, ready};
use std::sync::{Arc, Barrier, mpsc};
use std::time::Duration;
use std::{process, thread};

use tines::{Pool, block_on_managed, fork_join, is_cancelled, join, try_join, yield_now};

const TIMEOUT: Duration = Duration::from_secs(60);

fn sync_leaves(depth: u32) -> u64 {
    if depth == 0 {
        return 1;
    }
    let (left, right) = fork_join(|| sync_leaves(depth - 1), || sync_leaves(depth - 1));
    left + right
}

#[expect(clippy::manual_async_fn, reason = "a recursive `async fn` cannot be proven `Send`")]
fn async_leaves(depth: u32) -> impl Future<Output = u64> + Send {
    async move {
        if depth == 0 {
            yield_now().await;
            return 1;
        }
        let (left, right) = join(|| async_leaves(depth - 1), || async_leaves(depth - 1)).await;
        left + right
    }
}

async fn endless() {
    loop {
        async_leaves(10).await;
    }
}

fn tasks_and_joins_give_their_results(pool: &Pool) {
    assert_eq!(pool.block_on(pool.spawn(async_leaves(10))).unwrap(), 1 << 10);
    assert_eq!(pool.block_on(pool.spawn_compute(|| sync_leaves(14))).unwrap(), 1 << 14);
    assert_eq!(pool.block_on(async_leaves(10)), 1 << 10);
    assert_eq!(pool.install(|| sync_leaves(14)), 1 << 14);
}

fn wider_operations_give_their_results() {
    let mut numbers = tines::par::collect(0..10_000_u32, |part| part.map(|n| n * 7919 % 10_000));
    tines::par::sort(&mut numbers);
    assert_eq!(tines::par::find_any(&numbers, |n| **n == 5000), Some(&numbers[5000]));

    let (mut called, mut awaited) = (0, 0);
    tines::scope(|s| {
        s.spawn(|| called = sync_leaves(4));
        s.spawn_future(async { awaited = async_leaves(4).await });
    });
    assert_eq!((called, awaited), (16, 16));

    let call = async |n| if n + async_leaves(2).await == 100 { Err(n) } else { Ok(()) };
    assert_eq!(tines::block_on(tines::try_map(0.., 8, call)), Err(96));
}

fn blockers_are_compensated(pool: &Pool) {
    const BLOCKERS: usize = 12;
    let barrier = Arc::new(Barrier::new(BLOCKERS + 1));
    let mut tasks = Vec::new();
    for barrier in vec![barrier.clone(); BLOCKERS] {
        tasks.push(pool.spawn(async move { block_on_managed(|| barrier.wait().is_leader()) }));
    }
    tasks.push(pool.spawn_blocking(move || barrier.wait().is_leader()));
    let leaders = tasks.into_iter().map(|task| usize::from(pool.block_on(task).unwrap()));
    assert_eq!(leaders.sum::<usize>(), 1);
}

fn cancelled_work_stops(pool: &Pool) {
    let (started, has_started) = mpsc::channel();
    let endless_tree = pool.spawn(join(async move { started.send(()) }, endless()));
    has_started.recv().unwrap();
    endless_tree.abort();
    assert!(pool.block_on(endless_tree).unwrap_err().is_cancelled());

    let (events, event) = mpsc::channel();
    let endless_loop = pool.spawn_compute(move || {
        events.send("started").unwrap();
        while !is_cancelled() {
            thread::yield_now();
        }
        events.send("stopped").unwrap();
    });
    assert_eq!(event.recv(), Ok("started"));
    endless_loop.abort();
    assert_eq!(event.recv(), Ok("stopped"));

    let failed = pool.block_on(try_join(pending::<Result<(), _>>(), ready(Err::<(), _>("no"))));
    assert_eq!(failed, Err("no"));
}

fn a_shutdown_drains(pool: Pool) {
    let (handle, task) = (pool.handle(), pool.spawn(async_leaves(10)));
    pool.shutdown(Duration::MAX).unwrap();
    assert_eq!(handle.block_on(task).unwrap(), 1 << 10);
    assert!(handle.block_on(handle.spawn(async {})).unwrap_err().is_cancelled());
}

fn a_drop_cancels(pool: Pool) {
    let task = pool.spawn(join(pending::<()>(), pending::<()>()));
    drop(pool);
    assert!(tines::block_on(task).unwrap_err().is_cancelled());
}

#[test]
fn the_program_also_passes_where_panics_unwind() {
    main();
}

fn main() {
    thread::spawn(|| {
        thread::sleep(TIMEOUT);
        eprintln!("hung for {TIMEOUT:?}");
        process::exit(1);
    });
    for parallelism in [1, 2, 8] {
        let new_pool = || Pool::builder().parallelism(parallelism).build().unwrap();
        let pool = new_pool();
        tasks_and_joins_give_their_results(&pool);
        pool.install(wider_operations_give_their_results);
        blockers_are_compensated(&pool);
        cancelled_work_stops(&pool);
        a_shutdown_drains(pool);
        a_drop_cancels(new_pool());
    }
}
