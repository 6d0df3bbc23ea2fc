//! rayon programs that are compiled twice: over the original core, and over `crates/rayon-core`.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rayon::prelude::*;

use crate::queens::Board;

/// The inputs, and a built pool as large as the global one.
pub struct Runner {
    numbers: Vec<u64>,
    built_pool: rayon::ThreadPool,
}

impl Runner {
    pub fn new() -> Self {
        let mut rng = fastrand::Rng::with_seed(1);
        let builder = rayon::ThreadPoolBuilder::new().num_threads(rayon::current_num_threads());
        Self {
            numbers: (0..8_000_000).map(|_| rng.u64(..1 << 32)).collect(),
            built_pool: builder.build().expect("rayon starts"),
        }
    }

    /// Runs `global/NAME` or `built/NAME`, and returns its result and its time.
    pub fn run_program(&self, id: &str) -> (u64, Duration) {
        let (pool, name) = id.split_once('/').expect("an id is POOL/NAME");
        let (numbers, built_pool) =
            (&self.numbers[..], (pool == "built").then_some(&self.built_pool));
        let mut to_sort =
            if name.starts_with("sort") { numbers[..2_000_000].to_vec() } else { vec![] };
        let small_sum = || black_box(&numbers[..1000]).par_iter().sum::<u64>();
        let mut program = || match name {
            "small-sum-inside" => (0..5000).map(|_| small_sum()).sum(),
            "fib" => fib(black_box(30)),
            "queens" => black_box(Board::<10>::default()).count_on_rayon(),
            "scope" => spawn_jobs(10_000),
            "sum" => numbers.par_iter().sum(),
            "collect" => {
                let mapped: Vec<_> = numbers.par_iter().map(|n| n * 3 + 1).collect();
                black_box(mapped)[numbers.len() / 2]
            }
            "sort" => {
                to_sort.par_sort();
                to_sort[1000]
            }
            "sort-unstable" => {
                to_sort.par_sort_unstable();
                to_sort[1000]
            }
            "bridge" => numbers[..20_000].iter().par_bridge().map(|n| hash(*n, 1000) >> 32).sum(),
            _ => panic!("no program is named {name}"),
        };
        let start = Instant::now();
        let result = match (name, built_pool) {
            ("small-sum-outside", None) => (0..5000).map(|_| small_sum()).sum(),
            ("small-sum-outside", Some(pool)) => (0..5000).map(|_| pool.install(small_sum)).sum(),
            (_, None) => rayon::scope(|_| program()),
            (_, Some(pool)) => pool.install(program),
        };
        (result, start.elapsed())
    }
}

fn hash(seed: u64, round_count: usize) -> u64 {
    (0..round_count).fold(seed, |x, _| (x ^ (x >> 29)).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

fn fib(n: u64) -> u64 {
    if n < 2 {
        return n;
    }
    let (a, b) = rayon::join(|| fib(n - 1), || fib(n - 2));
    a + b
}

fn spawn_jobs(job_count: u64) -> u64 {
    let total = &AtomicU64::new(0);
    rayon::scope(|scope| {
        (0..job_count).for_each(|n| scope.spawn(move |_| _ = total.fetch_add(n, Relaxed)));
    });
    total.load(Relaxed)
}
