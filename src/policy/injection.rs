//! Starvation injection: when a thread that is stuck without announcing it earns a replacement.
//!
//! The first `parallelism` stuck threads are replaced at once. Each further one waits twice as long
//! as the one before, so the thread count settles where replacements match completions.

use super::constants::{LONG_POLL, STANDSTILL_INTERVAL, STARVATION_TIMEOUT};
use super::stall_detector::Verdict;
use crate::config::{DEFAULT_MAX_SPARES, MAX_INJECTED_SPARES};
use std::time::{Duration, Instant};

/// `base` doubled `count` times.
fn double(base: Duration, count: usize) -> Duration {
    base.saturating_mul(2u32.saturating_pow(count.try_into().unwrap_or(u32::MAX)))
}

/// What the monitor knows when it considers a retake.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Load {
    pub(crate) parallelism: usize,
    /// Threads that hold a compute permit.
    pub(crate) computing: usize,
    /// Threads that were replaced while they slept unannounced, and have not returned.
    pub(crate) replaced_sleepers: usize,
}

impl Load {
    /// Whether to take the permit of a thread that has been stuck for `stuck_for`.
    ///
    /// A sleeper that waits for a lock, a subprocess or another pool shows up as CPU use elsewhere.
    /// Without any, `is_cpu_idle` is true, and another thread can only help.
    pub(crate) fn should_retake(
        &self,
        verdict: Verdict,
        stuck_for: Duration,
        is_cpu_idle: impl FnOnce() -> bool,
    ) -> bool {
        let delay = |stuck_count: usize| match stuck_count.checked_sub(self.parallelism) {
            Some(excess) => double(LONG_POLL, excess + 1),
            None => Duration::ZERO,
        };
        match verdict {
            Verdict::Computing => stuck_for >= delay(self.computing),
            // Sleepers may wait for queued work, so their delay has a bound.
            Verdict::Asleep => {
                stuck_for >= delay(self.replaced_sleepers).min(2 * STANDSTILL_INTERVAL)
                    || is_cpu_idle()
            }
        }
    }

    /// Whether to admit the next thread that waits for a compute permit although none is free.
    /// `waited` is the time since the last admission. The waiter may hold a lock that the
    /// computing threads need.
    pub(crate) fn should_force_admission(&self, waited: Duration) -> bool {
        waited >= double(LONG_POLL, self.computing.saturating_sub(self.parallelism) + 1)
    }
}

/// The threads of one join tree, of which at least one sleeps unannounced.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SleepingTree {
    pub(crate) sleeper_count: usize,
    /// The time since `sleeper_count` last reached a new maximum.
    pub(crate) unchanged_for: Duration,
    /// The time since any of its threads last used the CPU.
    pub(crate) asleep_for: Duration,
}

impl SleepingTree {
    /// Whether its forks may be stolen. They are more of the work that is already waiting.
    pub(crate) fn admits_thief(&self, parallelism: usize) -> bool {
        let Some(excess) = self.sleeper_count.checked_sub(parallelism + 1) else { return true };
        self.asleep_for.min(self.unchanged_for) >= STANDSTILL_INTERVAL
            || self.unchanged_for >= double(STARVATION_TIMEOUT, excess / parallelism)
    }
}

/// Counters that advance while a pool at its spare limit makes progress.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Progress {
    /// Blocking calls and computations that have ended.
    pub(crate) return_count: u64,
    /// Polls that have started, or `None` if no task is queued.
    pub(crate) poll_count: Option<u64>,
    /// `spawn_blocking` calls that have started, or `None` if none is queued.
    pub(crate) blocking_start_count: Option<u64>,
}

/// Raises the default spare limit while work is queued and nothing returns.
#[derive(Default)]
pub(crate) struct StandstillDetector {
    /// Each counter of `Progress`, and when it took that value.
    last_changes: [Option<(u64, Instant)>; 3],
}

