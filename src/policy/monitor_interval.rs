//! How long the monitor sleeps: one interval that backs off exponentially.

use super::constants::{ALERT_MONITOR_INTERVAL, MAX_MONITOR_INTERVAL, MIN_MONITOR_INTERVAL};
use std::time::Duration;

/// What a tick found, in increasing order of urgency.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Urgency {
    Routine,
    /// A blocking call, an async join or a suspected stall needs another tick soon.
    Alert,
    /// A blocking call was asleep with its slot. More are likely, and each idles a core.
    Retake,
}

pub(crate) struct MonitorInterval(Duration);

impl MonitorInterval {
    pub(crate) fn new() -> Self {
        Self(MAX_MONITOR_INTERVAL)
    }

    /// Returns the time until the next tick.
    pub(crate) fn advance(&mut self, urgency: Urgency) -> Duration {
        let longer = self.0 + self.0 / 4;
        self.0 = match urgency {
            Urgency::Routine => longer.min(MAX_MONITOR_INTERVAL),
            Urgency::Alert => longer.min(ALERT_MONITOR_INTERVAL),
            Urgency::Retake => MIN_MONITOR_INTERVAL,
        };
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interval_resets_at_a_retake_and_backs_off_to_the_cap_of_its_urgency() {
        let caps =
            [(Urgency::Alert, ALERT_MONITOR_INTERVAL), (Urgency::Routine, MAX_MONITOR_INTERVAL)];
        for (urgency, cap) in caps {
            let mut interval = MonitorInterval::new();
            assert_eq!(interval.advance(Urgency::Retake), MIN_MONITOR_INTERVAL);
            let intervals: Vec<_> = (0..30).map(|_| interval.advance(urgency)).collect();
            assert!(intervals.is_sorted() && intervals[0] < 2 * MIN_MONITOR_INTERVAL);
            assert_eq!(intervals[29], cap);
        }
    }

    #[test]
    fn alert_shortens_a_long_interval_at_once() {
        assert_eq!(MonitorInterval::new().advance(Urgency::Alert), ALERT_MONITOR_INTERVAL);
    }
}
