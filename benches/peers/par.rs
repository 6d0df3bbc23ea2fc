//! Data parallelism against rayon's parallel iterators and sorts, and against serial code.

use std::fmt::Write;
use std::hint::black_box;

use rayon::prelude::*;
use tines::par;

use crate::harness::{Bench, Clock, Outcome, Race, Target};
use crate::pools::{self, THREADS};

/// 64 MB of `u64`, which is more than the caches hold.
const MANY: usize = 8_000_000;
const TO_SORT: usize = 2_000_000;

const MEMORY_BOUND: Target = Target::SpeedUp(0.95);
const COMPUTE_BOUND: Target = Target::SpeedUp(1.0);

pub fn rows(bench: &mut Bench) {
    small_sums(bench);
    bulk(bench);
    other_operations(bench);
    awaitable_forms(bench);
    prefixes(bench);
    uneven(bench);
    sorts(bench);
}

fn random(len: usize) -> Vec<u64> {
    let mut rng = fastrand::Rng::with_seed(1);
    (0..len).map(|_| rng.u64(..1 << 32)).collect()
}

/// A chain of dependent multiplications, of about a nanosecond and a half a round.
fn scramble(seed: u64, rounds: usize) -> u64 {
    (0..rounds).fold(seed, |x, _| (x ^ (x >> 29)).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

fn add(a: u64, b: u64) -> u64 {
    a + b
}

/// A race in which each side runs inside its own pool.
fn against_rayon<'a, T: PartialEq + Send>(
    ours: impl Fn() -> T + 'a,
    theirs: impl Fn() -> T + Sync + 'a,
) -> Race<'a, T> {
    let (pool, rayon) = (pools::tines(THREADS), pools::rayon(THREADS));
    Race::new(move |_| pool.install(&ours)).peer("rayon", move |_| rayon.install(&theirs))
}

fn small_sums(bench: &mut Bench) {
    fn repeat(sum: impl Fn(&[u64]) -> u64, items: &[u64]) -> u64 {
        (0..5000).map(|_| sum(black_box(items))).sum()
    }
    let ours = |items: &[u64]| par::reduce(items, |part| part.sum(), add);
    let theirs = |items: &[u64]| items.par_iter().sum();
    let target = Target::SpeedUp(2.0);

    let work = "5,000 sums of 1,000 integers, from inside the pool";
    bench.row("par/small-sum/inside", work, target, || {
        let items = &random(1000);
        against_rayon(|| repeat(ours, items), || repeat(theirs, items))
            .aside("serial", |_| repeat(|items| items.iter().sum(), items))
            .run()
    });
    let work = "the same, entering the pool for each";
    bench.row("par/small-sum/outside", work, target, || {
        let (pool, rayon) = (pools::tines(THREADS), pools::rayon(THREADS));
        let items = &random(1000);
        Race::new(|_| repeat(|items| pool.install(|| ours(items)), items))
            .peer("rayon", |_| repeat(|items| rayon.install(|| theirs(items)), items))
            .run()
    });
}

fn bulk(bench: &mut Bench) {
    bench.row("par/bulk/sum", "sum of 8M integers", MEMORY_BOUND, || {
        let items = &random(MANY);
        let ours = || par::reduce(items, |part| part.sum(), add);
        against_rayon(ours, || items.par_iter().sum()).run()
    });
    let work = "sum of 4M hashes";
    bench.row("par/bulk/sum-hashes", work, COMPUTE_BOUND, || {
        let (range, hash) = (|| 0..black_box(4_000_000), |n| scramble(n, 8) >> 32);
        let ours = || par::reduce(range(), |part| part.map(hash).sum(), add);
        against_rayon(ours, || range().into_par_iter().map(hash).sum()).run()
    });
    bench.row("par/bulk/map", "map 8M integers", MEMORY_BOUND, || {
        let (items, map) = (&random(MANY), |n: &u64| n * 3 + 1);
        let ours = || par::collect(items, |part| part.map(map));
        against_rayon(ours, || items.par_iter().map(map).collect()).run()
    });
    let work = "map 2M integers to hashes";
    bench.row("par/bulk/map-hashes", work, COMPUTE_BOUND, || {
        let (items, map) = (&random(MANY / 4), |n: &u64| scramble(*n, 16));
        let ours = || par::collect(items, |part| part.map(map));
        against_rayon(ours, || items.par_iter().map(map).collect()).run()
    });
    let work = "update 8M integers in place";
    bench.row("par/bulk/for-each", work, MEMORY_BOUND, || {
        let (pool, rayon) = (pools::tines(THREADS), pools::rayon(THREADS));
        let (input, update) = (&random(MANY), |n: &mut u64| *n += 7);
        Race::new(on_copy(input, |items| pool.install(|| par::for_each(items, update))))
            .peer(
                "rayon",
                on_copy(input, |items| rayon.install(|| items.par_iter_mut().for_each(update))),
            )
            .run()
    });
    for (name, one_in) in [("half", 2), ("few", 128)] {
        let (id, work) =
            (format!("par/bulk/filter-{name}"), format!("keep 1 in {one_in} of 8M integers"));
        bench.row(&id, &work, MEMORY_BOUND, || {
            let (items, keep) = (&random(MANY), move |n: &u64| n & (one_in - 1) == 0);
            let ours = || par::collect(items, |part| part.copied().filter(keep));
            against_rayon(ours, || items.par_iter().copied().filter(keep).collect()).run()
        });
    }
}

