//! Running a closure once at each index of a pool.

use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex};

use crate::global::with_current_registry;
use crate::registry::Registry;
use crate::scope_state::{ScopeState, broadcast_in_scope, run_scope};

/// Tells a broadcast closure which of the calls it is.
pub struct BroadcastContext<'a> {
    index: usize,
    thread_count: usize,
    not_send: PhantomData<&'a *mut ()>,
}

impl BroadcastContext<'_> {
    pub(crate) fn new(index: usize, thread_count: usize) -> Self {
        Self { index, thread_count, not_send: PhantomData }
    }

    /// Returns the index that the running thread holds.
    #[inline]
    pub fn index(&self) -> usize {
        self.index
    }

    /// Returns the number of calls in this broadcast.
    #[inline]
    pub fn num_threads(&self) -> usize {
        self.thread_count
    }
}

impl fmt::Debug for BroadcastContext<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BroadcastContext")
            .field("index", &self.index)
            .field("num_threads", &self.thread_count)
            .finish()
    }
}

/// Calls `op` once at each index of the current pool, and returns the results in index order.
///
/// In a built pool that is once on each thread. In [the implicit pool](crate#the-implicit-pool) one
/// thread may make several of the calls, and other threads may hold the indices later.
///
/// ```
/// let indices = rayon_core::broadcast(|context| context.index());
/// assert!(indices.into_iter().eq(0..rayon_core::current_num_threads()));
/// ```
///
/// # Panics
/// If any call panics, one of the panics resumes here after all calls have ended.
pub fn broadcast<OP, R>(op: OP) -> Vec<R>
where
    OP: Fn(BroadcastContext<'_>) -> R + Sync,
    R: Send,
{
    with_current_registry(|registry| broadcast_in(registry, op))
}

/// [`broadcast`] without waiting. A panic is treated as in [`spawn`](crate::spawn()).
pub fn spawn_broadcast<OP>(op: OP)
where
    OP: Fn(BroadcastContext<'_>) + Send + Sync + 'static,
{
    with_current_registry(|registry| spawn_broadcast_in(registry, op));
}

pub(crate) fn broadcast_in<R: Send>(
    registry: &Arc<Registry>,
    op: impl Fn(BroadcastContext<'_>) -> R + Sync,
) -> Vec<R> {
    let thread_count = registry.thread_count();
    let outputs: Vec<_> = (0..thread_count).map(|_| Mutex::new(None)).collect();
    run_scope(registry, |scope: &ScopeState<'_>| {
        broadcast_in_scope(scope, |_, index| {
            let output = op(BroadcastContext::new(index, thread_count));
            *outputs[index].lock().expect("each output is locked once") = Some(output);
        });
    });
    let take_output = |output: Mutex<Option<R>>| output.into_inner().ok().flatten();
    outputs.into_iter().map(|output| take_output(output).expect("every call returned")).collect()
}

pub(crate) fn spawn_broadcast_in(
    registry: &Arc<Registry>,
    op: impl Fn(BroadcastContext<'_>) + Send + Sync + 'static,
) {
    let (op, thread_count) = (Arc::new(op), registry.thread_count());
    registry.broadcast_jobs(|index| {
        let op = op.clone();
        registry
            .create_detached_job(Box::new(move || op(BroadcastContext::new(index, thread_count))))
    });
}
