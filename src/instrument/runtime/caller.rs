//! Callers on the threads of tokio's schedulers.
//!
//! There, `yield_now` and an exhausted budget do not wake at once. They append the waker to a list
//! that tokio drains after its own poll has returned, which a wait inside that poll prevents. So a
//! future whose wake may be in that list counts as woken. To find out, this module appends a waker
//! of its own: tokio clones it unless it is the last entry already.

use super::budget::{SAVED_BUDGET, save_budget};
use std::cell::Cell;
use std::pin::pin;
use std::ptr;
use std::task::{Context, RawWaker, RawWakerVTable, Waker};
use tokio::runtime::{Handle, RuntimeFlavor};

/// What tokio did with the probe's waker.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Probe {
    /// No scheduler of tokio is polling on this thread.
    Woken,
    Appended,
    /// Nothing has been deferred since the previous probe.
    AlreadyLast,
}

thread_local! {
    static PROBE_RESULT: Cell<Probe> = const { Cell::new(Probe::Woken) };
    /// How many probes have found a new entry in tokio's list.
    static DEFERRAL_COUNT: Cell<usize> = const { Cell::new(0) };
    /// The flavor of the scheduler whose poll has called the pool, inside a `CallerGuard`.
    pub(super) static CALLER: Cell<Option<Scheduler>> = const { Cell::new(None) };
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scheduler {
    MultiThread,
    CurrentThread,
}

/// That of the current handle.
#[inline]
pub(super) fn get_handle_scheduler() -> Option<Scheduler> {
    Some(match Handle::try_current().ok()?.runtime_flavor() {
        RuntimeFlavor::MultiThread => Scheduler::MultiThread,
        _ => Scheduler::CurrentThread,
    })
}

static PROBE_VTABLE: RawWakerVTable = RawWakerVTable::new(
    |data| {
        PROBE_RESULT.set(Probe::Appended);
        DEFERRAL_COUNT.set(DEFERRAL_COUNT.get().wrapping_add(1));
        RawWaker::new(data, &PROBE_VTABLE)
    },
    |_| {},
    |_| PROBE_RESULT.set(Probe::Woken),
    |_| {},
);

#[allow(unsafe_code)]
// SAFETY: the functions ignore the pointer, and touch only thread-locals without a destructor.
static PROBE_WAKER: Waker = unsafe { Waker::new(ptr::null(), &PROBE_VTABLE) };

#[inline]
pub(super) fn probe_deferred_wakes() -> Probe {
    PROBE_RESULT.set(Probe::AlreadyLast);
    let _ = pin!(tokio::task::yield_now()).poll(&mut Context::from_waker(&PROBE_WAKER));
    PROBE_RESULT.get()
}

/// Whether tokio may have deferred a wake of the future that has just returned `Pending`. The
/// caller must then wake that future itself.
#[inline]
pub(crate) fn has_deferred_wake() -> bool {
    CALLER.get().is_some() && probe_deferred_wakes() == Probe::Appended
}

/// Spans a call into a pool, or a nested poll, that tokio may be polling. Create it before entering
/// the pool's own runtime.
pub(crate) struct CallerGuard {
    outer_caller: Option<Scheduler>,
    /// The thread's own budget serves as its saved one until the guard is dropped.
    has_saved_budget: bool,
    initial_deferral_count: usize,
}

impl CallerGuard {
    /// `None` outside any runtime.
    #[inline]
    pub(crate) fn new() -> Option<Self> {
        get_handle_scheduler().map(Self::in_runtime)
    }

    fn in_runtime(scheduler: Scheduler) -> Self {
        // If tokio stopped skipping duplicates, every suspension would look like a deferred wake.
        let is_deferring =
            probe_deferred_wakes() != Probe::Woken && probe_deferred_wakes() == Probe::AlreadyLast;
        let caller = is_deferring.then(|| CALLER.get().unwrap_or(scheduler));
        let saved = SAVED_BUDGET.take();
        let has_saved_budget = saved.is_none();
        SAVED_BUDGET.set(if has_saved_budget { save_budget() } else { saved });
        let initial_deferral_count = DEFERRAL_COUNT.get();
        Self { outer_caller: CALLER.replace(caller), has_saved_budget, initial_deferral_count }
    }

    /// Like [`has_deferred_wake`], and also true if a nested wait or join has probed the wake first.
    pub(crate) fn has_any_deferred_wake(&self) -> bool {
        has_deferred_wake()
            || (CALLER.get().is_some() && DEFERRAL_COUNT.get() != self.initial_deferral_count)
    }

    /// Whether a deferred wake is delivered while the thread waits. A combinator that has its own
    /// wakers needs that to resume a future whose budget ran out.
    pub(crate) fn can_deliver_wakes(&self) -> bool {
        CALLER.get() != Some(Scheduler::CurrentThread)
    }
}

impl Drop for CallerGuard {
    #[inline]
    fn drop(&mut self) {
        CALLER.set(self.outer_caller);
        if self.has_saved_budget {
            SAVED_BUDGET.set(None);
        }
    }
}
