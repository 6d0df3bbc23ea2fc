//! `Parker::park` against `unpark`.

use super::{NonAtomicCounter, explore, spawn};
use crate::sync::parker::Parker;
use crate::sync::{AtomicUsize, Relaxed};
use std::sync::Arc;
use std::time::Instant;

#[test]
fn unpark_happens_before_park_returns() {
    explore(4, || {
        let state = Arc::new((Parker::new(), NonAtomicCounter::default()));
        spawn(&state, |state| {
            state.1.increment();
            state.0.unpark();
        });
        state.0.park();
        assert_eq!(state.1.get(), 1);
    });
}

/// Calls `first_park`, and then parks until the writes of two unparking threads are visible.
fn wait_for_two_unparks(first_park: fn(&Parker)) {
    explore(3, move || {
        let state = Arc::new((Parker::new(), AtomicUsize::new(0)));
        for _ in 0..2 {
            spawn(&state, |state| {
                state.1.fetch_add(1, Relaxed);
                state.0.unpark();
            });
        }
        first_park(&state.0);
        while state.1.load(Relaxed) < 2 {
            state.0.park();
        }
    });
}

#[test]
fn coalesced_unparks_publish_both_writes() {
    wait_for_two_unparks(|_| {});
}

#[test]
fn park_timeout_loses_no_unpark() {
    wait_for_two_unparks(|parker| parker.park_until(Some(Instant::now())));
}
