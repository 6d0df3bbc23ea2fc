//! Counts a pool's threads from outside, so that tests need not trust its metrics.

use std::io;
use std::time::Instant;

use tines::Builder;

use super::{Counter, Gauge};

/// The threads that a pool has asked for, the monitor included.
#[derive(Clone, Debug, Default)]
pub struct Threads {
    pub alive: Gauge,
    pub requested: Counter,
    pub refused: Counter,
}

impl Threads {
    /// The text of the error that a refused request gets.
    pub const REFUSAL: &str = "no thread for you";

    pub fn new() -> Self {
        Self::default()
    }

    /// The most threads that were alive at once, without the monitor.
    pub fn get_peak_worker_count(&self) -> usize {
        self.alive.peak() - 1
    }

    /// Counts the threads of the pool that `builder` makes.
    pub fn watch(&self, builder: Builder) -> Builder {
        self.refuse(builder, |_| false)
    }

    /// The same, and refuses each request whose number, counted from 0, `refuses` picks.
    pub fn refuse(
        &self,
        builder: Builder,
        refuses: impl Fn(usize) -> bool + Send + Sync + 'static,
    ) -> Builder {
        let threads = self.clone();
        builder.thread_spawner(move |thread, body| {
            if refuses(threads.requested.increment() - 1) {
                threads.refused.increment();
                return Err(io::Error::new(io::ErrorKind::WouldBlock, Self::REFUSAL));
            }
            let alive = threads.alive.enter();
            thread.spawn(move || {
                let _alive = alive;
                body();
            })
        })
    }
}

/// A bound on a thread count that holds however slow the machine is. While threads are stuck, a pool
/// adds one thread at intervals that double.
pub struct ThreadLimit {
    base_count: usize,
    start: Instant,
}

/// A lower bound on the first of those intervals.
const FIRST_INTERVAL_MS: u128 = 15;

impl ThreadLimit {
    pub fn start(base_count: usize) -> Self {
        Self { base_count, start: Instant::now() }
    }

    #[track_caller]
    pub fn assert_allows(&self, thread_count: usize) {
        let elapsed = self.start.elapsed();
        let limit =
            self.base_count + (elapsed.as_millis() / FIRST_INTERVAL_MS + 1).ilog2() as usize + 1;
        println!("{thread_count} threads of {limit} allowed after {elapsed:?}");
        assert!(thread_count <= limit, "{thread_count} threads exceed {limit} after {elapsed:?}");
    }
}
