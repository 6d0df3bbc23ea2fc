//! Every way into a pool nests in every other, across pools, and unwinds cleanly.

use std::panic::resume_unwind;
use std::thread;

use tines::{Handle, JoinHandle, block_on, block_on_managed, spawn, spawn_blocking, spawn_compute};

use crate::blocking::meet_blocked;
use crate::common::*;

#[derive(Clone, Copy, Debug)]
enum Layer {
    BlockOn,
    ForeignBlockOn,
    Managed,
    Spawn,
    SpawnBlocking,
    SpawnCompute,
    LeftOf(JoinKind),
    StolenFrom(JoinKind),
    OtherPool,
    NewThread,
}

const LAYERS: [Layer; 12] = [
    Layer::BlockOn,
    Layer::ForeignBlockOn,
    Layer::Managed,
    Layer::Spawn,
    Layer::SpawnBlocking,
    Layer::SpawnCompute,
    Layer::LeftOf(JoinKind::Sync),
    Layer::LeftOf(JoinKind::Async),
    Layer::StolenFrom(JoinKind::Sync),
    Layer::StolenFrom(JoinKind::Async),
    Layer::OtherPool,
    Layer::NewThread,
];

fn finish(task: JoinHandle<()>) {
    block_on(task).unwrap_or_else(|error| resume_unwind(error.into_panic()));
}

/// Calls `innermost` inside `layers`, and checks at each level that `current` is the current pool.
fn nest(mut layers: Vec<Layer>, current: Handle, other: Handle, innermost: fn()) {
    let expected = current.parallelism();
    assert_eq!(Handle::current().parallelism(), expected, "with {layers:?} to go");
    let Some(layer) = layers.pop() else { return innermost() };
    let inner = with!(current, other => move || match layer {
        Layer::OtherPool => nest(layers, other, current, innermost),
        _ => nest(layers, current, other, innermost),
    });
    match layer {
        Layer::BlockOn => block_on(async { inner() }),
        Layer::ForeignBlockOn => async_io::block_on(async {
            tines::yield_now().await;
            inner();
        }),
        Layer::Managed => block_on_managed(inner),
        Layer::Spawn => finish(spawn(async { inner() })),
        Layer::SpawnBlocking => finish(spawn_blocking(inner)),
        Layer::SpawnCompute => finish(spawn_compute(inner)),
        Layer::LeftOf(join_kind) => block_on(join_kind.join(inner, || {})).0,
        Layer::StolenFrom(join_kind) => {
            let stolen = Flag::new();
            let right = || {
                stolen.set();
                inner();
            };
            block_on(join_kind.join(|| stolen.block(), right));
        }
        Layer::OtherPool => other.install(inner),
        Layer::NewThread => {
            let thread = thread::spawn(move || current.install(inner));
            block_on_managed(|| thread.join()).unwrap_or_else(|payload| resume_unwind(payload));
        }
    }
    assert_eq!(Handle::current().parallelism(), expected, "after {layer:?}");
}

/// Hands `test` every stack of three layers to run, and then checks both pools' counts.
fn each_stack(innermost: fn(), test: fn(&dyn Fn())) {
    const SPARES: usize = 16;
    run_cases(PARALLELISMS, move |n| {
        let pools = [n, n + 1].map(|n| builder(n).max_spares(SPARES).build().unwrap());
        let [first, second] = &pools;
        for ((a, b), c) in pairs(pairs(LAYERS, LAYERS), LAYERS) {
            let _name_failure = OnDrop::new(|| {
                if thread::panicking() {
                    println!("in {:?}", [a, b, c]);
                }
            });
            test(&|| {
                first.install(|| nest(vec![c, b, a], first.handle(), second.handle(), innermost))
            });
        }
        for pool in &pools {
            wait_until(|| (pool.metrics().blocked, pool.metrics().live_tasks) == (0, 0));
            wait_all(meet_blocked(pool, pool.parallelism() + SPARES));
        }
    });
}

#[test]
fn calls_nest_in_any_order() {
    each_stack(|| assert_eq!(sync_tree(4, &|| {}), 4), |stack| stack());
}

#[test]
fn a_panic_unwinds_through_any_nesting_and_restores_every_count() {
    each_stack(
        || panic_with_label("innermost"),
        |stack| assert_eq!(label_of(panic_of(stack)), "innermost"),
    );
}

#[test]
fn a_worker_that_waits_on_another_pool_frees_its_own() {
    run_cases(PARALLELISMS, |n| {
        let (home, away) = (build_pool(n), build_pool(1));
        let round_trip = || {
            let (home, away) = (home.handle(), away.handle());
            async move { away.block_on(away.spawn(home.spawn(async { 7 }))).unwrap().unwrap() }
        };
        assert_eq!(wait_all((0..32).map(|_| home.spawn(round_trip()))), [7; 32]);
    });
}

#[test]
fn a_fork_is_stolen_only_by_its_own_pool() {
    run_cases(pairs([2, 8], JoinKind::BOTH), |(n, join_kind)| {
        let [home, away] =
            ["home", "away"].map(|name| builder(n).thread_name(name).build().unwrap());
        let away = away.handle();
        let (inner, outer) = spawn_and_wait(&home, async move {
            let outer_started = Flag::new();
            let visit = || {
                let wait_for_outer = || outer_started.spin();
                away.block_on(join_kind.join_stolen(wait_for_outer, thread_name)).1
            };
            let outer = || {
                outer_started.set();
                thread_name()
            };
            join_kind.join(visit, outer).await
        });
        assert!(inner.starts_with("away-") && outer.starts_with("home-"), "{inner}, {outer}");
    });
}

#[test]
#[cfg(target_os = "linux")]
fn another_crates_block_on_may_wait_for_a_task() {
    each_pool(|pool| {
        let parent = || async { wait(spawn(async { 7 })).unwrap() };
        assert_eq!(wait_all((0..12).map(|_| pool.spawn(parent()))), [7; 12]);
    });
}

#[test]
fn everything_works_on_a_thread_of_tokio() {
    // The last tree starts the global pool.
    run_isolated_cases(pairs(PARALLELISMS, JoinKind::BOTH), |(n, join_kind)| {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).build().unwrap();
        let pool = build_pool(n);
        let task = runtime.spawn(async move {
            let spawned = pool.install(|| block_on_managed(|| spawn(async { 1 }))).await.unwrap();
            spawned + pool.block_on(join_kind.tree(100, &|| {})) + join_kind.tree(100, &|| {}).await
        });
        assert_eq!(wait(task).unwrap(), 201);
    });
}
