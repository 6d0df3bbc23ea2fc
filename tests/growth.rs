//! What the scheduler does for each task or fork stays bounded as the pool grows, and does not
//! depend on the threads that the pool once had. `--nocapture` prints the counts.
//!
//! Heavy fences are counted for the whole process, so every other test runs in a process of its own.

mod common;

use std::sync::{Arc, Barrier};
use std::thread;

use common::*;
use futures::future::BoxFuture;
use tines::{Metrics, Pool, block_on_managed, spawn, yield_now};

const WORKER_COUNTS: [usize; 3] = [2, 8, 64];

/// Tasks, wakes, forks or calls in one run of a workload.
const OPERATION_COUNT: u64 = 1 << 16;

#[derive(Clone, Copy, Debug)]
enum Workload {
    TaskTree,
    TaskBatch,
    TaskChain,
    Yields,
    Messages,
    ForkTree,
    JoinTree,
    ManagedCalls,
}

fn spawn_tree(leaf_count: u64) -> BoxFuture<'static, ()> {
    Box::pin(async move {
        if leaf_count > 1 {
            for half in [spawn(spawn_tree(leaf_count / 2)), spawn(spawn_tree(leaf_count / 2))] {
                half.await.unwrap();
            }
        }
    })
}

async fn run_tasks<F: Future<Output = ()> + Send + 'static>(count: u64, create_task: fn() -> F) {
    for task in (0..count).map(|_| spawn(create_task())).collect::<Vec<_>>() {
        task.await.unwrap();
    }
}

impl Workload {
    const ALL: [Self; 8] = [
        Self::TaskTree,
        Self::TaskBatch,
        Self::TaskChain,
        Self::Yields,
        Self::Messages,
        Self::ForkTree,
        Self::JoinTree,
        Self::ManagedCalls,
    ];

    /// The limit on each of `COUNT_NAMES` per 1,000 operations, at any number of workers: about
    /// three times the most that an unoptimised build reaches on a loaded machine.
    ///
    /// Tasks cause heavy fences only on a machine that fits a turn of 128 polls into 100 µs, and then
    /// at most one for each turn.
    fn get_limits(self) -> [f64; COUNT_NAMES.len()] {
        match self {
            Self::TaskTree => [4.0, 25.0, 2.0, 16.0],
            Self::TaskBatch => [23.0, 100.0, 8.0, 90.0],
            Self::TaskChain => [120.0, 350.0, 8.0, 480.0],
            Self::Yields | Self::Messages => [2.0, 12.0, 2.0, 8.0],
            Self::ForkTree => [1.0, 3.0, 2.0, 4.0],
            Self::JoinTree => [2.0, 8.0, 8.0, 8.0],
            Self::ManagedCalls => [2.0, 6.0, 2.0, 8.0],
        }
    }

    async fn run(self) {
        const TASK_COUNT: u64 = 128;
        const PER_TASK: u64 = OPERATION_COUNT / TASK_COUNT;
        match self {
            Self::TaskTree => spawn_tree(OPERATION_COUNT / 2).await,
            Self::TaskBatch => run_tasks(OPERATION_COUNT, || async {}).await,
            Self::TaskChain => {
                for _ in 0..OPERATION_COUNT {
                    spawn(async {}).await.unwrap();
                }
            }
            Self::Yields => {
                let yield_repeatedly = || async {
                    for _ in 0..PER_TASK {
                        yield_now().await;
                    }
                };
                run_tasks(TASK_COUNT, yield_repeatedly).await;
            }
            Self::Messages => {
                let send_messages = || async {
                    let (sender, receiver) = async_channel::bounded(1);
                    spawn(async move { while receiver.recv().await.is_ok() {} });
                    for _ in 0..PER_TASK / 2 {
                        sender.send(()).await.unwrap();
                    }
                };
                run_tasks(TASK_COUNT, send_messages).await;
            }
            Self::ForkTree => assert_eq!(sync_tree(OPERATION_COUNT, &|| ()), OPERATION_COUNT),
            Self::JoinTree => {
                assert_eq!(async_tree(OPERATION_COUNT, &|| ()).await, OPERATION_COUNT)
            }
            Self::ManagedCalls => {
                let call = || async { (0..PER_TASK).for_each(|_| block_on_managed(|| {})) };
                run_tasks(TASK_COUNT, call).await;
            }
        }
    }
}

