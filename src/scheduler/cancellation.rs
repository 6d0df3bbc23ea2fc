//! The cancellation scope of the running code: checks, new scopes, and their boundaries.

use super::current::{self, WorkerContext};
use crate::context::cancel_flag::CancelFlag;
use crate::context::cancel_token::CancelLevel;
use crate::raw::child_waker::is_child_waker;
use std::task::Waker;

/// The public `is_cancelled`. A true result makes an expired timeout discard the caller's output.
#[inline]
pub(crate) fn observe_cancellation() -> bool {
    current::with_cancel_scope(|scope| {
        let is_cancelled = scope.get_level() > CancelLevel::None;
        if is_cancelled {
            std::hint::cold_path();
            scope.mark_observed();
            // The next join must agree, even if the canceller's request is still on its way.
            current::with(|worker| {
                if let Some(worker) = worker {
                    worker.thread().request_yield_check();
                }
            });
        }
        is_cancelled
    })
}

/// Whether a cancelled scope will drop the future that is being polled.
pub(crate) fn is_cancelled_for_drop() -> bool {
    current::with_cancel_scope(|scope| scope.get_level() == CancelLevel::Drop)
}

/// The level that a future inherits if it is polled with `waker`. A foreign waker may be that of
/// another crate's `block_on`, which will poll the future until it finishes.
#[inline(always)]
pub(crate) fn get_max_inherited_level(worker: &WorkerContext<'_>, waker: &Waker) -> CancelLevel {
    let context = worker.task_context();
    get_level_for_waker(context.inherited.cancel_flag, context.root_waker, waker)
}

#[inline(always)]
fn get_level_for_waker(
    flag: Option<&CancelFlag<'_>>,
    root_waker: Option<&Waker>,
    waker: &Waker,
) -> CancelLevel {
    let is_scope_waker =
        || flag.map_or(root_waker, CancelFlag::get_waker).is_some_and(|own| own.will_wake(waker));
    if is_child_waker(waker) || is_scope_waker() { CancelLevel::Drop } else { CancelLevel::Yield }
}

/// Runs `f`, which polls a join with `waker`, at the level that the waker allows.
#[inline]
pub(crate) fn with_waker_boundary<R>(
    worker: &WorkerContext<'_>,
    waker: &Waker,
    f: impl FnOnce() -> R,
) -> R {
    with_max_level(worker, get_max_inherited_level(worker, waker), |_| f())
}

/// Limits the level that `f` inherits to `max_level`.
#[inline]
pub(super) fn with_max_level<R>(
    worker: &WorkerContext<'_>,
    max_level: CancelLevel,
    f: impl FnOnce(&WorkerContext<'_>) -> R,
) -> R {
    let inherited = worker.task_context().inherited;
    let can_be_cancelled = inherited.task.is_some() || inherited.cancel_flag.is_some();
    if max_level == CancelLevel::Drop || !can_be_cancelled {
        return f(worker);
    }
    with_cancel_flag(worker, &CancelFlag::new(inherited.cancel_flag, max_level), f)
}

/// Runs `f` beneath `flag`, whose parent is the nearest flag so far.
#[inline(always)]
pub(crate) fn with_cancel_flag<R>(
    worker: &WorkerContext<'_>,
    flag: &CancelFlag<'_>,
    f: impl FnOnce(&WorkerContext<'_>) -> R,
) -> R {
    let mut context = *worker.task_context();
    context.inherited.cancel_flag = Some(flag);
    worker.with_task_context(context, f)
}

/// Runs `poll`, which uses `waker`, in a scope that `source` cancels. It needs no pool. Also returns
/// whether `poll` acted on a cancellation.
#[cfg(feature = "time")]
pub(crate) fn run_cancellable<R>(
    source: &dyn crate::context::cancel_flag::CancelSource,
    waker: &Waker,
    poll: impl FnOnce() -> R,
) -> (R, bool) {
    current::with_cancel_scope(|scope| {
        let max_level = current::with(|worker| {
            let root_waker = worker.and_then(|worker| worker.task_context().root_waker);
            get_level_for_waker(scope.flag, root_waker, waker)
        });
        let mut flag = CancelFlag::new(scope.flag, max_level);
        flag.set_source(source, waker);
        let result = current::with(|worker| match worker {
            Some(worker) => with_cancel_flag(worker, &flag, |_| poll()),
            None => current::with_external_flag(&flag, poll),
        });
        (result, flag.is_observed())
    })
}

/// Whether a timeout outside any pool has expired, and will drop the future that `waker` is for.
#[inline]
pub(super) fn is_cancelled_outside_pool(waker: &Waker) -> bool {
    current::with_cancel_scope(|scope| {
        scope.flag.is_some()
            && get_level_for_waker(scope.flag, None, waker).min(scope.get_level())
                == CancelLevel::Drop
    })
}

/// For a direct child of a short-circuiting join, whose flag is the nearest.
#[inline(always)]
fn with_nearest_flag<R>(f: impl FnOnce(&WorkerContext<'_>, &CancelFlag<'_>) -> R) -> R {
    current::with(|worker| {
        let nearest =
            worker.and_then(|worker| Some((worker, worker.task_context().inherited.cancel_flag?)));
        let (worker, flag) = nearest.expect("the join has a cancel flag");
        f(worker, flag)
    })
}

#[inline(always)]
pub(crate) fn is_nearest_flag_set() -> bool {
    with_nearest_flag(|_, flag| flag.is_set())
}

/// Cancels the caller's siblings. Returns true to the first caller.
pub(crate) fn cancel_nearest_flag() -> bool {
    with_nearest_flag(|worker, flag| {
        let result = flag.cancel();
        if result.is_first && result.is_shared {
            worker.registry().request_yield_checks();
        }
        result.is_first
    })
}
