//! Seeded random nestings of every operation, from several callers at once.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;

use fastrand::Rng;
use rayon::ThreadPool;
use rayon::prelude::*;

use crate::build_rayon_pool;
use crate::common::each_pool;

/// Runs a random tree of operations, and returns its number of leaves, which is `leaf_count`.
fn run_tree(seed: u64, leaf_count: u64, other_pool: &ThreadPool) -> u64 {
    let mut rng = Rng::with_seed(seed);
    if leaf_count == 1 {
        if rng.u8(..8) == 0 {
            thread::yield_now();
        }
        return 1;
    }
    let left_count = rng.u64(1..leaf_count);
    let children = [(rng.u64(..), left_count), (rng.u64(..), leaf_count - left_count)];
    let total = AtomicU64::new(0);
    let run_child = |index: usize| {
        let (seed, leaf_count) = children[index];
        total.fetch_add(run_tree(seed, leaf_count, other_pool), Relaxed);
    };
    let run_child = &run_child;
    match rng.u8(..10) {
        0 => rayon::scope(|s| (0..2).for_each(|n| s.spawn(move |_| run_child(n)))),
        1 => rayon::scope_fifo(|s| (0..2).for_each(|n| s.spawn_fifo(move |_| run_child(n)))),
        2 => rayon::in_place_scope(|s| (s.spawn(|_| run_child(0)), run_child(1)).1),
        3 => _ = other_pool.join(|| run_child(0), || run_child(1)),
        4 => _ = rayon::broadcast(|context| (context.index() == 0).then(|| [0, 1].map(run_child))),
        5 => _ = rayon::join(|| (rayon::yield_now(), run_child(0)), || run_child(1)),
        6 => (0..2).into_par_iter().for_each(run_child),
        _ => _ = rayon::join(|| run_child(0), || run_child(1)),
    }
    total.into_inner()
}

#[test]
fn random_trees_run_each_leaf_once() {
    each_pool(|pool| {
        let (pool, other_pool) = (&pool, &build_rayon_pool(2));
        thread::scope(|threads| {
            for caller in 0..3 {
                threads.spawn(move || {
                    for seed in caller * 100..(caller + 1) * 100 {
                        assert_eq!(pool.install(|| run_tree(seed, 20, other_pool)), 20);
                    }
                });
            }
        });
    });
}
