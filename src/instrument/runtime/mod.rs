//! Feature `tokio`: the runtime whose timers and sockets a pool, a task or a caller uses.

mod blocking;
mod budget;
mod caller;

pub(crate) use blocking::{run_blocking_call, run_park};
pub(crate) use budget::{run_unconstrained, run_with_budget};
pub(crate) use caller::{CallerGuard, has_deferred_wake};

use budget::{SAVED_BUDGET, save_full_budget};
use tokio::runtime::{EnterGuard, Handle, TryCurrentError};

#[derive(Default)]
pub(crate) struct Runtime(pub(crate) Option<Handle>);

impl Runtime {
    /// The runtime that the caller brings to a pool whose own is `self`. A pool that has one keeps
    /// its threads inside it, so its work carries none.
    #[inline]
    pub(crate) fn of_caller(&self) -> Self {
        /// Out of line, or the load of the handle would run for an error too, and stall on its byte.
        #[inline(never)]
        fn take_handle(current: Result<Handle, TryCurrentError>) -> Option<Handle> {
            current.ok()
        }
        if self.0.is_some() {
            return Self(None);
        }
        let current = Handle::try_current();
        Self(if current.is_ok() { take_handle(current) } else { None })
    }

    /// Lets an outside caller that is in no runtime poll with a budget inside this one.
    #[inline]
    pub(crate) fn prepare_caller(&self) {
        if let Some(handle) = &self.0
            && Handle::try_current().is_err_and(|error| error.is_missing_context())
        {
            SAVED_BUDGET.set(SAVED_BUDGET.take().or_else(|| save_full_budget(handle)));
        }
    }

    #[inline]
    pub(crate) fn is_set(&self) -> bool {
        self.0.is_some()
    }

    #[inline]
    pub(crate) fn enter(&self) -> Option<EnterGuard<'_>> {
        self.0.as_ref().and_then(enter)
    }
}

/// tokio would panic in a thread's last destructors, where the pool has to work.
fn enter(handle: &Handle) -> Option<EnterGuard<'_>> {
    let is_too_late = Handle::try_current().is_err_and(|error| error.is_thread_local_destroyed());
    (!is_too_late).then(|| handle.enter())
}
