//! The grain size: which pieces of a job are split.
//!
//! A part cannot be divided once it runs, and its cost is unknown until then. So the splitter forks
//! ahead of need, and the pool hands a fork over only if a worker is idle and the fork has waited.
//! Such a steal indicates a long job, and makes its parts shorter.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use super::source::Source;
use crate::scheduler::global;

/// Parts per worker in a long job. Workers finish within one part of each other, while whatever
/// the caller pays per part, such as a table to set up and merge, stays bounded.
const PARTS_PER_WORKER: usize = 64;

/// Parts in a job that may be tiny, where each fork shows in the total (`par/small-sum`).
const PARTS_BEFORE_A_STEAL: usize = 16;

/// This many of the cheapest items amortise a fork, so longer parts would gain little.
const ITEMS_TO_AMORTISE_A_FORK: usize = 1024;

/// The position of a piece in its job.
#[derive(Clone, Copy, Default)]
pub(super) struct Position {
    /// The index of the piece's first item. Saturates at `usize::MAX - 1`.
    pub(super) start: usize,
    /// Items that this thread has finished just before the piece, since it last stole.
    completed_count: usize,
    /// Items between the piece and the end of the job.
    remaining_count: usize,
}

impl Position {
    /// The positions of the two sides of a piece at `self`.
    #[inline]
    pub(super) fn split(self, left_len: usize, right_len: usize) -> (Self, Self) {
        let left = Self { remaining_count: self.remaining_count.saturating_add(right_len), ..self };
        let right = Self {
            start: self.start.saturating_add(left_len).min(usize::MAX - 1),
            completed_count: self.completed_count.saturating_add(left_len),
            ..self
        };
        (left, right)
    }
}

/// Decides which pieces of one job are split, and which are skipped.
pub(super) struct Grain {
    /// A piece of at most this length is never split.
    min_len: usize,
    max_len_before_steal: usize,
    max_len_after_steal: usize,
    /// How many workers, besides the one that takes a part, should find as much work after it.
    other_worker_count: usize,
    is_stolen: AtomicBool,
    /// Items at or after this index need not run.
    cutoff: AtomicUsize,
}

impl Grain {
    /// Adapts to the pool and to steals, down to single items.
    #[inline]
    pub(super) fn adaptive(len: usize) -> Self {
        // Even a pool of one has a spare to share with when a part blocks.
        let worker_count = global::parallelism().max(2);
        let fine_len = len.div_ceil(PARTS_PER_WORKER * worker_count);
        let coarse_len = len.div_ceil(PARTS_BEFORE_A_STEAL).min(ITEMS_TO_AMORTISE_A_FORK);
        Self {
            max_len_before_steal: coarse_len.max(fine_len),
            max_len_after_steal: fine_len,
            other_worker_count: worker_count - 1,
            ..Self::fixed(1)
        }
    }

    /// [`adaptive`](Self::adaptive), within the source's own maximum part length.
    #[inline]
    pub(super) fn for_source(source: &impl Source) -> Self {
        let (grain, max_len) = (Self::adaptive(source.length()), source.max_part_len());
        Self {
            max_len_before_steal: grain.max_len_before_steal.min(max_len),
            max_len_after_steal: grain.max_len_after_steal.min(max_len),
            ..grain
        }
    }

    /// Splits exactly those pieces that are longer than `len`, whatever the pool does.
    #[inline]
    pub(super) fn fixed(len: usize) -> Self {
        Self {
            min_len: len.max(1),
            max_len_before_steal: 0,
            max_len_after_steal: 0,
            other_worker_count: 0,
            is_stolen: AtomicBool::new(false),
            cutoff: AtomicUsize::new(usize::MAX),
        }
    }

    /// For work whose items are known to be cheap: does not split pieces of up to `min_len`.
    pub(super) fn at_least(self, min_len: usize) -> Self {
        Self { min_len, ..self }
    }

    /// Records that the piece at `position` was stolen, and returns its position for the thief.
    #[inline]
    pub(super) fn record_steal(&self, position: Position) -> Position {
        self.is_stolen.store(true, Relaxed);
        Position { completed_count: 0, ..position }
    }

    /// Skips every piece that has not started.
    pub(super) fn stop(&self) {
        self.cutoff.store(0, Relaxed);
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.should_skip(0)
    }

    /// Skips the pieces that start at or after `index`.
    pub(super) fn stop_from(&self, index: usize) {
        self.cutoff.fetch_min(index, Relaxed);
    }

    #[inline]
    pub(super) fn should_skip(&self, start: usize) -> bool {
        start >= self.cutoff.load(Relaxed)
    }

    #[inline]
    pub(super) fn should_split(&self, len: usize, position: Position) -> bool {
        let max_len = match self.is_stolen.load(Relaxed) {
            true => self.max_len_after_steal,
            false => self.max_len_before_steal,
        };
        // A thread starts with one item, so that all the rest can be stolen if items are slow.
        let is_near_start = || len / 2 > position.completed_count;
        // Parts shrink towards the end, where no other work is left to balance the load.
        let is_near_end =
            || (len - 1).saturating_mul(self.other_worker_count) > position.remaining_count;
        len > self.min_len && (len > max_len || is_near_start() || is_near_end())
    }
}
