//! The access gate: how other threads use references into a stack frame that they do not own.
//!
//! The *owner*, a join's `poll` or a call of `scope`, opens the gate with references to its
//! children. A *helper* enters under the lock and is counted until it leaves. The gate closes only
//! without helpers, and the owner closes it before its references expire.

use crate::panic::AbortOnUnwind;
use crate::sync::latch::Latch;
use crate::sync::{Mutex, MutexGuard};
use std::mem;
use std::ops::{Deref, DerefMut};

/// Names the references that an owner shares, for any lifetime.
pub(crate) trait Owner: 'static {
    type Ref<'a>: Copy + Send;

    /// Proves that `Ref` is covariant. Implement it as the identity.
    fn shorten<'a>(owner: Self::Ref<'static>) -> Self::Ref<'a>;
}

/// `S` is further state that the gate's lock protects.
pub(crate) struct AccessGate<O: Owner, S> {
    state: Mutex<GateState<O, S>>,
    /// The owner waits on it. Helpers run beneath it, so a waiting owner can steal their forks.
    pub(crate) latch: Latch,
}

struct GateState<O: Owner, S> {
    /// Present while the gate is open. Its real lifetime ends after the gate has closed.
    owner: Option<O::Ref<'static>>,
    helper_count: usize,
    last_helper_id: usize,
    /// The owner waits in `close`.
    is_closing: bool,
    data: S,
}

impl<O: Owner, S> AccessGate<O, S> {
    /// Creates a closed gate.
    pub(crate) fn new(data: S) -> Self {
        let state =
            GateState { owner: None, helper_count: 0, last_helper_id: 0, is_closing: false, data };
        Self { state: Mutex::new(state), latch: Latch::new(0) }
    }

    pub(crate) fn lock(&self) -> GateGuard<'_, O, S> {
        GateGuard { gate: self, state: self.state.lock() }
    }

    /// Returns when the gate is closed. While helpers are inside, it calls `wait`, which should
    /// return once the latch is set. Memory safety does not depend on that.
    pub(crate) fn close(&self, mut wait: impl FnMut(&Latch)) -> GateGuard<'_, O, S> {
        let abort_guard = AbortOnUnwind;
        let mut guard = self.lock();
        while !guard.try_close() {
            guard.state.is_closing = true;
            guard.reset_latch();
            drop(guard);
            wait(&self.latch);
            guard = self.lock();
        }
        mem::forget(abort_guard);
        guard
    }
}

/// The locked gate. It dereferences to `S`.
pub(crate) struct GateGuard<'g, O: Owner, S> {
    gate: &'g AccessGate<O, S>,
    state: MutexGuard<'g, GateState<O, S>>,
}

impl<O: Owner, S> GateGuard<'_, O, S> {
    /// # Safety
    /// The gate is closed. Before `'a` ends, even by a panic, either [`AccessGate::close`] returns
    /// or [`try_close`](Self::try_close) returns true.
    pub(crate) unsafe fn open<'a>(&mut self, owner: O::Ref<'a>) {
        debug_assert!(self.state.owner.is_none(), "the access gate is already open");
        // SAFETY: only the lifetime changes. `get_owner` and `enter` are the only readers, and each
        // shortens it to a span in which the gate cannot close.
        self.state.owner = Some(unsafe { mem::transmute::<O::Ref<'a>, O::Ref<'static>>(owner) });
    }

    /// Returns the owner's references if the gate is open. It cannot close while they are borrowed.
    pub(crate) fn get_owner(&self) -> Option<O::Ref<'_>> {
        self.state.owner.map(O::shorten)
    }

    /// Closes the gate unless a helper is inside. Returns whether it is closed.
    #[must_use]
    pub(crate) fn try_close(&mut self) -> bool {
        let is_empty = !self.has_helpers();
        if is_empty {
            self.state.owner = None;
        }
        is_empty
    }

    pub(crate) fn has_helpers(&self) -> bool {
        self.state.helper_count > 0
    }

    /// Prepares the latch for a wait by the owner.
    pub(crate) fn reset_latch(&self) {
        self.gate.latch.reset(self.state.last_helper_id);
    }

    /// Runs `work` as a helper, outside the lock, unless the gate is closed. `work` must not panic.
    ///
    /// Returns the lock again, and the id of the owner's thread if the caller must wake it.
    #[must_use]
    pub(crate) fn enter(
        mut self,
        thread_id: usize,
        work: impl for<'a> FnOnce(O::Ref<'a>),
    ) -> (Self, Option<usize>) {
        let (gate, Some(owner)) = (self.gate, self.state.owner) else { return (self, None) };
        self.state.helper_count += 1;
        self.state.last_helper_id = thread_id;
        drop(self);

        let abort_guard = AbortOnUnwind;
        work(O::shorten(owner));
        mem::forget(abort_guard);

        let mut guard = gate.lock();
        guard.state.helper_count -= 1;
        // Closing here keeps a steady supply of new helpers from delaying the owner.
        if guard.state.is_closing && guard.try_close() {
            guard.state.is_closing = false;
            return (guard, gate.latch.set());
        }
        (guard, None)
    }
}

impl<O: Owner, S> Deref for GateGuard<'_, O, S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.state.data
    }
}

impl<O: Owner, S> DerefMut for GateGuard<'_, O, S> {
    fn deref_mut(&mut self) -> &mut S {
        &mut self.state.data
    }
}
