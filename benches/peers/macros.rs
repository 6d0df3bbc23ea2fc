//! The cost of `#[tines::recursive]`.

use std::hint::black_box;

use crate::harness::{Bench, Race, Target};
use crate::pools::{self, THREADS};
use crate::trees::fib_async;

#[tines::recursive]
async fn fib(n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let (a, b) = tines::join(async || fib(n - 1).await, async || fib(n - 2).await).await;
    a + b
}

pub fn rows(bench: &mut Bench) {
    bench.row("macros/fib32", "fib(32) under `#[tines::recursive]`", Target::SpeedUp(0.8), || {
        let pool = pools::tines(THREADS);
        Race::new(|_| pool.block_on(fib(black_box(32))))
            .peer("hand-written recipe", |_| pool.block_on(fib_async(black_box(32))))
            .run()
    });
}
