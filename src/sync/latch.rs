//! What a joiner waits on while another thread runs its child. Threads are identified by their ids
//! in the thread table.

use super::{AcqRel, Acquire, AtomicUsize, Relaxed};

const UNSET: usize = usize::MAX;
const SET: usize = usize::MAX - 1;

pub(crate) struct Latch {
    /// `UNSET`, `SET`, or the id of the joiner while it is parked.
    state: AtomicUsize,
    /// Where the joiner may find forks to help with: the thief, and the last thread that woke it.
    steal_hints: [AtomicUsize; 2],
}

// `set` relies on this.
#[cfg(not(tines_loom))]
const _: () = assert!(size_of::<Latch>() == 3 * size_of::<AtomicUsize>());

impl Latch {
    pub(crate) fn new(thief_id: usize) -> Self {
        Self { state: AtomicUsize::new(UNSET), steal_hints: [thief_id; 2].map(AtomicUsize::new) }
    }

    /// Prepares a latch for another wait. No thread may be waiting on it or setting it.
    pub(crate) fn reset(&self, thief_id: usize) {
        self.state.store(UNSET, Relaxed);
        self.steal_hints.iter().for_each(|hint| hint.store(thief_id, Relaxed));
    }

    pub(crate) fn steal_hints(&self) -> [usize; 2] {
        self.steal_hints.each_ref().map(|hint| hint.load(Relaxed))
    }

    #[inline]
    pub(crate) fn is_set(&self) -> bool {
        // Pairs with the swap in `set`.
        self.state.load(Acquire) == SET
    }

    /// Asks for `joiner_id` to be unparked. Returns false if the latch is set.
    pub(crate) fn register_waiter(&self, joiner_id: usize) -> bool {
        // Pairs with the swap in `set`.
        self.state.compare_exchange(UNSET, joiner_id, AcqRel, Acquire) != Err(SET)
    }

    pub(crate) fn unregister_waiter(&self, joiner_id: usize) {
        let _ = self.state.compare_exchange(joiner_id, UNSET, Relaxed, Relaxed);
    }

    /// Returns a parked joiner, which the caller must unpark to steal from `victim_id`.
    pub(crate) fn claim_parked_joiner(&self, victim_id: usize) -> Option<usize> {
        let joiner_id = self.state.load(Relaxed);
        let is_claimed = joiner_id < SET
            && self.state.compare_exchange(joiner_id, UNSET, Relaxed, Relaxed).is_ok();
        is_claimed.then(|| {
            self.steal_hints[1].store(victim_id, Relaxed);
            joiner_id
        })
    }

    /// Returns the joiner if the caller must unpark it.
    ///
    /// The joiner may free the latch before this returns. That is allowed, as it is for `Arc`'s
    /// count, because a latch is nothing but atomics and the swap is the last access.
    pub(crate) fn set(&self) -> Option<usize> {
        // Pairs with `is_set` and `register_waiter`.
        Some(self.state.swap(SET, AcqRel)).filter(|&joiner_id| joiner_id < SET)
    }
}
