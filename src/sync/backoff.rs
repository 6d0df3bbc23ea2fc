//! Spinning, for waits that are shorter than a park would be.

use std::time::{Duration, Instant};

/// Spins until `is_ready` or for `duration`. Returns whether it became ready.
pub(crate) fn spin_until(duration: Duration, mut is_ready: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    loop {
        if is_ready() {
            return true;
        }
        std::hint::spin_loop();
        if start.elapsed() >= duration {
            return false;
        }
    }
}

/// Exponential pauses between scans of other threads' queues, each of which costs their owners a
/// cache miss.
pub(crate) struct Backoff {
    pause: Duration,
    max_pause: Duration,
    remaining: Duration,
}

impl Backoff {
    pub(crate) fn new(budget: Duration) -> Self {
        Self { pause: budget / 128, max_pause: budget / 4, remaining: budget }
    }

    /// Spins for one pause, or until `is_ready`. Returns false if the budget is spent.
    pub(crate) fn pause(&mut self, is_ready: impl FnMut() -> bool) -> bool {
        let pause = self.pause.min(self.remaining);
        if pause.is_zero() {
            return false;
        }
        spin_until(pause, is_ready);
        self.remaining -= pause;
        self.pause = self.max_pause.min(2 * pause);
        true
    }
}
