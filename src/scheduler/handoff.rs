//! Managed blocking calls: giving up a slot in the middle of a poll, and resuming afterwards.

use super::current::WorkerContext;
use crate::instrument::Activity;
use crate::policy::queue_selection::QueueClass;
use crate::registry::notify::unpark_joiners_if_out_of_threads;
use crate::registry::thread_status::{Counter, State};
use crate::registry::transitions::{transition_from_blocked, transition_to_blocked};
use crate::registry::{Registry, call_sites::CallTimer};
use std::sync::atomic::Ordering::Relaxed;

/// Runs `f` as a blocking call. Unless the site at `site_index` is predicted to sleep, the thread
/// keeps its permit, and the monitor retakes it if the call turns out to wait.
#[inline]
pub(crate) fn run_managed<T>(
    worker: Option<&WorkerContext<'_>>,
    site_index: usize,
    f: impl FnOnce() -> T,
) -> T {
    let worker = worker.filter(|worker| worker.thread().call_sequence.current().is_none());
    let _guard = worker.map(BlockingGuard::new);
    let _timer = worker.and_then(|worker| begin_call(worker, site_index));
    f()
}

#[inline]
fn begin_call<'a>(worker: &WorkerContext<'a>, site_index: usize) -> Option<CallTimer<'a>> {
    let (registry, thread) = (worker.registry(), worker.thread());
    thread.call_site.store(site_index, Relaxed);
    let prediction = registry.call_sites.predict(site_index, thread.call_sequence.begin());
    registry.monitor.request_alert();
    if !thread.status.load().is_external() {
        count_saturation(registry);
    }
    if prediction.is_blocking {
        hand_off_slot(worker, false);
    }
    prediction.is_sampled.then(|| registry.call_sites.start_timer(site_index))
}

/// Counts a call of a pool thread if no spare is left to compensate for it.
#[inline]
pub(super) fn count_saturation(registry: &Registry) {
    if registry.threads.counts.get(Counter::Blocked) >= registry.threads.limits().spare_limit() {
        registry.saturation_count.fetch_add(1, Relaxed);
    }
}

#[inline(never)]
pub(super) fn hand_off_slot(worker: &WorkerContext<'_>, is_fallback_worker: bool) {
    transition_to_blocked(worker.registry(), worker.thread(), is_fallback_worker);
    if worker.thread().forks.has_forks() {
        publish_blocked_forks(worker.registry());
    }
}

/// Lets busy workers and parked joiners find the forks of a blocked thread.
pub(super) fn publish_blocked_forks(registry: &Registry) {
    registry.fork_hints.set(QueueClass::BlockedFork, true);
    unpark_joiners_if_out_of_threads(&registry.threads);
}

#[cold]
pub(super) fn reacquire_permit(worker: &WorkerContext<'_>, was_computing: bool) {
    worker.local().selector.borrow_mut().end_blocked_turn();
    worker.thread().remaining_polls.store(0, Relaxed);
    transition_from_blocked(worker.registry(), worker.thread(), was_computing);
}

struct BlockingGuard<'a> {
    worker: &'a WorkerContext<'a>,
    was_computing: bool,
    outer_pin: usize,
    _activity: crate::instrument::ActivityGuard<'a>,
}

impl<'a> BlockingGuard<'a> {
    #[inline]
    fn new(worker: &'a WorkerContext<'a>) -> Self {
        Self {
            worker,
            was_computing: worker.thread().status.load().is(State::Computing),
            // SAFETY: `worker` owns the stack. The joins that pushed its forks are beneath
            // `run_managed`, which drops the guard before it returns to them.
            outer_pin: unsafe { worker.thread().forks.pin() },
            _activity: worker.enter_activity(Activity::Blocked),
        }
    }
}

impl Drop for BlockingGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        let thread = self.worker.thread();
        // SAFETY: `worker` owns the stack, and guards nest.
        unsafe { thread.forks.unpin(self.outer_pin) };
        thread.call_sequence.end();
        if thread.status.load().is(State::Blocked) {
            reacquire_permit(self.worker, self.was_computing);
        }
    }
}
