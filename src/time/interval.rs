//! A periodic timer.

use super::sleep::{Sleep, add_saturating, sleep_until};
use futures::Stream;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

/// A tick that is no later than this is not missed: every timer has some wake-up latency.
const LATENCY_TOLERANCE: Duration = Duration::from_millis(5);

/// Ticks every `period`, first one period from now. For an immediate first tick, as in tokio, use
/// [`interval_at`] with `Instant::now()`.
///
/// # Panics
/// If `period` is zero.
///
/// ```
/// # tines::block_on(async {
/// let period = std::time::Duration::from_millis(1);
/// let mut ticks = tines::time::interval(period);
/// let (first, second) = (ticks.tick().await, ticks.tick().await);
/// assert_eq!(second - first, period);
/// # });
/// ```
#[track_caller]
pub fn interval(period: Duration) -> Interval {
    interval_at(add_saturating(Instant::now(), period), period)
}

/// Ticks at `start`, and then every `period`.
///
/// # Panics
/// If `period` is zero.
///
/// ```
/// use std::time::{Duration, Instant};
///
/// let start = Instant::now();
/// let mut ticks = tines::time::interval_at(start, Duration::from_secs(60));
/// assert_eq!(tines::block_on(ticks.tick()), start);
/// ```
#[track_caller]
pub fn interval_at(start: Instant, period: Duration) -> Interval {
    assert!(!period.is_zero(), "the period of an interval must be longer than zero");
    Interval { next_tick: sleep_until(start), period, behavior: MissedTickBehavior::default() }
}

/// When an [`Interval`] schedules the tick after a missed one.
///
/// A tick is missed if it is received more than 5 ms, or more than one period, after its deadline.
/// The missed tick itself is always delivered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MissedTickBehavior {
    /// One period after the missed deadline. Overdue ticks complete at once, so none is lost.
    #[default]
    Burst,
    /// One period after the missed tick was received, which shifts all later deadlines.
    Delay,
    /// At the next deadline of the original schedule that has not passed.
    Skip,
}

impl MissedTickBehavior {
    /// The deadline after `deadline`, whose tick was received at `now`.
    fn compute_next_deadline(self, deadline: Instant, now: Instant, period: Duration) -> Instant {
        let latency = now.saturating_duration_since(deadline);
        let period_start = match self {
            _ if latency <= LATENCY_TOLERANCE.min(period) => deadline,
            Self::Burst => deadline,
            Self::Delay => now,
            Self::Skip => now - Duration::from_nanos_u128(latency.as_nanos() % period.as_nanos()),
        };
        add_saturating(period_start, period)
    }
}

/// The ticks of [`interval`] and [`interval_at`]. It is also a [`Stream`] that never ends.
#[derive(Debug)]
#[must_use = "it does nothing unless its ticks are awaited"]
pub struct Interval {
    next_tick: Sleep,
    period: Duration,
    behavior: MissedTickBehavior,
}

impl Interval {
    /// Waits for the next tick, and returns its deadline. Cancelling loses no tick.
    pub async fn tick(&mut self) -> Instant {
        poll_fn(|cx| self.poll_tick(cx)).await
    }

    /// [`tick`](Self::tick) for a hand-written future.
    pub fn poll_tick(&mut self, cx: &mut Context<'_>) -> Poll<Instant> {
        ready!(Pin::new(&mut self.next_tick).poll(cx));
        let deadline = self.next_tick.deadline();
        self.reset_at(self.behavior.compute_next_deadline(deadline, Instant::now(), self.period));
        Poll::Ready(deadline)
    }

    /// Schedules the next tick one period from now.
    pub fn reset(&mut self) {
        self.reset_after(self.period);
    }

    /// Schedules the next tick now.
    pub fn reset_immediately(&mut self) {
        self.reset_at(Instant::now());
    }

    /// Schedules the next tick `delay` from now.
    pub fn reset_after(&mut self, delay: Duration) {
        self.reset_at(add_saturating(Instant::now(), delay));
    }

    /// Schedules the next tick at `deadline`.
    pub fn reset_at(&mut self, deadline: Instant) {
        self.next_tick.reset(deadline);
    }

    /// The time between two ticks.
    pub fn period(&self) -> Duration {
        self.period
    }

    /// What happens after a missed tick.
    pub fn missed_tick_behavior(&self) -> MissedTickBehavior {
        self.behavior
    }

    /// Sets what happens after a missed tick. The default is [`MissedTickBehavior::Burst`].
    pub fn set_missed_tick_behavior(&mut self, behavior: MissedTickBehavior) {
        self.behavior = behavior;
    }
}

impl Stream for Interval {
    type Item = Instant;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Instant>> {
        self.poll_tick(cx).map(Some)
    }
}

#[cfg(test)]
mod tests {
    use super::MissedTickBehavior::{Burst, Delay, Skip};
    use super::*;

    #[test]
    fn next_deadline_depends_on_behavior_only_after_a_missed_tick() {
        let deadline = Instant::now();
        // The period, the latency, and the next deadline for each behavior, in milliseconds.
        for (period, latency, expected) in [
            (100, 0, [100, 100, 100]),
            (100, 5, [100, 100, 100]),
            (100, 6, [100, 106, 100]),
            (100, 250, [100, 350, 300]),
            (100, 300, [100, 400, 400]),
            (2, 3, [2, 5, 4]),
        ] {
            let [period, latency] = [period, latency].map(Duration::from_millis);
            let actual = [Burst, Delay, Skip].map(|behavior| {
                behavior.compute_next_deadline(deadline, deadline + latency, period) - deadline
            });
            assert_eq!(actual, expected.map(Duration::from_millis), "{period:?}, {latency:?}");
        }
    }
}