fn other_operations(bench: &mut Bench) {
    for (size, len) in [("small", 2000), ("large", MANY / 2)] {
        let mut add_row = |name: &str, race: &dyn Fn(&[u64]) -> Outcome| {
            let work = format!("`{}`, {len} integers", name.replace('-', "_"));
            bench.row(&format!("par/{name}/{size}"), &work, Target::None, || race(&random(len)));
        };
        add_row("try-collect", &|items| {
            let convert = |n: &u64| u32::try_from(scramble(*n, 4) >> 32);
            against_rayon(
                || par::try_collect(items, convert),
                || items.par_iter().map(convert).collect(),
            )
            .run()
        });
        add_row("find-first", &|items| {
            let is_last = |n: &&u64| **n == items[len - 1];
            against_rayon(
                || par::find_first(items, is_last),
                || items.par_iter().find_first(is_last),
            )
            .run()
        });
        add_row("for-each-init", &|items| {
            let format = |buffer: &mut String, n: &u64| {
                buffer.clear();
                write!(black_box(buffer), "{n}").unwrap();
            };
            let ours = || par::for_each_init(items, String::new, format);
            against_rayon(ours, || items.par_iter().for_each_init(String::new, format)).run()
        });
        add_row("enumerate", &|items| {
            let hash = |(index, n): (usize, &u64)| scramble(n ^ index as u64, 4) >> 32;
            let ours = || par::reduce(par::enumerate(items), |part| part.map(hash).sum(), add);
            against_rayon(ours, || items.par_iter().enumerate().map(hash).sum()).run()
        });
    }
}

/// The peer of each awaitable form is the synchronous form.
fn awaitable_forms(bench: &mut Bench) {
    macro_rules! row {
        ($name:literal, $work:literal, $items:ident, $async:ident, $sync:ident, $($arguments:tt)*) => {
            bench.row(concat!("par/async/", $name), $work, Target::SpeedUp(0.9), || {
                let (pool, $items) = (pools::tines(THREADS), &random(MANY));
                Race::new(|_| pool.block_on(par::$async($($arguments)*)))
                    .peer("sync", |_| pool.install(|| par::$sync($($arguments)*)))
                    .run()
            });
        };
    }
    row!("sum", "sum of 8M integers", items, reduce_async, reduce, items, |part| part.sum(), add);
    row!("map", "map 8M integers to hashes", items, collect_async, collect, items, |part| {
        part.map(|n| scramble(*n, 4))
    });
    row!("filter", "keep 1 in 2 of 8M integers", items, collect_async, collect, items, |part| {
        part.copied().filter(|n| n & 1 == 0)
    });
    row!("for-each", "hash 8M integers", items, for_each_async, for_each, items, |n| {
        black_box(scramble(*n, 4));
    });
    row!("try", "check 8M integers", items, try_for_each_async, try_for_each, items, |n| {
        u32::try_from(*n).map(drop)
    });
}

