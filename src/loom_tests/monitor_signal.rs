//! The monitor never parks without a timeout while the pool is active or an alert is requested.

use super::{explore_both_orders, spawn};
use crate::registry::monitor_signal::MonitorSignal;
use crate::sync::{AtomicBool, Relaxed, SeqCst, fence};
use std::sync::Arc;

struct Model {
    signal: MonitorSignal,
    is_active: AtomicBool,
}

impl Model {
    fn new() -> Arc<Self> {
        Arc::new(Self { signal: MonitorSignal::new(), is_active: AtomicBool::new(false) })
    }
}

/// Mirrors `Monitor::tick`. A lost notification leaves the monitor parked, which is a deadlock.
#[test]
fn activity_prevents_or_ends_park() {
    explore_both_orders(4, || {
        let model = Model::new();
        spawn(&model, |model| {
            model.is_active.store(true, Relaxed);
            // Loom treats `SeqCst` accesses as `AcqRel`, so this stands in for the caller's.
            fence(SeqCst);
            model.signal.notify_activity();
        });
        loop {
            assert!(!model.signal.begin_tick() && model.signal.end_alert());
            if !model.signal.prepare_park(|| !model.is_active.load(Relaxed)) {
                break;
            }
            model.signal.parker.park();
        }
        assert!(model.is_active.load(Relaxed));
    });
}

#[test]
fn alert_request_reaches_next_tick() {
    explore_both_orders(4, || {
        let model = Model::new();
        spawn(&model, |model| model.signal.request_alert());
        while !model.signal.begin_tick() {
            if model.signal.end_alert() {
                // Whether or not it has a routine timeout, only an unpark ends this park in time.
                model.signal.prepare_park(|| true);
                model.signal.parker.park();
            }
        }
    });
}
