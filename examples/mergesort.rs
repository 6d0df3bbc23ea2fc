//! Sorts random numbers by a merge sort in which both the sorts and the merges run in parallel.
//!
//! `cargo run --release --example mergesort -- [COUNT]`

use std::time::Instant;

use tines::{Step, divide_and_conquer, join};

/// Up to this many numbers, std's sort and a plain loop beat further merging and splitting.
const RUN: usize = 4096;

/// Sorts `items`. `scratch` starts as a copy of them.
// Rust cannot prove a recursive `async fn` to be `Send`, so recursion spells its return type out.
#[allow(clippy::manual_async_fn)]
fn sort(items: &mut [u64], scratch: &mut [u64]) -> impl Future<Output = ()> + Send {
    async move {
        if items.len() <= RUN {
            return items.sort_unstable();
        }
        // The two buffers swap roles at each level, so nothing is copied back.
        let (left, right) = scratch.split_at_mut(items.len() / 2);
        let (left_scratch, right_scratch) = items.split_at_mut(left.len());
        join(async || sort(left, left_scratch).await, async || sort(right, right_scratch).await)
            .await;
        divide_and_conquer((&*left, &*right, items), async |merge| step(merge), |(), ()| ()).await;
    }
}

/// Two sorted runs, and the place for both.
type Merge<'a> = (&'a [u64], &'a [u64], &'a mut [u64]);

/// Does a short merge, or splits a long one at the middle number of its longer run.
fn step((a, b, out): Merge<'_>) -> Step<Merge<'_>, ()> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    if out.len() <= RUN {
        merge_serially(long, short, out);
        return Step::Done(());
    }
    let (long_low, long_high) = long.split_at(long.len() / 2);
    let (short_low, short_high) = short.split_at(short.partition_point(|&n| n < long_high[0]));
    let (out_low, out_high) = out.split_at_mut(long_low.len() + short_low.len());
    Step::Split((long_low, short_low, out_low), (long_high, short_high, out_high))
}

fn merge_serially(a: &[u64], b: &[u64], out: &mut [u64]) {
    let (mut i, mut j) = (0, 0);
    while i < a.len() && j < b.len() {
        let from_a = a[i] <= b[j];
        out[i + j] = a[i].min(b[j]);
        i += usize::from(from_a);
        j += usize::from(!from_a);
    }
    out[i + j..].copy_from_slice(if i < a.len() { &a[i..] } else { &b[j..] });
}

fn main() -> Result<(), String> {
    let count: u32 = match std::env::args().nth(1) {
        Some(text) => text.parse().map_err(|error| format!("COUNT {text}: {error}"))?,
        None => 10_000_000,
    };
    let mut rng = fastrand::Rng::with_seed(0);
    let mut numbers: Vec<u64> = (0..count).map(|_| rng.u64(..)).collect();
    let (mut scratch, mut expected) = (numbers.clone(), numbers.clone());

    let start = Instant::now();
    tines::block_on(sort(&mut numbers, &mut scratch));
    println!("merge sort of {count} numbers in {:.1?}", start.elapsed());

    let start = Instant::now();
    expected.sort();
    println!("std's sort on one thread in {:.1?}", start.elapsed());
    if numbers == expected { Ok(()) } else { Err("the two sorts disagree".into()) }
}
