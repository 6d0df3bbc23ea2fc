//! The operations built on the joins, each beside the nearest call of a peer.

use std::hint::black_box;

use futures::{StreamExt, TryStreamExt, stream};
use rayon::prelude::*;

use crate::harness::{Bench, Outcome, Race, Target};
use crate::pools::{self, THREADS};
use crate::queens::Board;
use crate::trees::{Spin, mix};

pub fn rows(bench: &mut Bench) {
    let work = "async `join_all`, an irregular search tree";
    bench.row("family/search", work, Target::SpeedUp(1.2), || {
        tree(Search::Root(20_000), sum_of_closures)
    });
    let work = "async `join_all`, a million empty leaves, 10 to a node";
    bench.row("family/wide", work, Target::SpeedUp(1.0), || {
        tree(Wide::<10> { first: 0, leaves: 1_000_000 }, sum_of_closures)
    });
    bench.row(
        "family/wide-futures",
        "the same, with futures as children",
        Target::SpeedUp(1.0),
        || tree(Wide::<10> { first: 0, leaves: 1_000_000 }, sum_of_futures),
    );
    bench.row("family/wider", "closures again, 100 to a node", Target::SpeedUp(0.6), || {
        tree(Wide::<100> { first: 0, leaves: 1_000_000 }, sum_of_closures)
    });
    let work = "async `join_all` of futures, 11 queens";
    bench.row("family/queens", work, Target::SpeedUp(1.2), race_queens);

    let mut row = |id: &str, work: &str, race: &dyn Fn() -> Outcome| {
        bench.row(&format!("family/{id}"), work, Target::None, race);
    };
    row("try-join", "`try_join`, fib(30) of results", &try_join);
    row("scope-flat", "`scope`, 100,000 spawns of 1 µs", &|| flat_scope(100_000, 1));
    row("scope-empty", "`scope`, 100,000 empty spawns", &|| flat_scope(100_000, 0));
    row("scope-nested", "`scope`, fib(24) with a scope per call", &nested_scopes);
    row("try-map", "`try_map`, 20,000 items of 2 µs that yield once, 64 at a time", &try_map);
    row("join-set", "`JoinSet`, 50,000 tasks spawned and then drained", &join_set);
}

/// A tree of any width that unfolds as it is visited. Its value is the sum of its leaves.
trait Bush: Copy + Send + Sync {
    /// Zero for a leaf.
    fn width(self) -> usize;
    fn child(self, index: usize) -> Self;
    fn value(self) -> u64;
}

fn sum_of_closures<B: Bush>(bush: B) -> impl Future<Output = u64> + Send {
    async move {
        match bush.width() {
            0 => bush.value(),
            width => {
                let children = (0..width).map(|index| move || sum_of_closures(bush.child(index)));
                tines::join_all(children).await.into_iter().sum()
            }
        }
    }
}

fn sum_of_futures<B: Bush>(bush: B) -> impl Future<Output = u64> + Send {
    async move {
        match bush.width() {
            0 => bush.value(),
            width => {
                let children = (0..width).map(|index| sum_of_futures(bush.child(index)));
                tines::join_all(children).await.into_iter().sum()
            }
        }
    }
}

fn sum_rayon<B: Bush>(bush: B) -> u64 {
    match bush.width() {
        0 => bush.value(),
        width => (0..width).into_par_iter().map(|index| sum_rayon(bush.child(index))).sum(),
    }
}

fn tree<B: Bush, F: Future<Output = u64>>(bush: B, sum: impl Fn(B) -> F) -> Outcome {
    let (pool, rayon) = (pools::tines(THREADS), pools::rayon(THREADS));
    Race::new(|_| pool.block_on(sum(black_box(bush))))
        .peer("rayon", |_| rayon.install(|| sum_rayon(black_box(bush))))
        .run()
}

/// A binomial tree: a node has 4 children a little under a quarter of the time, so most subtrees
/// are a single node and a few are huge.
#[derive(Clone, Copy)]
enum Search {
    Root(u64),
    Node(u64),
}

impl Bush for Search {
    fn width(self) -> usize {
        match self {
            Self::Root(width) => width as usize,
            Self::Node(seed) if seed % 1000 < 247 => 4,
            Self::Node(_) => 0,
        }
    }

    fn child(self, index: usize) -> Self {
        let (Self::Root(seed) | Self::Node(seed)) = self;
        Self::Node(mix(mix(seed.wrapping_add(index as u64))))
    }

    fn value(self) -> u64 {
        1
    }
}

#[derive(Clone, Copy)]
struct Wide<const WIDTH: u64> {
    first: u64,
    leaves: u64,
}

impl<const WIDTH: u64> Bush for Wide<WIDTH> {
    fn width(self) -> usize {
        if self.leaves == 1 { 0 } else { WIDTH as usize }
    }

    fn child(self, index: usize) -> Self {
        let leaves = self.leaves / WIDTH;
        Self { first: self.first + index as u64 * leaves, leaves }
    }

    fn value(self) -> u64 {
        self.first
    }
}

