//! Slow items reach different threads. Each waits for the others, so a failure is a hang.

use std::ops::Range;
use std::sync::Barrier;

use tines::block_on_managed;
use tines::par::{self, IntoSource, Part};

use crate::common::SpinBarrier;
use crate::support::{ForceSteal, on_each_pool, on_exact_threads, on_pool};

/// Returns only if each of the `slow_items` of `source` runs on a thread of its own.
fn assert_parallel<S: IntoSource<Item = usize>>(source: S, slow_items: &[usize]) {
    let barrier = SpinBarrier::new(slow_items.len());
    let wait_at_barrier =
        |part: Part<S>| part.filter(|n| slow_items.contains(n)).inspect(|_| barrier.wait()).count();
    assert_eq!(par::reduce(source, wait_at_barrier, |a, b| a + b), slow_items.len());
}

#[test]
fn every_worker_takes_part_when_the_last_items_hold_all_the_cost() {
    for workers in [2, 3, 8] {
        on_pool(workers, move || {
            for len in [workers, 100, 1000, 100_001] {
                assert_parallel(0..len, &Vec::from_iter(len - workers..len));
            }
        });
    }
}

#[test]
fn every_worker_takes_part_when_the_first_items_hold_all_the_cost() {
    for workers in [2, 3, 8] {
        on_pool(workers, move || {
            for len in [workers, 100, 1000, 100_001] {
                assert_parallel(0..len, &Vec::from_iter(0..workers));
            }
        });
    }
}

#[test]
fn neighbouring_slow_items_run_in_parallel_with_max_part_len() {
    on_pool(16, || {
        assert_parallel(par::with_max_part_len(0..10_000, 1), &Vec::from_iter(3333..3349));
    });
}

#[test]
fn every_worker_takes_part_when_the_cost_is_spread_over_one_corner() {
    on_pool(8, || {
        assert_parallel(0..1_000_000, &Vec::from_iter((0..8).map(|n| 300_000 + n * 2000)))
    });
}

#[test]
fn items_that_block_are_compensated() {
    on_each_pool(|_| {
        let barrier = Barrier::new(24);
        let leaders = par::collect(0..24, |part| {
            part.filter(|_| block_on_managed(|| barrier.wait()).is_leader())
        });
        assert_eq!(leaders.len(), 1);
    });
}

#[test]
fn part_count_without_steals_is_bounded() {
    on_exact_threads(1, || {
        let count_parts = |len| par::reduce(0..len, |_| 1, |a, b| a + b);
        // 16 or 128 equal parts, and a halving series at each end.
        assert!(count_parts(1000) <= 16 + 2 * 6);
        assert!(count_parts(1 << 30) <= 128 + 2 * 23);
    });
}

#[test]
fn steal_shortens_parts() {
    on_pool(2, || {
        let steal = ForceSteal::default();
        let measure_part = |part: Part<Range<usize>>| {
            steal.meet();
            part.len()
        };
        // 64 parts for each worker, where a job with no steal has 16 in all.
        assert!(par::reduce(0..12_800, measure_part, usize::max) <= 100);
    });
}
