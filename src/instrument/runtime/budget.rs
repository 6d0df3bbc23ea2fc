//! tokio's cooperative budget, for polls that tokio does not make.
//!
//! tokio sets a budget only inside its own `block_on`, where `blocking_lock` and nested runtimes
//! panic. But a `RestoreOnPending` restores the budget that it has saved wherever it is dropped. So
//! each thread saves one full budget inside `block_on`, and afterwards renews it outside.

use crate::panic;
use std::cell::Cell;
use std::future::poll_fn;
use std::mem::ManuallyDrop;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use tokio::runtime::Handle;
use tokio::task::coop::{self, RestoreOnPending};

/// Dropping the inner value sets the thread's budget, so only `run_with_budget` does that.
pub(super) type SavedBudget = ManuallyDrop<RestoreOnPending>;

thread_local! {
    /// What each poll on this thread starts with.
    pub(super) static SAVED_BUDGET: Cell<Option<SavedBudget>> = const { Cell::new(None) };
}

/// Saves the thread's remaining budget, and consumes one unit. `None` if it is exhausted.
#[inline]
pub(super) fn save_budget() -> Option<SavedBudget> {
    match coop::poll_proceed(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(saved) => Some(ManuallyDrop::new(saved)),
        Poll::Pending => None,
    }
}

/// Runs `poll` with a budget of its own, and then restores the caller's. The thread must have
/// entered a runtime's handle. `is_outermost` says that no user code is further down the stack, so
/// that the thread cannot be inside a `block_on` of tokio already.
pub(crate) fn run_with_budget<R>(is_outermost: bool, poll: impl FnOnce() -> R) -> R {
    let saved = SAVED_BUDGET
        .take()
        .or_else(|| is_outermost.then(|| save_full_budget(&Handle::try_current().ok()?)).flatten());
    let Some(saved) = saved else { return poll() };
    run_unconstrained(|| {
        drop(ManuallyDrop::into_inner(saved));
        SAVED_BUDGET.set(save_budget());
        poll()
    })
}

/// Call only outside every `block_on` of tokio.
#[cold]
pub(super) fn save_full_budget(handle: &Handle) -> Option<SavedBudget> {
    // It panics only if a `thread_spawner` runs the worker inside another `block_on`.
    panic::catch(|| handle.block_on(async { save_budget() })).ok()?
}

/// Runs `f` with no budget, and then restores the caller's. A synchronous wait needs this, since
/// the budget is renewed only after the caller's poll has returned.
#[inline]
pub(crate) fn run_unconstrained<R>(f: impl FnOnce() -> R) -> R {
    let mut f = Some(f);
    let call = coop::unconstrained(poll_fn(|_| Poll::Ready(f.take().map(|f| f()))));
    match pin!(call).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(Some(output)) => output,
        _ => unreachable!("the first poll calls `f`"),
    }
}
