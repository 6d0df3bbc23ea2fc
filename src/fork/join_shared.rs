//! The part of a suspended join that wakers reach. It holds keys and no child, and has no lifetime,
//! so it may outlive its join.
//!
//! While the gate is open, a queued child requests a helper, so that it need not wait for a sibling
//! that blocks or computes. While the gate is closed, it wakes the join's own waker.

use super::access_gate::{AccessGate, GateGuard, Owner};
use super::ready_queue::ReadyQueue;
use crate::context::cancel_token::{CancelListener, CancelToken, Subscription};
use crate::raw::child_waker::{Parent, WakerNode, wake_preempted};
use crate::sync::latch::Latch;
use std::sync::Arc;
use std::task::Waker;

/// How a join obtains helpers. The loom models substitute their own scheduler.
pub(crate) trait JoinOwner: Owner + Sized {
    type Request;

    /// Runs under the gate's lock. Returns `None` if the pool has no workers, and otherwise also
    /// whether the request is delayed. A request for a cancelled join is never delayed.
    fn create_request(owner: Self::Ref<'_>, is_cancelled: bool) -> Option<(Self::Request, bool)>;

    /// Makes a thread call [`JoinShared::run_helper`]; after a delay, only if
    /// [`JoinShared::claim_delayed_request`] returns true.
    fn send_request(request: Self::Request, shared: Arc<JoinShared<Self>>);

    /// Runs under the gate's lock. Unparks the owner, if no other thread can serve its request.
    fn unpark_if_unserved(owner: Self::Ref<'_>);
}

#[derive(Clone, Copy, Default, PartialEq)]
enum RequestStatus {
    #[default]
    None,
    Delayed,
    Sent,
    /// Sent, and the owner has found no work since, so it may be parked.
    SentBeforePark,
}

#[derive(Default)]
struct WakeState {
    queue: ReadyQueue,
    /// At most one request is outstanding. Its helper sees every child that is queued by then.
    request: RequestStatus,
    waker: Option<Waker>,
    /// To the scope of the poll in progress.
    subscription: Option<Subscription>,
}

impl WakeState {
    fn cancel_if_token_is_cancelled(&mut self) {
        if self.subscription.as_ref().is_some_and(Subscription::is_cancelled) {
            self.queue.cancel();
        }
    }
}

/// What a thread does with the child that it takes from the queue.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Action {
    Poll,
    Drop,
}

pub(crate) struct JoinShared<O: JoinOwner>(AccessGate<O, WakeState>);

impl<O: JoinOwner> JoinShared<O> {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self(AccessGate::new(WakeState::default())))
    }

    pub(crate) fn get_latch(&self) -> &Latch {
        &self.0.latch
    }

    /// Begins a poll, which `token` can cancel. Returns the number of queued children.
    ///
    /// # Safety
    /// The gate is closed, and [`close`](Self::close) returns before `'a` ends, even by a panic.
    pub(crate) unsafe fn open<'a>(
        self: &Arc<Self>,
        owner: O::Ref<'a>,
        token: Option<Arc<CancelToken>>,
    ) -> usize {
        let subscription = token.map(|token| token.add_listener(self.clone()));
        let mut state = self.0.lock();
        // SAFETY: the caller has the same obligations.
        unsafe { state.open(owner) };
        (state.request, state.subscription) = (RequestStatus::None, subscription);
        state.queue.clear_cancellation();
        state.cancel_if_token_is_cancelled();
        state.queue.begin_round();
        state.queue.len()
    }

    /// Ends a poll. `wait` is as for [`AccessGate::close`].
    pub(crate) fn close(&self, wait: impl FnMut(&Latch)) {
        // The binding drops the subscription after the lock is released.
        let _subscription = self.0.close(wait).subscription.take();
    }

    /// Calls `work` with the number of queued children, if there are any, the gate is open, and
    /// `can_enter` accepts the owner. Returns the id of the owner's thread if it must be woken.
    #[must_use]
    pub(crate) fn run_helper(
        &self,
        thread_id: usize,
        is_requested: bool,
        can_enter: impl FnOnce(O::Ref<'_>) -> bool,
        work: impl for<'a> FnOnce(O::Ref<'a>, usize),
    ) -> Option<usize> {
        let mut state = self.0.lock();
        if !state.get_owner().is_some_and(can_enter) {
            return None;
        }
        if is_requested {
            state.request = RequestStatus::None;
        }
        state.queue.begin_round();
        let ready_count = state.queue.len();
        (ready_count > 0).then(|| state.enter(thread_id, |owner| work(owner, ready_count)).1)?
    }

    /// Whether the waiting owner has a child to poll. `is_due` may hold back the children of an
    /// uncancelled join.
    ///
    /// If not, the owner may park, and no other thread may ever be free to serve the outstanding
    /// request. So the next wake unparks the owner.
    pub(crate) fn check_for_work(&self, is_due: impl FnOnce(O::Ref<'_>) -> bool) -> bool {
        let mut state = self.0.lock();
        let Some(owner) = state.get_owner() else { return false };
        let has_work = !state.queue.is_empty() && (state.queue.is_cancelled() || is_due(owner));
        if !has_work && state.request == RequestStatus::Sent {
            state.request = RequestStatus::SentBeforePark;
        }
        has_work
    }

    /// `can_enter` is as for `run_helper`: a helper that is refused must not consume the request.
    pub(crate) fn claim_delayed_request(&self, can_enter: impl FnOnce(O::Ref<'_>) -> bool) -> bool {
        let mut state = self.0.lock();
        let is_claimed =
            state.get_owner().is_some_and(can_enter) && state.request == RequestStatus::Delayed;
        if is_claimed {
            state.request = RequestStatus::Sent;
        }
        is_claimed
    }

    /// Takes the next child, unless the join's state calls for the other action. With
    /// `needs_helper`, the remaining children get a helper, in case this one blocks.
    pub(crate) fn take_child(
        self: &Arc<Self>,
        action: Action,
        needs_helper: bool,
    ) -> Option<usize> {
        let mut state = self.0.lock();
        let is_allowed = state.queue.is_cancelled() == (action == Action::Drop);
        let key = is_allowed.then(|| state.queue.pop()).flatten();
        if needs_helper || !is_allowed {
            self.notify_and_wake(state);
        }
        key
    }

    /// Call when a child is new or has returned `Pending`. If that queues the child, it returns true
    /// and notifies only with `needs_helper`.
    pub(crate) fn suspend_child(
        self: &Arc<Self>,
        key: usize,
        node: &WakerNode,
        needs_helper: bool,
    ) -> bool {
        let mut state = self.0.lock();
        // Under the lock, so that `child_woken` finds the key in the queue.
        let wake = node.suspend();
        state.queue.insert(key, wake);
        let is_queued = wake.is_some() || state.queue.is_cancelled();
        if is_queued && needs_helper {
            self.notify_and_wake(state);
        }
        is_queued
    }

    /// Call when a thread leaves queued children unpolled.
    pub(crate) fn request_helper(self: &Arc<Self>) {
        let state = self.0.lock();
        // Once the gate has closed, `register_waker` finds the queued children.
        if state.get_owner().is_some() {
            self.notify_and_wake(state);
        }
    }

    /// Queues every idle child to be dropped. Only the owner and its helpers call it.
    pub(crate) fn cancel(&self) {
        self.0.lock().queue.cancel();
    }

    fn notify_and_wake(self: &Arc<Self>, state: GateGuard<'_, O, WakeState>) {
        self.notify(state).into_iter().for_each(Waker::wake);
    }

    /// Requests a helper for the queued children, or returns the waker to wake for them.
    fn notify(self: &Arc<Self>, mut state: GateGuard<'_, O, WakeState>) -> Option<Waker> {
        if state.queue.is_empty() {
            return None;
        }
        let Some(owner) = state.get_owner() else { return state.waker.take() };
        let is_cancelled = state.queue.is_cancelled();
        match state.request {
            RequestStatus::Sent => return None,
            RequestStatus::SentBeforePark => {
                O::unpark_if_unserved(owner);
                state.request = RequestStatus::Sent;
                return None;
            }
            RequestStatus::Delayed if !is_cancelled => return None,
            _ => {}
        }
        let (request, is_delayed) = O::create_request(owner, is_cancelled)?;
        state.request = if is_delayed { RequestStatus::Delayed } else { RequestStatus::Sent };
        drop(state);
        O::send_request(request, self.clone());
        None
    }

    /// Call after `close`, before returning `Pending`.
    pub(crate) fn register_waker(&self, waker: &Waker) {
        // Foreign wakers are cloned, woken and dropped outside the lock.
        let mut spare_waker = Some(waker.clone());
        let mut state = self.0.lock();
        let (has_woken, has_queued) = (state.queue.has_woken(), !state.queue.is_empty());
        // A preempted join keeps the waker, so that a later wake promotes it in its parent too.
        let _stale_waker = match has_woken {
            true => state.waker.take(),
            false => std::mem::replace(&mut state.waker, spare_waker.take()),
        };
        drop(state);
        if has_woken {
            waker.wake_by_ref();
        } else if has_queued {
            wake_preempted(waker);
        }
    }

    /// Stops stale child wakers from keeping the join's waker alive.
    pub(crate) fn unregister_waker(&self) {
        let _waker = self.0.lock().waker.take();
    }
}

impl<O: JoinOwner> Parent for JoinShared<O> {
    fn child_woken(self: Arc<Self>, key: usize) -> Option<Waker> {
        let mut state = self.0.lock();
        state.queue.wake(key);
        self.notify(state)
    }
}

impl<O: JoinOwner> CancelListener for JoinShared<O> {
    fn on_cancel(self: Arc<Self>) {
        let mut state = self.0.lock();
        // The call may be meant for an earlier poll, so it checks the present subscription.
        if state.get_owner().is_some() {
            state.cancel_if_token_is_cancelled();
            self.notify_and_wake(state);
        }
    }
}
