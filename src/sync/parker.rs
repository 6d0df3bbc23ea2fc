//! Parks one thread. Each thread has its own event, so that a notifier can choose which to wake.

use super::{AcqRel, Acquire, AtomicU8, Event, Listener, Relaxed, listener};
use std::time::Instant;

const EMPTY: u8 = 0;
const TOKEN: u8 = 1;
/// The thread is listening. In any other state `unpark` skips the event's lock.
const PARKED: u8 = 2;

pub(crate) struct Parker {
    state: AtomicU8,
    event: Event,
}

impl Parker {
    pub(crate) fn new() -> Self {
        Self { state: AtomicU8::new(EMPTY), event: Event::new() }
    }

    /// Sleeps until `unpark` is called, unless it has been since the last return. It may return
    /// early, so callers check their own condition. One thread parks at a time.
    pub(crate) fn park_until(&self, deadline: Option<Instant>) {
        if self.state.load(Relaxed) == EMPTY {
            listener!(self.event => unparked);
            // Pairs with `unpark`, which then finds the listener.
            if self.state.compare_exchange(EMPTY, PARKED, AcqRel, Acquire).is_ok() {
                match deadline {
                    Some(deadline) => drop(unparked.wait_deadline(deadline)),
                    None => unparked.wait(),
                }
            }
        }
        // Pairs with `unpark`, so that the caller sees what its wakers wrote.
        self.state.swap(EMPTY, AcqRel);
    }

    pub(crate) fn park(&self) {
        self.park_until(None);
    }

    pub(crate) fn unpark(&self) {
        if self.state.swap(TOKEN, AcqRel) == PARKED {
            self.event.notify(1);
        }
    }
}
