//! A joiner's wait for its thief.

use super::{NonAtomicCounter, explore, spawn};
use crate::sync::latch::Latch;
use crate::sync::parker::Parker;
use std::sync::Arc;

const JOINER: usize = 0;
const THIEF: usize = 1;
const VICTIM: usize = 2;

struct Join {
    latch: Latch,
    parker: Parker,
    result: NonAtomicCounter,
}

impl Join {
    fn new() -> Arc<Self> {
        let (latch, parker) = (Latch::new(THIEF), Parker::new());
        Arc::new(Self { latch, parker, result: NonAtomicCounter::default() })
    }

    fn unpark_joiner(&self, joiner: Option<usize>) {
        if let Some(joiner) = joiner {
            assert_eq!(joiner, JOINER);
            self.parker.unpark();
        }
    }

    /// Mirrors `StolenFork::run`.
    fn finish_child(self: &Arc<Self>) {
        self.result.increment();
        self.unpark_joiner(self.latch.set());
    }
}

/// Mirrors `join_wait::wait_for_latch`, for a joiner that finds nothing to help with.
pub(super) fn wait_for_latch(latch: &Latch, parker: &Parker) {
    while !latch.is_set() {
        while latch.register_waiter(JOINER) {
            parker.park();
        }
        latch.unregister_waiter(JOINER);
    }
}

#[test]
fn joiner_wakes_and_sees_result() {
    explore(4, || {
        let join = Join::new();
        spawn(&join, Join::finish_child);
        wait_for_latch(&join.latch, &join.parker);
        assert_eq!(join.result.get(), 1);
    });
}

#[test]
fn unregistering_does_not_clear_set_latch() {
    explore(4, || {
        let join = Join::new();
        spawn(&join, Join::finish_child);
        if join.latch.register_waiter(JOINER) {
            join.latch.unregister_waiter(JOINER);
        }
        wait_for_latch(&join.latch, &join.parker);
        assert_eq!(join.result.get(), 1);
    });
}

#[test]
fn claiming_joiner_does_not_lose_set() {
    explore(3, || {
        let join = Join::new();
        spawn(&join, Join::finish_child);
        spawn(&join, |join| join.unpark_joiner(join.latch.claim_parked_joiner(VICTIM)));
        wait_for_latch(&join.latch, &join.parker);
        assert_eq!(join.result.get(), 1);
    });
}
