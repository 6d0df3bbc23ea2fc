//! Predicts whether a call site's next blocking call will sleep.
//!
//! Releasing the slot up front costs a thread switch, and leaving it to the monitor costs up to a
//! tick of an idle core. So each site keeps a moving average of how long its calls sleep.

use super::constants::{
    ALERT_MONITOR_INTERVAL, BLOCKING_SAMPLE_INTERVAL, CALL_AVERAGE_WINDOW, CALL_SAMPLE_INTERVAL,
    SLOW_CALL,
};
use std::time::Duration;

const SLOW_NANOS: u32 = SLOW_CALL.subsec_nanos();
/// A site whose average is between this and `SLOW_NANOS` has every call timed.
const SAMPLED_NANOS: u32 = SLOW_NANOS / CALL_AVERAGE_WINDOW;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Prediction {
    /// Release the slot before the call.
    pub(crate) is_blocking: bool,
    /// Time the call, which costs a system call.
    pub(crate) is_sampled: bool,
}

/// A site's moving average, in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SleepAverage(pub(crate) u32);

impl SleepAverage {
    pub(crate) const INITIAL: Self = Self(SAMPLED_NANOS);

    /// `call_count` is the number of calls that the thread has made.
    #[inline]
    pub(crate) fn predict(self, call_count: usize) -> Prediction {
        let is_sampled = match self.0 {
            // Fibonacci hashing, so that sites which a thread calls in rotation are all sampled.
            SLOW_NANOS.. => {
                (call_count as u32).wrapping_mul(0x9e37_79b9) <= u32::MAX / BLOCKING_SAMPLE_INTERVAL
            }
            SAMPLED_NANOS.. => true,
            _ => call_count.is_multiple_of(CALL_SAMPLE_INTERVAL),
        };
        Prediction { is_blocking: self.0 >= SLOW_NANOS, is_sampled }
    }

    /// A misprediction costs at most one monitor interval, so longer sleeps count as that long.
    pub(crate) fn add_sample(self, slept: Duration) -> Self {
        let nanos = slept.min(ALERT_MONITOR_INTERVAL).subsec_nanos();
        Self(((CALL_AVERAGE_WINDOW - 1) * self.0 + nanos) / CALL_AVERAGE_WINDOW)
    }

    /// Adds a call whose slot the monitor had to retake. Two in a row make a site blocking.
    pub(crate) fn add_retake(self) -> Self {
        self.add_sample(SLOW_CALL * CALL_AVERAGE_WINDOW * 2 / 3)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn site_becomes_blocking_after_two_retakes_or_one_long_sleep() {
        let once = SleepAverage::INITIAL.add_retake();
        assert_eq!(once.predict(1), Prediction { is_blocking: false, is_sampled: true });
        assert!(once.add_retake().predict(1).is_blocking);
        let slept = SleepAverage::INITIAL.add_sample(Duration::from_secs(5));
        assert!(slept.predict(1).is_blocking);
    }

    #[test]
    fn blocking_site_is_sampled_at_any_position_in_a_rotation_of_sites() {
        let slept = SleepAverage::INITIAL.add_sample(Duration::from_secs(5));
        for site_count in 1..=16 {
            for position in 0..site_count {
                let calls = (position..).step_by(site_count).take(1000);
                let sample_count = calls.filter(|&count| slept.predict(count).is_sampled).count();
                assert!(sample_count.abs_diff(1000 / BLOCKING_SAMPLE_INTERVAL as usize) < 20);
            }
        }
    }

    #[test]
    fn site_that_stops_sleeping_is_only_sampled() {
        let slept = SleepAverage::INITIAL.add_sample(Duration::from_secs(5));
        let average = (0..100).fold(slept, |average, _| average.add_sample(Duration::ZERO));
        let is_timed = |&count: &usize| average.predict(count) != Prediction::default();
        assert_eq!((0..10 * CALL_SAMPLE_INTERVAL).filter(is_timed).count(), 10);
    }
}
