//! The time slice of one poll, shared by the threads that run its forks.

use crate::policy::time_slice::{SliceHistory, TimeSlice, YieldRequest};
use crate::sync::Mutex;
use std::time::Instant;

/// It lives on the stack of the poll.
pub(crate) struct Slice {
    pub(crate) history: SliceHistory,
    /// Starts at the poll's first join, so a poll without joins reads no clock.
    pub(crate) state: Mutex<Option<TimeSlice>>,
}

impl Slice {
    #[inline]
    pub(crate) fn new(history: SliceHistory) -> Self {
        Self { history, state: Mutex::new(None) }
    }

    pub(crate) fn yield_request(&self) -> Option<YieldRequest> {
        self.state.lock().as_ref()?.request()
    }

    /// See [`TimeSlice::expire_request`].
    pub(crate) fn expire_yield_request(&self) {
        self.state.lock().iter_mut().for_each(|slice| slice.expire_request(Instant::now()));
    }

    /// Begins the poll of a suspended join, whose last poll ended under `last_request`.
    pub(crate) fn enter_resumed_join(&self, last_request: Option<YieldRequest>) {
        if let Some(slice) = &mut *self.state.lock() {
            slice.enter_resumed_join();
            last_request.inspect(|&request| slice.restart(Instant::now(), request));
        }
    }

    /// Ends the poll of a join that has a child set. Returns the request that stands.
    pub(crate) fn leave_join(&self, was_resumed: bool) -> Option<YieldRequest> {
        let mut state = self.state.lock();
        let slice = state.as_mut()?;
        if was_resumed {
            slice.leave_resumed_join();
        }
        slice.request()
    }

    /// See [`TimeSlice::restart`].
    pub(crate) fn restart(&self, request: YieldRequest) {
        self.state.lock().iter_mut().for_each(|slice| slice.restart(Instant::now(), request));
    }
}
