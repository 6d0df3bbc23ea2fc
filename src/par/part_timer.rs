//! Bounds the duration of the parts of an awaitable operation, which can yield only between parts.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

/// The time that the items of one part should take: well within a time slice, and long enough to
/// amortise a join and two clock reads (`par/async`).
const TARGET_NANOS: u64 = 500_000;

/// The items of a part may take this many times its fixed cost, such as a table to set up.
const FIXED_COST_RATIO: u64 = 16;

/// Only a part of several items separates the cost per item from the fixed cost.
const MIN_LEN_LIMIT: usize = 2;

/// Derives a maximum part length from the durations of finished parts.
///
/// Threads may overwrite each other's updates; the next part corrects the limit.
pub(super) struct PartTimer {
    len_limit: AtomicUsize,
    /// The duration of the fastest part: at least one item and the fixed cost.
    min_nanos: AtomicU64,
}

impl PartTimer {
    pub(super) fn new() -> Self {
        Self { len_limit: AtomicUsize::new(MIN_LEN_LIMIT), min_nanos: AtomicU64::new(u64::MAX) }
    }

    #[inline]
    pub(super) fn len_limit(&self) -> usize {
        self.len_limit.load(Relaxed)
    }

    /// Updates the limit after a part of `len` items took `duration`.
    pub(super) fn record_part(&self, len: usize, duration: Duration) {
        let nanos = u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX);
        let min_nanos = self.min_nanos.load(Relaxed).min(nanos);
        if min_nanos == nanos {
            self.min_nanos.store(nanos, Relaxed);
        }
        if len < MIN_LEN_LIMIT {
            return;
        }
        let variable_nanos = nanos - min_nanos;
        let fixed_nanos = min_nanos.saturating_sub(variable_nanos / (len as u64 - 1));
        let target_nanos = TARGET_NANOS.max(fixed_nanos.saturating_mul(FIXED_COST_RATIO));
        let target_len = len as u128 * u128::from(target_nanos) / u128::from(variable_nanos.max(1));
        let target_len = usize::try_from(target_len).unwrap_or(usize::MAX);
        // A short part is weak evidence about long ones, so the limit grows geometrically.
        let grown_limit = target_len.min(len.saturating_mul(4));
        if target_len < len {
            self.len_limit.store(target_len.max(MIN_LEN_LIMIT), Relaxed);
        } else if grown_limit > self.len_limit() {
            self.len_limit.store(grown_limit, Relaxed);
        }
    }
}

#[cfg(all(test, not(tines_loom)))]
mod tests {
    use super::*;

    /// Runs one item and then 40 parts of the maximum length, and returns the limit.
    fn run_parts(timer: &PartTimer, fixed_nanos: u64, item_nanos: u64) -> usize {
        let run_part = |len: usize| {
            timer.record_part(len, Duration::from_nanos(fixed_nanos + item_nanos * len as u64));
        };
        run_part(1);
        (0..40).for_each(|_| run_part(timer.len_limit()));
        timer.len_limit()
    }

    #[test]
    fn limit_converges_on_target_duration() {
        assert!((490..=510).contains(&run_parts(&PartTimer::new(), 0, 1000)));
        assert_eq!(run_parts(&PartTimer::new(), 0, 30_000_000), MIN_LEN_LIMIT);
    }

    #[test]
    fn limit_amortises_fixed_cost() {
        assert!((15_000..=17_000).contains(&run_parts(&PartTimer::new(), 1_000_000, 1000)));
    }

    #[test]
    fn limit_follows_changes_in_item_cost() {
        let timer = PartTimer::new();
        assert!(run_parts(&timer, 0, 10) > 40_000);
        assert_eq!(run_parts(&timer, 0, 1_000_000), MIN_LEN_LIMIT);
        assert!(run_parts(&timer, 0, 10) > 40_000);
    }
}