impl StandstillDetector {
    /// `progress` is `None` unless the spare limit holds back queued work. Returns the new limit
    /// at a standstill: twice the `spare_count` in use.
    pub(crate) fn update(
        &mut self,
        now: Instant,
        progress: Option<Progress>,
        spare_count: usize,
    ) -> Option<usize> {
        let counters = progress.map_or([None; 3], |progress| {
            [Some(progress.return_count), progress.poll_count, progress.blocking_start_count]
        });
        // An unrelated call that keeps returning must not hide a queue that nothing serves.
        let timeouts = [STANDSTILL_INTERVAL, STARVATION_TIMEOUT, STARVATION_TIMEOUT];
        let mut is_standstill = false;
        for ((last, counter), timeout) in self.last_changes.iter_mut().zip(counters).zip(timeouts) {
            *last =
                counter.map(|count| last.filter(|last| last.0 == count).unwrap_or((count, now)));
            is_standstill |= last.is_some_and(|(_, since)| now - since >= timeout);
        }
        is_standstill.then(|| {
            *self = Self::default();
            (2 * spare_count.max(DEFAULT_MAX_SPARES)).min(MAX_INJECTED_SPARES)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLISECOND: Duration = Duration::from_millis(1);

    fn build_load(stuck_count: usize) -> Load {
        Load { parallelism: 2, computing: stuck_count, replaced_sleepers: stuck_count }
    }

    fn find_delay_millis(is_due: impl Fn(Duration) -> bool) -> u32 {
        (0..).find(|&millis| is_due(MILLISECOND * millis)).unwrap()
    }

    fn find_retake_delay_millis(verdict: Verdict, stuck_count: usize, is_cpu_idle: bool) -> u32 {
        find_delay_millis(|time| {
            build_load(stuck_count).should_retake(verdict, time, || is_cpu_idle)
        })
    }

    #[test]
    fn computing_threads_earn_parallelism_replacements_and_then_one_per_doubling() {
        let delays =
            [0, 1, 2, 3, 4, 9].map(|n| find_retake_delay_millis(Verdict::Computing, n, true));
        assert_eq!(delays, [0, 0, 30, 60, 120, 3840]);
    }

    #[test]
    fn sleepers_are_replaced_at_once_only_while_the_cpu_is_idle() {
        assert_eq!(find_retake_delay_millis(Verdict::Asleep, 200, true), 0);
        let delays = [1, 2, 3, 200].map(|n| find_retake_delay_millis(Verdict::Asleep, n, false));
        assert_eq!(delays, [0, 30, 60, 500]);
    }

    #[test]
    fn waiter_for_a_compute_permit_is_always_admitted_in_the_end() {
        let find_delay = |n| find_delay_millis(|time| build_load(n).should_force_admission(time));
        assert_eq!([2, 3, 4].map(find_delay), [30, 60, 120]);
    }

    #[test]
    fn tree_replaces_more_than_parallelism_sleepers_only_at_a_standstill() {
        let (asleep_for, unchanged_for) = (Duration::ZERO, STANDSTILL_INTERVAL);
        let tree = SleepingTree { sleeper_count: 3, unchanged_for, asleep_for };
        assert!(SleepingTree { sleeper_count: 2, ..tree }.admits_thief(2));
        assert!(!tree.admits_thief(2));
        assert!(SleepingTree { asleep_for: STANDSTILL_INTERVAL, ..tree }.admits_thief(2));
        assert!(SleepingTree { unchanged_for: STARVATION_TIMEOUT, ..tree }.admits_thief(2));
    }

    /// The spare limits that ten seconds of 10 ms ticks produce.
    fn collect_limits(get_progress: impl Fn(u64) -> Option<Progress>) -> Vec<usize> {
        let (mut detector, start, mut limits) =
            (StandstillDetector::default(), Instant::now(), vec![]);
        for tick in 0..1000 {
            let spare_count = limits.last().copied().unwrap_or(DEFAULT_MAX_SPARES);
            let now = start + 10 * MILLISECOND * tick;
            limits.extend(detector.update(now, get_progress(tick.into()), spare_count));
        }
        limits.dedup();
        limits
    }

    #[test]
    fn standstill_doubles_the_limit_up_to_the_hard_bound() {
        assert_eq!(collect_limits(|_| Some(Progress::default())), [512, 1024, 2048, 4096]);
    }

    #[test]
    fn limit_stays_while_calls_return_or_nothing_is_queued() {
        assert_eq!(collect_limits(|_| None), []);
        let progress = |tick: u64| {
            let count = Some(tick / 3);
            Some(Progress {
                return_count: tick / 3,
                poll_count: count,
                blocking_start_count: count,
            })
        };
        assert_eq!(collect_limits(progress), []);
    }

    #[test]
    fn unrelated_returns_do_not_hide_a_starved_queue() {
        let progress = |tick| {
            Some(Progress { return_count: tick, poll_count: None, blocking_start_count: Some(7) })
        };
        assert_eq!(collect_limits(progress), [512, 1024, 2048, 4096]);
    }
}
