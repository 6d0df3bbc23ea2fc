//! Sums a borrowed slice by splitting it in halves, first eight integers and then many doubles.
//!
//! `cargo run --release --example sum -- [COUNT]`

use std::iter::Sum;
use std::ops::Add;
use std::time::Instant;

/// Below this many doubles, a loop is done before another thread could start on half of it.
const THRESHOLD: usize = 10_000;

// Rust cannot prove a recursive `async fn` to be `Send`, so recursion spells its return type out.
#[allow(clippy::manual_async_fn)]
fn sum<T>(items: &[T], threshold: usize) -> impl Future<Output = T> + Send
where
    T: Copy + Send + Sync + Sum + Add<Output = T>,
{
    async move {
        if items.len() <= threshold {
            return items.iter().copied().sum();
        }
        let (left, right) = items.split_at(items.len() / 2);
        let (a, b) = tines::join(|| sum(left, threshold), || sum(right, threshold)).await;
        a + b
    }
}

fn main() -> Result<(), String> {
    let count: u32 = match std::env::args().nth(1) {
        Some(text) => text.parse().map_err(|error| format!("COUNT {text}: {error}"))?,
        None => 100_000_000,
    };

    let digits = [3, 1, 4, 1, 5, 9, 2, 6];
    println!("sum of {digits:?} = {}", tines::block_on(sum(&digits, 2)));

    let doubles: Vec<f64> = (0..count).map(f64::from).collect();
    let start = Instant::now();
    let total = tines::block_on(sum(&doubles, THRESHOLD));
    println!("sum of {count} doubles = {total} in {:.1?}", start.elapsed());

    let start = Instant::now();
    let total: f64 = doubles.iter().sum();
    println!("on one thread = {total} in {:.1?}", start.elapsed());
    Ok(())
}
