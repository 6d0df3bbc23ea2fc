//! Blocking on a thread that tokio may own.
//!
//! `block_in_place` moves a worker's other tasks to a new thread, and permits `blocking_lock`. It
//! panics on a current-thread runtime and inside a `LocalSet`, and tokio has no query for either.

use super::budget::run_unconstrained;
use super::caller::{CALLER, Probe, Scheduler, get_handle_scheduler, probe_deferred_wakes};
use crate::panic;
use std::cell::Cell;
use std::panic::resume_unwind;

#[derive(Clone, Copy, PartialEq, Eq)]
enum ThreadKind {
    Unknown,
    /// It has been a worker. After a `block_in_place` it may defer no wakes, and is one still.
    Worker,
    /// `block_in_place` has panicked here, and would print its message each time.
    Unsupported,
}

thread_local!(static THREAD_KIND: Cell<ThreadKind> = const { Cell::new(ThreadKind::Unknown) });

/// Runs a user's blocking call.
#[inline(never)]
pub(crate) fn run_blocking_call<R>(is_pool_thread: bool, f: impl FnOnce() -> R) -> R {
    // The body of `#[tokio::main]` is no worker, but `blocking_lock` needs `block_in_place` there.
    // Only the panic distinguishes it from the body of `LocalSet::run_until`.
    let may_be_main_future = || cfg!(panic = "unwind") && tokio::task::try_id().is_none();
    run_unconstrained(|| {
        if !is_pool_thread && supports_block_in_place() && (is_worker() || may_be_main_future()) {
            try_block_in_place(f)
        } else {
            f()
        }
    })
}

/// Runs a wait of the pool's own, which runs no user code.
#[inline]
pub(crate) fn run_park<R>(park: impl FnOnce() -> R) -> R {
    if probe_deferred_wakes() != Probe::Woken && supports_block_in_place() && is_worker() {
        try_block_in_place(park)
    } else {
        park()
    }
}

/// `CALLER` goes first, since the current handle may be the one from `Builder::tokio_handle`.
fn supports_block_in_place() -> bool {
    CALLER.get().or_else(get_handle_scheduler) == Some(Scheduler::MultiThread)
        && THREAD_KIND.get() != ThreadKind::Unsupported
}

/// Call only if `supports_block_in_place`.
fn is_worker() -> bool {
    if probe_deferred_wakes() != Probe::Woken {
        THREAD_KIND.set(ThreadKind::Worker);
    }
    THREAD_KIND.get() == ThreadKind::Worker
}

#[cold]
#[inline(never)]
fn try_block_in_place<R>(f: impl FnOnce() -> R) -> R {
    let (mut unstarted, caller) = (Some(f), CALLER.take());
    let result = panic::catch(|| tokio::task::block_in_place(|| unstarted.take().map(|f| f())));
    CALLER.set(caller);
    match (unstarted, result) {
        (Some(f), _) => {
            THREAD_KIND.set(ThreadKind::Unsupported);
            f()
        }
        (None, Ok(output)) => output.expect("`f` has been called"),
        (None, Err(payload)) => resume_unwind(payload),
    }
}
