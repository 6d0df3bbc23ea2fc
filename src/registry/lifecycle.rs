//! A pool's phases, and the count of live tasks that ends them.
//!
//! Shutdown sets a bit in the word that counts spawns from outside. So each such task is either
//! counted before that, and waited for, or it finds the bit and is rejected.

use super::counters::Statistic;
use crate::sync::{Acquire, AtomicU8, AtomicUsize, Relaxed, Release, SeqCst, fence};
use crossbeam_utils::CachePadded;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    Running,
    /// Only live tasks may spawn.
    Draining,
    /// Every task is cancelled at its next poll.
    Cancelling,
    /// Every worker has exited.
    Terminated,
}

/// The low bit of `Lifecycle::spawned`.
const CLOSED: usize = 1;
/// What one task adds to `Lifecycle::spawned` or `rejected`.
const ONE_TASK: usize = 2;

pub(crate) struct Lifecycle {
    phase: AtomicU8,
    /// Spawns that no thread's own counters include. It wraps.
    spawned: CachePadded<AtomicUsize>,
    rejected: AtomicUsize,
}

impl Lifecycle {
    pub(crate) fn new() -> Self {
        Self {
            phase: AtomicU8::new(Phase::Running as u8),
            spawned: AtomicUsize::new(0).into(),
            rejected: AtomicUsize::new(0),
        }
    }

    #[inline]
    pub(crate) fn has_reached(&self, phase: Phase) -> bool {
        // Pairs with `advance`.
        self.phase.load(Acquire) >= phase as u8
    }

    pub(crate) fn advance(&self, phase: Phase) {
        self.spawned.fetch_or(CLOSED, Relaxed);
        // Pairs with `has_reached`.
        self.phase.fetch_max(phase as u8, Release);
    }

    /// Counts a task that a live task spawns on a thread without a slot.
    pub(crate) fn count_child_task(&self) {
        self.spawned.fetch_add(ONE_TASK, Relaxed);
    }

    /// Counts a task that no live task spawns, unless it is rejected. A rejected task is counted
    /// for a moment, so the caller must then notify whoever waits for the count to reach zero.
    #[inline]
    pub(crate) fn try_count_external_task(&self) -> bool {
        let is_accepted = self.spawned.fetch_add(ONE_TASK, Relaxed) & CLOSED == 0;
        if !is_accepted {
            // Pairs with the load in `count_live_tasks`.
            self.rejected.fetch_add(ONE_TASK, Release);
        }
        is_accepted
    }

    /// Never too low: finishes are read first, and each makes its spawn visible. `sum_over_threads`
    /// reads with `Acquire`.
    pub(crate) fn count_live_tasks(&self, sum_over_threads: impl Fn(Statistic) -> usize) -> usize {
        // Pairs with the fence in `notify_if_quiescent`.
        fence(SeqCst);
        let read = |statistic, shared: &AtomicUsize| {
            // Pairs with `try_count_external_task`.
            sum_over_threads(statistic).wrapping_mul(ONE_TASK).wrapping_add(shared.load(Acquire))
        };
        let finished = read(Statistic::FinishedTasks, &self.rejected);
        read(Statistic::SpawnedTasks, &self.spawned).wrapping_sub(finished) / ONE_TASK
    }
}