fn race_queens() -> Outcome {
    const SIZE: u32 = 11;
    fn count_on_tines(board: Board<SIZE>) -> impl Future<Output = u64> + Send {
        async move {
            if board.is_full() {
                return 1;
            }
            let boards = (0..SIZE).filter_map(|column| board.try_add_queen(column));
            tines::join_all(boards.map(count_on_tines)).await.into_iter().sum()
        }
    }
    let (pool, rayon) = (pools::tines(THREADS), pools::rayon(THREADS));
    Race::new(|_| pool.block_on(count_on_tines(black_box(Board::default()))))
        .peer("rayon", |_| rayon.install(|| black_box(Board::<SIZE>::default()).count_on_rayon()))
        .run()
}

fn try_join() -> Outcome {
    fn ours(n: u32) -> impl Future<Output = Result<u64, u32>> + Send {
        async move {
            if n < 2 {
                return Ok(n.into());
            }
            let (a, b) = tines::try_join(move || ours(n - 1), move || ours(n - 2)).await?;
            a.checked_add(b).ok_or(n)
        }
    }
    fn theirs(n: u32) -> Result<u64, u32> {
        if n < 2 {
            return Ok(n.into());
        }
        let (a, b) = rayon::join(|| theirs(n - 1), || theirs(n - 2));
        a?.checked_add(b?).ok_or(n)
    }
    let (pool, rayon) = (pools::tines(THREADS), pools::rayon(THREADS));
    Race::new(|_| pool.block_on(ours(black_box(30))))
        .peer("rayon", |_| rayon.install(|| theirs(black_box(30))))
        .run()
}

fn flat_scope(spawns: usize, micros: u64) -> Outcome {
    let (pool, rayon) = (pools::tines(THREADS), pools::rayon(THREADS));
    let spin = Spin::micros(micros);
    let with_outputs = |fill: &dyn Fn(&mut [u64])| {
        let mut outputs = vec![0; spawns];
        fill(&mut outputs);
        outputs
    };
    Race::new(|_| {
        with_outputs(&|outputs| {
            pool.install(|| {
                tines::scope(|s| {
                    outputs.iter_mut().for_each(|out| s.spawn(move || *out = spin.run()))
                })
            })
        })
    })
    .peer("rayon", |_| {
        with_outputs(&|outputs| {
            rayon.scope(|s| outputs.iter_mut().for_each(|out| s.spawn(move |_| *out = spin.run())))
        })
    })
    .run()
}

fn nested_scopes() -> Outcome {
    fn ours(n: u32) -> u64 {
        if n < 2 {
            return n.into();
        }
        let (mut a, mut b) = (0, 0);
        tines::scope(|s| {
            s.spawn(|| a = ours(n - 1));
            s.spawn(|| b = ours(n - 2));
        });
        a + b
    }
    fn theirs(n: u32) -> u64 {
        if n < 2 {
            return n.into();
        }
        let (mut a, mut b) = (0, 0);
        rayon::scope(|s| {
            s.spawn(|_| a = theirs(n - 1));
            s.spawn(|_| b = theirs(n - 2));
        });
        a + b
    }
    let (pool, rayon) = (pools::tines(THREADS), pools::rayon(THREADS));
    Race::new(|_| pool.install(|| ours(black_box(24))))
        .peer("rayon", |_| rayon.install(|| theirs(black_box(24))))
        .run()
}

/// tokio's way to a parallel map with a limit is a buffered stream of spawned tasks.
fn try_map() -> Outcome {
    const ITEMS: u64 = 20_000;
    const LIMIT: usize = 64;
    let (pool, tokio) = (pools::tines(THREADS), pools::tokio(THREADS));
    let spin = Spin::micros(2);
    let ours = async move |item| {
        tines::yield_now().await;
        Ok::<_, ()>(spin.run() ^ item)
    };
    let theirs = move |item| {
        tokio::spawn(async move {
            tokio::task::yield_now().await;
            spin.run() ^ item
        })
    };
    Race::new(|_| {
        pool.block_on(pool.spawn(tines::try_map(0..ITEMS, LIMIT, ours))).unwrap().unwrap()
    })
    .peer("tokio", |_| {
        let outputs = stream::iter(0..ITEMS).map(theirs).buffered(LIMIT).try_collect::<Vec<_>>();
        tokio.block_on(tokio.spawn(outputs)).unwrap().unwrap()
    })
    .run()
}

fn join_set() -> Outcome {
    macro_rules! fill_and_drain {
        ($set:expr) => {
            async {
                let (mut set, mut sum) = ($set, 0);
                for n in 0..50_000u64 {
                    set.spawn(async move { n });
                }
                while let Some(n) = set.join_next().await {
                    sum += n.unwrap();
                }
                sum
            }
        };
    }
    let (pool, tokio) = (pools::tines(THREADS), pools::tokio(THREADS));
    Race::new(|_| pool.block_on(pool.spawn(fill_and_drain!(tines::JoinSet::new()))).unwrap())
        .peer("tokio", |_| {
            tokio.block_on(tokio.spawn(fill_and_drain!(tokio::task::JoinSet::new()))).unwrap()
        })
        .run()
}