/// A contender that changes a copy of `input`. Making the copy is not timed.
fn on_copy<T: Clone>(input: &[T], change: impl Fn(&mut [T])) -> impl FnMut(&mut Clock) -> Vec<T> {
    move |clock| {
        let mut items = input.to_vec();
        clock.time(|| change(&mut items));
        items
    }
}

fn prefixes(bench: &mut Bench) {
    fn row(
        bench: &mut Bench,
        id: &str,
        work: &str,
        target: Target,
        combine: impl Fn(u64, u64) -> u64 + Sync,
    ) {
        bench.row(id, work, target, || {
            let (pool, input) = (pools::tines(THREADS), &random(MANY));
            let ours =
                |items: &mut [u64]| pool.install(|| par::prefix(items, |a, b| combine(*a, *b)));
            let serial = |items: &mut [u64]| {
                let mut total = items[0];
                for item in &mut items[1..] {
                    total = combine(total, *item);
                    *item = total;
                }
            };
            Race::new(on_copy(input, ours)).peer("serial", on_copy(input, serial)).run()
        });
    }
    row(bench, "par/prefix/sum", "running sum of 8M integers", MEMORY_BOUND, add);
    let product = |a, b| a * b % 4_294_967_291;
    row(
        bench,
        "par/prefix/product",
        "running modular product of 8M integers",
        COMPUTE_BOUND,
        product,
    );
}

fn uneven(bench: &mut Bench) {
    const LEN: usize = 100_000;
    const HEAVY: usize = 16;
    let run = |start: usize| (start..start + HEAVY).collect::<Vec<_>>();
    let mut rng = fastrand::Rng::with_seed(2);
    let scattered = (0..HEAVY).map(|_| rng.usize(..LEN)).collect();
    let layouts = [
        ("first", "at the start", run(0)),
        ("third", "a third of the way in", run(LEN / 3)),
        ("last", "at the end", run(LEN - HEAVY)),
        ("scattered", "at random", scattered),
    ];
    for (name, place, heavy) in layouts {
        let id = format!("par/uneven/{name}");
        let work = format!("100,000 items with all the cost in 16, {place}");
        bench.row(&id, &work, Target::SpeedUp(0.95), || {
            let mut rounds = vec![0; LEN];
            heavy.iter().for_each(|&index| rounds[index] = 500_000);
            let cost = |index: usize| scramble(index as u64, rounds[index]) >> 32;
            let ours = || par::reduce(0..LEN, |part| part.map(cost).sum(), add);
            against_rayon(ours, || (0..LEN).into_par_iter().map(cost).sum()).run()
        });
    }
}

fn sorts(bench: &mut Bench) {
    let ascending = || (0..TO_SORT as u64).collect::<Vec<_>>();
    let descending = || ascending().into_iter().rev().collect::<Vec<_>>();
    let few = || random(TO_SORT).iter().map(|n| n % 16).collect::<Vec<_>>();
    let strings = || random(TO_SORT / 2).iter().map(|n| format!("{n:x}")).collect::<Vec<_>>();
    each_sort(bench, "random", "2M random integers", || random(TO_SORT));
    each_sort(bench, "sorted", "2M sorted integers", ascending);
    each_sort(bench, "reversed", "2M reversed integers", descending);
    each_sort(bench, "few", "2M integers of 16 values", few);
    each_sort(bench, "strings", "1M strings", strings);
}

fn each_sort<T: Ord + Clone + Send + Sync>(
    bench: &mut Bench,
    name: &str,
    work: &str,
    input: impl Fn() -> Vec<T>,
) {
    macro_rules! row {
        ($sort:ident, $rayon_sort:ident) => {
            let sort = stringify!($sort);
            let (id, work) = (format!("par/{sort}/{name}"), format!("`{sort}`, {work}"));
            bench.row(&id, &work, Target::SpeedUp(1.0), || {
                let (pool, rayon, input) = (pools::tines(THREADS), pools::rayon(THREADS), &input());
                let ours = |items: &mut [T]| pool.install(|| par::$sort(items));
                let theirs = |items: &mut [T]| rayon.install(|| items.$rayon_sort());
                Race::new(on_copy(input, ours))
                    .peer("rayon", on_copy(input, theirs))
                    .peer("std", on_copy(input, |items| items.$sort()))
                    .run()
            });
        };
    }
    row!(sort, par_sort);
    row!(sort_unstable, par_sort_unstable);
}
