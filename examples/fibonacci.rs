//! Computes a Fibonacci number with a fork in every call, on a pool with named threads.
//!
//! `cargo run --release --example fibonacci -- [N]`

use std::error::Error;
use std::time::Instant;

use tines::{Pool, fork_join};

/// The last Fibonacci number that fits in a `u64`.
const MAX_N: u32 = 93;

fn fibonacci(n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let (a, b) = fork_join(|| fibonacci(n - 1), || fibonacci(n - 2));
    a + b
}

fn main() -> Result<(), Box<dyn Error>> {
    let n = std::env::args().nth(1).map_or(Ok(35), |text| text.parse());
    let Ok(n @ ..=MAX_N) = n else {
        return Err(format!("N must be a number from 0 to {MAX_N}").into());
    };

    let pool = Pool::builder().thread_name("fibonacci").build()?;
    let task = pool.spawn_compute(move || {
        let (thread, start) = (std::thread::current(), Instant::now());
        println!("started on {}", thread.name().unwrap_or("an unnamed thread"));
        println!("fibonacci({n}) = {} in {:.1?}", fibonacci(n), start.elapsed());
    });
    Ok(pool.block_on(task)?)
}
