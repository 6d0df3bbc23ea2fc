//! The documented behaviour of the API, on the implicit pool and on built pools.

#[path = "../../../../tests/common/mod.rs"]
mod common;

mod built;
mod implicit;
mod operations;
mod stress;

use common::{PARALLELISMS, build_pool, run_cases, spawn_and_wait};
use rayon::{ThreadPool, ThreadPoolBuilder};

#[derive(Clone, Copy, Debug)]
enum PoolKind {
    ImplicitFromOutside,
    ImplicitFromTask,
    Built,
}

fn build_rayon_pool(thread_count: usize) -> ThreadPool {
    ThreadPoolBuilder::new().num_threads(thread_count).build().unwrap()
}

/// Runs `test` as a worker of each kind of pool, with each of the `thread_counts`.
fn run_on_pools(thread_counts: &[usize], test: fn(usize)) {
    let kinds = [PoolKind::ImplicitFromOutside, PoolKind::ImplicitFromTask, PoolKind::Built];
    run_cases(common::pairs(kinds, thread_counts.to_vec()), move |(kind, thread_count)| {
        let run_as_worker = move || rayon::scope(|_| test(thread_count));
        match kind {
            PoolKind::ImplicitFromOutside => build_pool(thread_count).install(run_as_worker),
            PoolKind::ImplicitFromTask => {
                spawn_and_wait(&build_pool(thread_count), async move { run_as_worker() });
            }
            PoolKind::Built => build_rayon_pool(thread_count).install(run_as_worker),
        }
    });
}

fn run_on_each_pool(test: fn(usize)) {
    run_on_pools(&PARALLELISMS, test);
}

/// Runs `b` on a thief while the caller waits in the join.
fn run_stolen<T: Send>(b: impl FnOnce() -> T + Send) -> T {
    let is_stolen = common::Flag::new();
    let run_b = || {
        is_stolen.set();
        b()
    };
    rayon::join(|| is_stolen.sleep(), run_b).1
}
