//! Stands in for `runtime` without the feature `tokio`.

#[derive(Default)]
pub(crate) struct Runtime(());

pub(crate) struct Entered;

impl Runtime {
    #[inline(always)]
    pub(crate) fn of_caller(&self) -> Self {
        Self(())
    }

    #[inline(always)]
    pub(crate) fn prepare_caller(&self) {}

    #[inline(always)]
    pub(crate) fn is_set(&self) -> bool {
        false
    }

    #[inline(always)]
    pub(crate) fn enter(&self) -> Entered {
        Entered
    }
}

pub(crate) struct CallerGuard;

impl CallerGuard {
    #[inline(always)]
    pub(crate) fn new() -> Option<Self> {
        None
    }

    #[inline(always)]
    pub(crate) fn has_any_deferred_wake(&self) -> bool {
        false
    }

    #[inline(always)]
    pub(crate) fn can_deliver_wakes(&self) -> bool {
        true
    }
}

#[inline(always)]
pub(crate) fn has_deferred_wake() -> bool {
    false
}

#[inline(always)]
pub(crate) fn run_with_budget<R>(_is_outermost: bool, poll: impl FnOnce() -> R) -> R {
    poll()
}

#[inline(always)]
pub(crate) fn run_unconstrained<R>(f: impl FnOnce() -> R) -> R {
    f()
}

#[inline(always)]
pub(crate) fn run_blocking_call<R>(_is_pool_thread: bool, f: impl FnOnce() -> R) -> R {
    f()
}

pub(crate) use run_unconstrained as run_park;