const COUNT_NAMES: [&str; 4] = ["wake-ups", "steal attempts", "heavy fences", "lock acquisitions"];

fn get_counts(metrics: Metrics) -> [u64; COUNT_NAMES.len()] {
    let steal_attempts = metrics.workers.iter().map(|worker| worker.steal_attempts).sum();
    [metrics.wakeups, steal_attempts, metrics.heavy_fences, metrics.lock_acquisitions]
}

/// Returns a pool whose workers have all started, so that a search has the most to visit.
fn build_started_pool(settings: tines::Builder) -> Pool {
    let pool = settings.build().unwrap();
    let release = occupy_workers(&pool, pool.parallelism());
    let scanned_count = pool.metrics().scanned_threads;
    release.set();
    assert!(scanned_count >= pool.parallelism(), "{scanned_count} omits running workers");
    wait(pool.quiescent());
    pool
}

#[test]
fn steady_state_takes_few_locks_wakeups_steal_attempts_and_fences() {
    const ROUND_COUNT: u64 = 2;
    let violations = Log::new();
    let measure = |violations: Log<String>| {
        move |(workload, worker_count): (Workload, usize)| {
            let pool = build_started_pool(builder(worker_count));
            let before = get_counts(pool.metrics());
            (0..ROUND_COUNT).for_each(|_| spawn_and_wait(&pool, workload.run()));
            let after = get_counts(pool.metrics());
            for (index, limit) in workload.get_limits().into_iter().enumerate() {
                let count = after[index] - before[index];
                let rate = count as f64 * 1e3 / (ROUND_COUNT * OPERATION_COUNT) as f64;
                let line = format!(
                    "{workload:?}, {worker_count} workers: {rate:.2} {}",
                    COUNT_NAMES[index]
                );
                println!("{line} per 1,000");
                if rate > limit {
                    violations.push(line);
                }
            }
        }
    };
    run_cases(pairs(Workload::ALL, WORKER_COUNTS), measure(violations.clone()));
    assert_eq!(violations.entries(), [""; 0]);
}

/// Checks that a search visits as few thread records after `burst` as on a pool without one.
fn assert_scan_shrinks_after(burst: fn(&Pool)) {
    for worker_count in WORKER_COUNTS {
        let settings = builder(worker_count).keep_alive(NEGATIVE_CHECK_DELAY);
        let pool = build_started_pool(settings.stack_size(256 << 10));
        burst(&pool);
        let _report = OnDrop::new(|| eprintln!("{} scanned", pool.metrics().scanned_threads));
        // The workers, and the calling thread.
        wait_until(|| pool.block_on(async { pool.metrics().scanned_threads }) <= worker_count + 1);
    }
}

#[test]
fn search_cost_does_not_grow_with_past_outside_callers() {
    const CALLER_COUNT: usize = 2000;
    in_own_process(|| {
        assert_scan_shrinks_after(|pool| {
            let (waiting, release) = (Counter::new(), Flag::new());
            let call = || {
                pool.block_on(async {
                    if waiting.increment() == CALLER_COUNT {
                        release.set();
                    }
                    release.suspend().await;
                });
            };
            thread::scope(|scope| {
                for _ in 0..CALLER_COUNT {
                    thread::Builder::new().stack_size(256 << 10).spawn_scoped(scope, call).unwrap();
                }
            });
        });
    });
}

#[test]
fn search_cost_does_not_grow_with_past_spares() {
    const BLOCKER_COUNT: usize = 250;
    in_own_process(|| {
        assert_scan_shrinks_after(|pool| {
            let block = |barrier: Arc<Barrier>| {
                pool.spawn(async move { _ = block_on_managed(|| barrier.wait()) })
            };
            let barrier = Arc::new(Barrier::new(BLOCKER_COUNT));
            wait_all(std::iter::repeat_n(barrier, BLOCKER_COUNT).map(block));
        });
    });
}
