//! Blocking calls that run on the caller, and that the pool compensates for.

use crate::instrument::runtime;
use crate::registry::Registry;
use crate::registry::call_sites::CallSites;
use crate::registry::transitions::{release_blocking_permit, try_acquire_blocking_permit};
use crate::scheduler::current::{self, WorkerContext};
use crate::scheduler::handoff::run_managed;
use std::ops::Deref;
use std::panic::Location;
use std::sync::atomic::Ordering::Relaxed;
use std::{error, fmt};

/// Makes a blocking call here and now, while the pool keeps its cores busy without this thread.
///
/// The closure may borrow and need not be `Send`. A call that turns out not to wait costs a few
/// nanoseconds. One that does hands the thread's slot to a spare, and may wait for its turn when it
/// returns. With no spare left it blocks all the same, and counts in
/// [`Metrics::saturations`](crate::Metrics::saturations).
///
/// On a worker of tokio it acts as `block_in_place`. On a current-thread runtime it just calls `f`.
///
/// ```
/// # tines::block_on(async {
/// let path = std::path::Path::new("Cargo.toml");
/// let text = tines::block_on_managed(|| std::fs::read_to_string(path))?;
/// # std::io::Result::Ok(()) }).unwrap();
/// ```
#[track_caller]
#[inline]
pub fn block_on_managed<T>(f: impl FnOnce() -> T) -> T {
    run_managed_at(Location::caller(), f)
}

#[inline]
pub(crate) fn run_managed_at<T>(location: &'static Location<'static>, f: impl FnOnce() -> T) -> T {
    current::with(|worker| run_user_call(worker, CallSites::get_index(location), f))
}

/// A managed call that also tells tokio, if the thread is one of its own.
#[inline]
pub(super) fn run_user_call<T>(
    worker: Option<&WorkerContext<'_>>,
    site_index: usize,
    f: impl FnOnce() -> T,
) -> T {
    let is_pool_thread = worker.is_some_and(WorkerContext::is_pool_thread);
    let involves_tokio =
        !is_pool_thread || worker.is_some_and(|worker| worker.has_runtime(worker.task_context()));
    run_managed(worker, site_index, || match involves_tokio {
        true => runtime::run_blocking_call(is_pool_thread, f),
        false => f(),
    })
}

/// A managed call for a wait of the pool's own, which needs no permission from tokio to block.
#[track_caller]
pub(crate) fn run_managed_wait<T>(wait: impl FnOnce() -> T) -> T {
    let site_index = CallSites::get_index(Location::caller());
    current::with(|worker| run_managed(worker, site_index, || runtime::run_park(wait)))
}

/// One of the permits that all kinds of bounded blocking calls share.
pub(super) struct BlockingPermit<R: Deref<Target = Registry>>(pub(super) R);

impl<R: Deref<Target = Registry>> Drop for BlockingPermit<R> {
    #[inline]
    fn drop(&mut self) {
        release_blocking_permit(&*self.0);
    }
}

/// Like [`block_on_managed`], but hands the closure back when no spare is left to compensate.
///
/// ```
/// let pool = tines::Pool::builder().max_spares(0).build().unwrap();
/// let task = pool.spawn(async { tines::try_block_on_managed(|| "called").is_err() });
/// assert!(pool.block_on(task).unwrap());
/// ```
pub fn try_block_on_managed<T, F: FnOnce() -> T>(f: F) -> Result<T, Saturated<F>> {
    current::with(|worker| {
        let Some(worker) =
            worker.filter(|worker| worker.thread().call_sequence.current().is_none())
        else {
            return Ok(run_user_call(worker, CallSites::NO_SITE, f));
        };
        let (registry, admission) = (worker.registry(), worker.registry().threads.admission());
        if admission.is_out_of_spares()
            || !try_acquire_blocking_permit(registry, |admission| admission.limits.spare_limit())
        {
            registry.saturation_count.fetch_add(1, Relaxed);
            return Err(Saturated(f));
        }
        let _permit = BlockingPermit(registry);
        Ok(run_user_call(Some(worker), CallSites::NO_SITE, f))
    })
}

/// The closure that [`try_block_on_managed`] did not call.
pub struct Saturated<F>(pub F);

impl<F> Saturated<F> {
    /// Gives the closure back.
    pub fn into_inner(self) -> F {
        self.0
    }
}

impl<F> fmt::Debug for Saturated<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Saturated(..)")
    }
}

impl<F> fmt::Display for Saturated<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the pool has no spare thread left for a blocking call")
    }
}

impl<F> error::Error for Saturated<F> {}
