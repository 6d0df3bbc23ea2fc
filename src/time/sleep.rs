//! A future that completes at a deadline.

use crate::scheduler::preemption::poll_cooperative;
use async_io::Timer;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

/// Replaces a duration that overflows [`Instant`]. Thirty years fit the clock of every platform.
const MAX_DELAY: Duration = Duration::from_hours(30 * 365 * 24);

/// `start + duration`, or a deadline that is never reached if that overflows.
pub(super) fn add_saturating(start: Instant, duration: Duration) -> Instant {
    start.checked_add(duration).unwrap_or_else(|| Instant::now() + MAX_DELAY)
}

/// Waits until `duration` has passed since this call.
///
/// ```
/// use std::time::{Duration, Instant};
///
/// let start = Instant::now();
/// tines::block_on(tines::time::sleep(Duration::from_millis(2)));
/// assert!(start.elapsed() >= Duration::from_millis(2));
/// ```
pub fn sleep(duration: Duration) -> Sleep {
    sleep_until(add_saturating(Instant::now(), duration))
}

/// Waits until `deadline`.
pub fn sleep_until(deadline: Instant) -> Sleep {
    Sleep { deadline, timer: Timer::at(deadline), timer_deadline: deadline }
}

/// The future of [`sleep`] and [`sleep_until`]. Once it is ready, it stays ready.
#[derive(Debug)]
#[must_use = "futures do nothing unless they are awaited"]
pub struct Sleep {
    deadline: Instant,
    timer: Timer,
    /// When `timer` expires: at `deadline`, or earlier if `reset` has postponed that.
    timer_deadline: Instant,
}

impl Sleep {
    /// When the future completes. For a duration that overflows the clock, it is decades away.
    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    /// Whether the deadline has passed.
    pub fn is_elapsed(&self) -> bool {
        self.deadline <= Instant::now()
    }

    /// Sets a new deadline, even after the future has completed.
    ///
    /// Postponing it is nearly free, since that does not involve the reactor. This suits a timeout
    /// that restarts with every message.
    pub fn reset(&mut self, deadline: Instant) {
        self.deadline = deadline;
        if deadline < self.timer_deadline {
            self.timer.set_at(deadline);
            self.timer_deadline = deadline;
        }
    }
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        ready!(poll_cooperative(cx));
        loop {
            let expired_at = ready!(Pin::new(&mut self.timer).poll(cx));
            // A timer expires only once, and a completed sleep must stay ready.
            *self = sleep_until(self.deadline);
            if expired_at >= self.deadline {
                return Poll::Ready(());
            }
        }
    }
}
