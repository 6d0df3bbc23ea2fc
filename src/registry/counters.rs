//! A thread's statistics.

use std::ops::Index;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Instant;

#[derive(Clone, Copy)]
pub(crate) enum Statistic {
    Polls,
    FinishedTasks,
    SpawnedTasks,
    Steals,
    StealAttempts,
    Helps,
    Parks,
    BusyNanos,
}

const STATISTIC_COUNT: usize = Statistic::BusyNanos as usize + 1;

#[derive(Default)]
pub(crate) struct Counters {
    values: [AtomicU64; STATISTIC_COUNT],
    /// When the current busy interval began, or zero.
    busy_since: AtomicU64,
}

/// Nanoseconds since an arbitrary start, and never zero.
fn read_clock() -> u64 {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    EPOCH.elapsed().as_nanos() as u64 + 1
}

impl Counters {
    /// Only the thread that owns the counters calls it.
    #[inline]
    pub(crate) fn increment(&self, statistic: Statistic) {
        let value = &self.values[statistic as usize];
        // Pairs with `get`: whoever sees a task's finish also sees its spawn.
        value.store(value.load(Relaxed) + 1, Release);
    }

    #[inline]
    pub(crate) fn get(&self, statistic: Statistic) -> u64 {
        // Pairs with `increment` and `stop_busy_clock`.
        self.values[statistic as usize].load(Acquire)
    }

    pub(super) fn load(&self) -> Totals {
        // Pairs with `stop_busy_clock`, so that no interval is seen both ended and in progress.
        Totals(self.values.each_ref().map(|value| value.load(Acquire)))
    }

    /// Like `load`, with the busy interval in progress.
    pub(super) fn load_until_now(&self) -> Totals {
        let (mut totals, since) = (self.load(), self.busy_since.load(Relaxed));
        if since != 0 {
            totals.0[Statistic::BusyNanos as usize] += read_clock().saturating_sub(since);
        }
        totals
    }

    pub(super) fn start_busy_clock(&self) {
        self.busy_since.store(read_clock(), Relaxed);
    }

    pub(super) fn stop_busy_clock(&self) {
        let since = self.busy_since.swap(0, Relaxed);
        if since != 0 {
            let nanos = read_clock().saturating_sub(since);
            // Pairs with `load`.
            self.values[Statistic::BusyNanos as usize].fetch_add(nanos, Release);
        }
    }
}

/// A value for each `Statistic`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Totals([u64; STATISTIC_COUNT]);

impl Totals {
    pub(super) fn add_difference(&mut self, new: &Self, old: &Self) {
        (0..STATISTIC_COUNT).for_each(|index| self.0[index] += new.0[index] - old.0[index]);
    }

    pub(super) fn raise_to(&mut self, other: &Self) {
        (0..STATISTIC_COUNT).for_each(|index| self.0[index] = self.0[index].max(other.0[index]));
    }
}

impl Index<Statistic> for Totals {
    type Output = u64;

    fn index(&self, statistic: Statistic) -> &u64 {
        &self.0[statistic as usize]
    }
}
