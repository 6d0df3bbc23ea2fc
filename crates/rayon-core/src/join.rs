//! The binary fork.

use std::fmt;
use std::marker::PhantomData;

use crate::global::with_current_registry;
use crate::scope_state::run_in_pool;
use crate::worker::{CurrentWorker, Worker};

/// Tells a closure of [`join_context`] where it runs.
pub struct FnContext {
    is_migrated: bool,
    not_send: PhantomData<*mut ()>,
}

impl FnContext {
    #[inline]
    fn new(is_migrated: bool) -> Self {
        Self { is_migrated, not_send: PhantomData }
    }

    /// Returns whether the closure was stolen, or sent from the caller to a thread of the pool.
    #[inline]
    pub fn migrated(&self) -> bool {
        self.is_migrated
    }
}

impl fmt::Debug for FnContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FnContext").field("migrated", &self.is_migrated).finish()
    }
}

/// Runs two closures, in parallel if a thread is free, and returns both results.
///
/// While it waits for a thief, the caller runs any other work of its pool.
///
/// ```
/// assert_eq!(rayon_core::join(|| 1, || "two"), (1, "two"));
/// ```
///
/// # Panics
/// Both closures run even if one panics, which rayon's merge sort relies on. The panic then resumes
/// here; that of `oper_a` takes precedence.
#[inline(always)]
pub fn join<A, B, RA, RB>(oper_a: A, oper_b: B) -> (RA, RB)
where
    A: FnOnce() -> RA + Send,
    B: FnOnce() -> RB + Send,
    RA: Send,
    RB: Send,
{
    join_context(
        #[inline(always)]
        move |_| oper_a(),
        #[inline(always)]
        move |_| oper_b(),
    )
}

/// [`join`], with a [`FnContext`] for each closure.
#[inline(always)]
pub fn join_context<A, B, RA, RB>(oper_a: A, oper_b: B) -> (RA, RB)
where
    A: FnOnce(FnContext) -> RA + Send,
    B: FnOnce(FnContext) -> RB + Send,
    RA: Send,
    RB: Send,
{
    Worker::with_current(
        #[inline(always)]
        move |worker| match worker {
            Some(worker) => worker.queues.forks.fork_join(
                &CurrentWorker,
                #[inline(always)]
                move || oper_a(FnContext::new(false)),
                #[inline(always)]
                move |is_stolen| oper_b(FnContext::new(is_stolen)),
            ),
            None => join_from_outside(oper_a, oper_b),
        },
    )
}

#[cold]
#[inline(never)]
fn join_from_outside<RA: Send, RB: Send>(
    oper_a: impl FnOnce(FnContext) -> RA + Send,
    oper_b: impl FnOnce(FnContext) -> RB + Send,
) -> (RA, RB) {
    with_current_registry(|registry| {
        let is_sent = registry.shared.is_none();
        let fork = |worker: Option<&Worker<'_>>| {
            let worker = worker.expect("`run_in_pool` runs on a worker");
            worker.queues.forks.fork_join(
                &CurrentWorker,
                || oper_a(FnContext::new(is_sent)),
                |is_stolen| oper_b(FnContext::new(is_sent || is_stolen)),
            )
        };
        run_in_pool(registry, || Worker::with_current(fork))
    })
}
