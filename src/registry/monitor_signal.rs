//! How other threads reach the monitor.

use crate::panic::PanicSink;
use crate::sync::parker::Parker;
use crate::sync::{AtomicU8, Mutex, Relaxed, SeqCst, fence};
use crossbeam_utils::CachePadded;
use std::collections::BTreeMap;
use std::task::Waker;
use std::time::Instant;

// Values of `MonitorSignal::mode`. Other threads only raise it, and unpark the monitor if it would
// not tick soon enough.
const PARKED: u8 = 0;
const ROUTINE: u8 = 1;
const ALERT: u8 = 2;
const ALERT_REQUESTED: u8 = 3;

pub(crate) struct MonitorSignal {
    mode: CachePadded<AtomicU8>,
    pub(crate) parker: Parker,
    /// Sorted, since a deep chain of joins that yields adds one timer for each level.
    timers: Mutex<BTreeMap<Instant, Vec<Waker>>>,
}

impl MonitorSignal {
    pub(crate) fn new() -> Self {
        Self {
            mode: AtomicU8::new(ROUTINE).into(),
            parker: Parker::new(),
            timers: Mutex::default(),
        }
    }

    /// Call after a `SeqCst` operation that has published a running thread or queued work.
    #[inline]
    pub(crate) fn notify_activity(&self) {
        self.raise(ROUTINE, ROUTINE);
    }

    /// Asks for ticks at `ALERT_MONITOR_INTERVAL` for a while.
    #[inline]
    pub(crate) fn request_alert(&self) {
        self.raise(ALERT_REQUESTED, ALERT);
    }

    #[inline]
    fn raise(&self, mode: u8, sufficient_mode: u8) {
        // Pairs with the fence in `prepare_park`.
        if self.mode.load(SeqCst) < mode && self.mode.fetch_max(mode, Relaxed) < sufficient_mode {
            self.unpark();
        }
    }

    #[cold]
    pub(crate) fn unpark(&self) {
        self.parker.unpark();
    }

    /// Returns whether an alert was requested since the last tick.
    pub(crate) fn begin_tick(&self) -> bool {
        self.mode.swap(ALERT, Relaxed) == ALERT_REQUESTED
    }

    /// Call before sleeping for longer than the alert interval. False means that an alert was
    /// requested during this tick.
    pub(crate) fn end_alert(&self) -> bool {
        self.mode.compare_exchange(ALERT, ROUTINE, Relaxed, Relaxed).is_ok()
    }

    /// Call after `end_alert`. Returns true if the monitor may park without a timeout.
    pub(crate) fn prepare_park(&self, is_pool_idle: impl Fn() -> bool) -> bool {
        if !is_pool_idle() || self.mode.compare_exchange(ROUTINE, PARKED, Relaxed, Relaxed).is_err()
        {
            return false;
        }
        // Pairs with the load in `raise`: that sees `PARKED`, or this sees the activity.
        fence(SeqCst);
        is_pool_idle()
    }

    /// Wakes `waker` on the monitor at `deadline`.
    pub(crate) fn add_timer(&self, deadline: Instant, waker: Waker) {
        self.timers.lock().entry(deadline).or_default().push(waker);
        self.request_alert();
    }

    /// Returns the next deadline.
    pub(crate) fn fire_timers(&self, now: Instant, panics: &PanicSink) -> Option<Instant> {
        let mut timers = self.timers.lock();
        let due: Vec<_> =
            timers.extract_if(..=now, |_, _| true).flat_map(|(_, wakers)| wakers).collect();
        let next_deadline = timers.keys().next().copied();
        drop(timers);
        due.into_iter().for_each(|waker| panics.guard(|| waker.wake()));
        next_deadline
    }
}
